"""Allocating arrays that may not fit in memory, and returning freed memory to the system."""

import ctypes
import math
import os
import sys
import tempfile

import numpy as np
from numpy.typing import DTypeLike

from trainer.data.rows import Array
from trainer.errors import RunError

IN_MEMORY_BYTES = 128 << 20


def allocate(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Make an uninitialised array.

    A large one is mapped from a temporary file, so only the parts in use take memory.
    """
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size <= IN_MEMORY_BYTES:
        return np.empty(shape, dtype)
    try:
        with tempfile.TemporaryFile() as file:
            if hasattr(os, "posix_fallocate"):  # or a full disk would later kill the process without a word
                os.posix_fallocate(file.fileno(), 0, size)
            return np.asarray(np.memmap(file, dtype, "w+", shape=shape))
    except OSError as error:
        problem = (
            f"cannot keep {size / 2**30:.1f} GiB of decoded data in {tempfile.gettempdir()}: {error.strerror}"
        )
        raise RunError(
            problem,
            "set TMPDIR to a disk with room, or use a smaller `data.image.size` or `data.audio.seconds`",
        ) from None


def release_freed_memory() -> None:
    """Return the free memory in glibc's heap to the operating system. Does nothing with other C libraries.

    A freed tensor leaves a gap slightly too small for the next aligned tensor of the same size. Without this call, a
    loop that keeps a small object from each iteration grows by one tensor per iteration.
    """
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
