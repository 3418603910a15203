"""The array formats: NumPy's `.npy` and `.npz`, and IDX, plain or gzipped."""

import gzip
import math
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np

from layers.errors import InputError
from trainer.data.allocation import allocate
from trainer.data.rows import Array

IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
NPY_MAGIC = b"\x93NUMPY"
BLOCK_BYTES = 1 << 20
MAX_COMPRESSION = 1100
"""The highest ratio that deflate can reach. A header that promises a larger array than this allows is wrong."""
BAD_HEADER = (ValueError, TypeError, SyntaxError, TokenError, struct.error)
"""What NumPy raises for a damaged header, which it parses as Python."""
BAD_PACKING = (zlib.error, zipfile.BadZipFile, RuntimeError)
"""What a damaged archive raises. `zipfile` uses `RuntimeError` for a password or an unknown compression."""


def read_archive(path: Path) -> dict[str, Array]:
    with _report_unreadable(path), zipfile.ZipFile(path) as archive:
        return {
            member.filename.removesuffix(".npy"): _read(archive.open(member), member.file_size)
            for member in archive.infolist()
        }


def read_array(path: Path) -> Array:
    with _report_unreadable(path):
        size = path.stat().st_size
        if path.suffix.lower() == ".gz":
            return _read(gzip.open(path), size * MAX_COMPRESSION)
        if path.suffix.lower() == ".npy":
            return np.asarray(np.lib.format.open_memmap(path, mode="r"))
        return _read(path.open("rb"), size)


@contextmanager
def _report_unreadable(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, *BAD_HEADER, *BAD_PACKING) as error:
        fix = "give a whole .npz, .npy or IDX file of numbers or strings, without Python objects"
        raise InputError(f"cannot be read as arrays: {error}", fix=fix, place=str(path)) from None


def _read(stream: IO[bytes] | gzip.GzipFile, most_bytes: int) -> Array:
    """Read one array block by block, so that an array larger than memory goes straight to a mapped file."""
    with stream:
        shape, is_fortran, dtype = _read_header(stream)
        if dtype.hasobject or math.prod(shape) * dtype.itemsize > most_bytes:
            raise ValueError("it holds Python objects" if dtype.hasobject else "it is cut short")
        array = allocate(shape[::-1] if is_fortran else shape, dtype)
        raw = array.reshape(-1).view(np.uint8)
        for start in range(0, len(raw), BLOCK_BYTES):
            block = raw[start : start + BLOCK_BYTES]
            if len(data := stream.read(len(block))) < len(block):
                raise ValueError("it is cut short")
            block[:] = np.frombuffer(data, np.uint8)
    return array.T if is_fortran else array


def _read_header(stream: IO[bytes] | gzip.GzipFile) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """Read a NumPy or IDX header: the shape, whether the order is Fortran's, and the dtype."""
    start = stream.read(4)
    if start[:2] == b"\0\0" and len(start) == 4 and start[2] in IDX_TYPES:
        return struct.unpack(f">{start[3]}I", stream.read(4 * start[3])), False, np.dtype(IDX_TYPES[start[2]])
    rest = stream.read(4)
    if not (start + rest).startswith(NPY_MAGIC):
        raise ValueError("it starts like neither NumPy nor IDX data")
    read = np.lib.format.read_array_header_1_0 if rest[2:3] == b"\1" else np.lib.format.read_array_header_2_0
    return read(stream)
