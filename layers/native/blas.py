"""The threads of the BLAS libraries that NumPy and compiled kernels multiply with."""

import importlib
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController


@cache
def _find_libraries() -> ThreadpoolController:
    importlib.import_module("scipy.linalg.cython_blas")  # Numba's, which is found only once it is loaded
    return ThreadpoolController().select(user_api="blas")


def blas_threads(count: int) -> AbstractContextManager[Any]:
    """Within the block, the BLAS libraries use at most `count` threads."""
    limit: AbstractContextManager[Any] = _find_libraries().limit(limits=count)
    return limit
