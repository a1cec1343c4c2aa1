"""NumPy's files, mapped into memory where they allow it, and never unpickled."""

import math
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import IO

import numpy as np
from numpy.lib import format as npy

from toolchain.support.errors import InputError, refusing
from toolchain.support.limits import check_limit

_DAMAGE = (ValueError, EOFError, SyntaxError, TypeError, TokenError, RuntimeError, OverflowError)
_ZIP_DAMAGE = (zipfile.BadZipFile, zlib.error, struct.error)


@contextmanager
def writing_npz(path: Path) -> Iterator[Callable[[str], IO[bytes]]]:
    """Yield what opens an array's file by its name. It packs several times sooner than NumPy's own level."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        yield lambda name: archive.open(f"{name}.npy", "w", force_zip64=True)


def load_arrays(path: Path) -> dict[str, np.ndarray]:
    """The arrays of a .npz file by name, or that of a .npy file as `data`."""
    with refusing(f"{path} is not a readable NumPy file", *_DAMAGE, *_ZIP_DAMAGE), path.open("rb") as file:
        if path.suffix.lower() == ".npy":
            return {"data": _mapped(path, file, path.stat().st_size)}
        with zipfile.ZipFile(file) as archive:
            members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
            packed = sum(member.file_size for member in members if member.compress_type)
            check_limit(str(path), packed, "unpacked bytes")
            return {member.filename[:-4]: _member(path, file, archive, member) for member in members}


def _member(path: Path, file: IO[bytes], archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray:
    with archive.open(member) as stream:
        if member.compress_type:
            _header(path, stream, member.file_size)
            stream.seek(0)
            return npy.read_array(stream, allow_pickle=False)
    file.seek(member.header_offset + 26)  # where a ZIP entry gives the lengths of its name and extra field
    file.seek(sum(struct.unpack("<HH", file.read(4))), 1)
    return _mapped(path, file, file.tell() + member.file_size)


def _mapped(path: Path, file: IO[bytes], end: int) -> np.ndarray:
    shape, fortran, dtype = _header(path, file, end)
    if 0 in shape:
        return np.empty(shape, dtype)
    return np.asarray(np.memmap(path, dtype, "r", file.tell(), shape, "F" if fortran else "C"))


def _header(path: Path, file: IO[bytes], end: int) -> tuple[tuple[int, ...], bool, np.dtype]:
    read = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, fortran, dtype = read(file)
    if dtype.hasobject:
        raise InputError(f"{path} holds pickled Python objects, which are never loaded: save plain arrays")
    if file.tell() + math.prod(shape) * dtype.itemsize > end:
        raise InputError(
            f"{path} is cut short: it does not hold the array of shape {shape} that it announces"
        )
    return shape, fortran, dtype
