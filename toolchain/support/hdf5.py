"""HDF5 files as nested dicts. NetX and NIR use HDF5, which can point at other files and declare any size."""

import io
import math
import mmap
import struct
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import h5py
import numpy as np
from h5py import h5d, h5g, h5l, h5o, h5s

from toolchain.support.errors import InputError, refusing
from toolchain.support.files import write_whole
from toolchain.support.limits import LIMITS, check_limit

Tree = dict[str, Any]
"""A group is a dict, one piece of text is a str, and anything else is an array."""

_MOST_ENTRIES = 50 * LIMITS["layers"]
_MOST_DEPTH = 16
_DAMAGE = (OSError, RuntimeError, KeyError, ValueError, TypeError, OverflowError)
_HEAP_HEADER = struct.Struct("<H6xQ")  # of a global heap and of each object in it: an index and a size
_MOST_BLOCK_BYTES = 2**24  # of one entry's text, and of a chunk that is larger than its data


def load(path: Path | str) -> Tree:
    """The whole file. Every header is checked before any data is read."""
    with opened(path) as (file, raw):
        _check_headers(file, raw)
        return _contents(file["/"].id)


def refusing_damage(subject: str = "the file") -> AbstractContextManager[None]:
    return refusing(f"{subject} is truncated or damaged", *_DAMAGE)


@contextmanager
def opened(path: Path | str) -> Iterator[tuple[h5py.File, BinaryIO]]:
    """The file, and its bytes. Through Python, so that neither a lock nor another handle matters."""
    with Path(path).open("rb") as raw:
        start = raw.read(64)
        if start.startswith(b"version https://git-lfs"):
            raise InputError("it is a Git LFS pointer, not the file itself: fetch that with `git lfs pull`")
        if not start:
            raise InputError("the file is empty")
        if not h5py.is_hdf5(path):
            raise InputError("it is not an HDF5 file")
        with refusing_damage():
            _check_text_heaps(raw)
            with h5py.File(raw, "r") as file:
                yield file, raw


def save(tree: Tree, path: Path | str, compress: bool = True) -> None:
    # Built in memory: HDF5 itself would meet a full disk only while closing, where it cannot recover.
    image = io.BytesIO()
    with h5py.File(image, "w") as file:
        _fill(file, tree, compress)
    write_whole(path, image.getbuffer())


def _fill(group: h5py.Group, tree: Tree, compress: bool) -> None:
    for name, value in tree.items():
        if isinstance(value, dict):
            _fill(group.create_group(name), value, compress)
        elif isinstance(value, str):
            group.create_dataset(name, data=np.bytes_(value.encode()))
        elif compress and np.size(value) > 1024:
            group.create_dataset(name, data=value, compression="gzip", shuffle=True)
        else:
            group.create_dataset(name, data=value)


def _check_text_heaps(raw: BinaryIO) -> None:
    """HDF5 walks a heap of strings by its objects' sizes, and never returns if damage has made one zero.

    No call of the library checks a heap without walking it (tried up to HDF5 2.0), so this reads the bytes.
    """
    with mmap.mmap(raw.fileno(), 0, access=mmap.ACCESS_READ) as data:
        at = 0
        while 0 <= (start := data.find(b"GCOL\x01", at)) <= len(data) - _HEAP_HEADER.size:
            at, end = start + _HEAP_HEADER.size, start + _HEAP_HEADER.unpack_from(data, start)[1]
            while at + _HEAP_HEADER.size <= end <= len(data):
                index, size = _HEAP_HEADER.unpack_from(data, at)
                step = _HEAP_HEADER.size + -(-size // 8) * 8 if index else size  # index 0 is the free space
                if not 0 < step <= end - at:
                    raise OSError("a heap of strings does not add up")
                at += step


def _entries(group: h5g.GroupID, depth: int = 0) -> Iterator[Any]:
    """Through h5py's low-level calls, as the others cost more than reading a small array."""
    if depth > _MOST_DEPTH:
        raise InputError(f"its groups are nested more than {_MOST_DEPTH} deep")
    for name in group:
        if group.links.get_info(name).type != h5l.TYPE_HARD:
            path = f"{h5py.Group(group).name.rstrip('/')}/{name.decode(errors='replace')}"
            raise InputError(f"{path} is an HDF5 link, and links are refused")
        entry = h5o.open(group, name)
        if isinstance(entry, h5g.GroupID):
            yield h5py.Group(entry)
            yield from _entries(entry, depth + 1)
        else:
            yield (
                h5py.Dataset(entry, readonly=True)
                if isinstance(entry, h5d.DatasetID)
                else h5py.Datatype(entry)
            )


def _check_headers(file: h5py.File, raw: BinaryIO) -> None:
    total = 0
    for count, entry in enumerate(_entries(file["/"].id)):
        if count >= _MOST_ENTRIES:
            raise InputError(f"it has more than {_MOST_ENTRIES:,} entries")
        if not isinstance(entry, h5py.Group):
            total += _checked_size(entry, raw)
            check_limit("it", total, "weights")


def arrays_in(file: h5py.File) -> dict[str, h5py.Dataset]:
    """By their paths, and not yet read."""
    arrays = {entry.name[1:]: entry for entry in _entries(file["/"].id) if isinstance(entry, h5py.Dataset)}
    for entry in arrays.values():
        _check_stored_here(entry)
    return arrays


def _check_stored_here(entry: h5py.Dataset) -> None:
    if entry.external or entry.is_virtual:
        raise InputError(f"{entry.name} is stored in another file, and links to other files are refused")


def _checked_size(entry: Any, raw: BinaryIO) -> int:
    dtype = entry.dtype
    is_text = h5py.check_string_dtype(dtype) is not None
    is_array = isinstance(entry, h5py.Dataset) and entry.shape is not None
    if not is_array or not (is_text or dtype.kind in "biuf"):
        raise InputError(f"{entry.name} holds neither numbers nor text")
    _check_stored_here(entry)
    size, width = math.prod(entry.shape), dtype.itemsize
    chunk = math.prod(entry.chunks or ())
    if max(size * is_text, chunk * (chunk > size)) * width > _MOST_BLOCK_BYTES:
        raise InputError(f"{entry.name} declares a block of more than {_MOST_BLOCK_BYTES:,} bytes")
    if dtype.kind != "O" or (offset := entry.id.get_offset()) is None:
        return size * width if is_text else size
    # HDF5 allocates the length that a string declares, in the first 4 of its 16 bytes, before it looks.
    raw.seek(offset)
    length = int(np.frombuffer(raw.read(16 * size), "<u4")[::4].sum())
    if length > _MOST_BLOCK_BYTES:
        raise OSError(f"{entry.name} declares {length:,} bytes of text")
    return length


def _contents(entry: h5g.GroupID | h5d.DatasetID) -> Any:
    if isinstance(entry, h5g.GroupID):
        return {name.decode(errors="replace"): _contents(h5o.open(entry, name)) for name in entry}
    if h5py.check_string_dtype(dtype := entry.dtype) is None:
        entry.read(h5s.ALL, h5s.ALL, values := np.zeros(entry.shape, dtype))
        return values
    text = np.asarray(h5py.Dataset(entry).asstr("utf-8")[()], dtype=object)
    return text.item() if text.size == 1 else text
