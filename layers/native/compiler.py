"""Decorators that compile kernels with Numba, and the scalar float32 functions that kernels share."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import intrinsic
from numpy.typing import NDArray

from layers.native.cache import KernelCache, file_digest

Array = NDArray[Any]
F = TypeVar("F", bound=Callable[..., Any])

f32 = np.float32
ZERO, ONE = f32(0), f32(1)
FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}
"""LLVM's flags that let sums be vectorised. The flags that assume there is no NaN or infinity are left out."""


def kernel(function: F) -> F:
    """Decorate a function to be compiled at its first call and cached on disk. It runs without the interpreter's
    lock.
    """
    compiled: Any = numba.njit(function, fastmath=FAST_MATH, error_model="numpy", nogil=True)
    with suppress(RuntimeError, OSError):  # there is no folder that can be written, or no source file
        compiled._cache = KernelCache(function, compiler=kernel)
    return cast(F, compiled)


def formula(function: F) -> F:
    """Decorate a function to be compiled into each kernel that calls it."""
    with suppress(OSError):
        file_digest(function)
    return cast(F, numba.njit(function, fastmath={"contract"}, error_model="numpy", forceinline=True))


def compile_for(function: Callable[..., Any], *arguments: object) -> None:
    """Compile or load a kernel for these arguments, without running it. A plain Python function is left alone."""
    if compile_signature := getattr(function, "compile", None):
        compile_signature(tuple(map(numba.typeof, arguments)))


def _bit_cast(typing_context: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(numba.float32))

    return numba.float32(numba.int32), generate


_from_bits: Any = intrinsic(_bit_cast)


@formula
def clamp(x: Any, low: Any, high: Any) -> Any:
    """Limit `x` to the range from `low` to `high`. Unlike with `min` and `max`, NaN stays NaN."""
    return low if x < low else high if x > high else x


@formula
def exp(x: Any) -> Any:
    """The exponential to float32's precision, as `2**n * exp(r)` with a small `r`. A call of libm would not
    vectorise.
    """
    x = clamp(x, f32(-87), f32(88))
    n = np.floor(x * f32(1.442695041) + f32(0.5))
    r = x - n * f32(0.693359375) + n * f32(2.12194440e-4)  # ln 2, in two parts
    series = ONE + r * (
        ONE + r * (f32(1 / 2) + r * (f32(1 / 6) + r * (f32(1 / 24) + r * (f32(1 / 120) + r * f32(1 / 720)))))
    )
    return series * _from_bits(np.int32((np.int32(n if n == n else ZERO) + 127) << 23))


@formula
def sigmoid(x: Any) -> Any:
    return ONE / (ONE + exp(-x))


@formula
def tanh(x: Any) -> Any:
    return f32(2) * sigmoid(f32(2) * x) - ONE


@formula
def sin_cos(turns: Any) -> Any:
    """The sine and cosine of `2 pi turns`, from Taylor's series for half of that angle."""
    x = f32(np.pi) * (turns - np.floor(turns + f32(0.5)))
    s = x * x
    sin = x * (
        ONE
        - s
        * (
            f32(1 / 6)
            - s * (f32(1 / 120) - s * (f32(1 / 5040) - s * (f32(1 / 362880) - s * f32(1 / 39916800))))
        )
    )
    cos = ONE - s * (
        f32(1 / 2) - s * (f32(1 / 24) - s * (f32(1 / 720) - s * (f32(1 / 40320) - s * f32(1 / 3628800))))
    )
    return f32(2) * sin * cos, ONE - f32(2) * sin * sin
