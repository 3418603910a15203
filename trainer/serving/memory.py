"""Serving under a limit on address space (`ulimit -v`), which also counts memory that is reserved but never used."""

import ctypes
import platform
import sys

import psutil

M_ARENA_MAX = -8
DEFAULT_MAX_DECODED = 4096 << 20
DECODED_PER_SPARE_BYTE = 2
"""The default limit on a request's decoded size, as a multiple of the free address space.

One sample may take an eighth of that limit, which is a quarter of the free space.
"""


def share_one_heap() -> None:
    """Make all threads use one heap. By default glibc reserves 64 MiB for each, and no thread can reuse what another
    frees.
    """
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)


def default_max_decoded() -> int:
    """The default limit on a request's decoded size, in bytes. It depends on the spare address space, so load the
    model first.
    """
    if sys.platform != "linux":
        return DEFAULT_MAX_DECODED
    process = psutil.Process()
    cap, _ = process.rlimit(psutil.RLIMIT_AS)
    if cap == psutil.RLIM_INFINITY:
        return DEFAULT_MAX_DECODED
    return min(DECODED_PER_SPARE_BYTE * int(cap - process.memory_info().vms), DEFAULT_MAX_DECODED)
