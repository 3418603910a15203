"""Living under a cap on address space, such as `ulimit -v` sets, which also counts memory that is never used."""

import ctypes
import platform
import sys

import psutil

M_ARENA_MAX = -8
DEFAULT_MAX_DECODED = 4096 << 20
DECODED_PER_SPARE_BYTE = 2
"""The default limit of a request over the spare address space. One sample may then take a quarter of that space."""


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
