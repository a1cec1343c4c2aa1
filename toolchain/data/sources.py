"""The one way in for data: finds out what a source is, and hands it to its reader."""

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from toolchain.data import folders, kinds, satellite
from toolchain.data.arrays import from_arrays, part_and_rest, role_of
from toolchain.data.camera_files import CAMERAS
from toolchain.data.cameras import from_camera
from toolchain.data.channels import match_channels
from toolchain.data.classes import match_labels
from toolchain.data.datasets import from_dataset
from toolchain.data.eeg.layouts import open_eeg
from toolchain.data.events import PACKED
from toolchain.data.readers import from_files
from toolchain.data.request import Request
from toolchain.data.samples import Samples
from toolchain.data.series import from_series
from toolchain.data.splits import PERCENTS, own_part, part_named, select
from toolchain.data.tables import TABLES
from toolchain.network import Interface, Network, Shape
from toolchain.network.interface import check_reading
from toolchain.support.array_files import load_arrays
from toolchain.support.errors import InputError

BUILT_IN = {"satellite": satellite.samples}


def open_data(
    source: Any,
    network: Network | None = None,
    *,
    split: str | None = None,
    shape: Shape | None = None,
    timed: bool | None = None,
    step_ms: float | None = None,
    bit_depth: int | None = None,
    noisy: bool = False,
    steps: int | None = None,
    stream: bool = False,
    most: int | None = None,
) -> Samples:
    """Samples from a path, a built-in name, an array, (data, labels), or a torch Dataset or DataLoader.

    They are fitted to the input and the classes of `network`. Where there is none yet, `shape` stands for its
    input shape, and `timed=False` says that (samples, channels, length) is a 1-D signal with no time axis.
    `split` is "train", "validation" or "test". Events are binned into steps of `step_ms`, and images have
    `bit_depth` bits in use; both default to what the model records. `noisy` data may leave the model's range.
    With `stream`, a time series or a camera's recording is cut into samples of `steps`, or of the model's.
    A video is decoded no further than `most` frames.
    """
    if split is not None and split not in PERCENTS:
        raise InputError(f"unknown split {split!r}: choose from {', '.join(PERCENTS)}")
    check_reading(step_ms, bit_depth)
    interface = network.interface if network else Interface()
    shape = network.input_shape if network else shape
    step_ms = step_ms or interface.step_ms or 1.0
    request = Request(shape, timed, split, step_ms, bit_depth, interface, steps, stream, most)
    if isinstance(source, str) and source in BUILT_IN:
        samples = BUILT_IN[source](split or "test", request.shape)
    elif isinstance(source, str | os.PathLike):
        samples = _path(Path(source), request)
    else:
        samples = _in_memory(source, request)
    if noisy:
        samples = replace(samples, noisy=True).noting("The data has noise added on purpose.")
    samples = match_channels(samples, interface.channel_names)
    return match_labels(samples, network) if network else samples


def _in_memory(source: Any, request: Request) -> Samples:
    if isinstance(source, Samples):
        return select(source, request.split)
    if isinstance(source, Mapping):
        return from_arrays(source, request, "the data")
    if isinstance(source, tuple) and len(source) == 2:
        return from_arrays({"data": source[0], "labels": source[1]}, request, "the data")
    if hasattr(source, "__array__") or (isinstance(source, list) and _is_numbers(source)):
        return from_arrays({"data": source}, request, "the array")
    if isinstance(source, Iterable) or (hasattr(source, "__getitem__") and hasattr(source, "__len__")):
        return select(from_dataset(source, request), request.split)
    raise InputError(f"data of type {type(source).__name__} is neither a path, an array nor a data set")


def _is_numbers(nested: Any) -> bool:
    return all(map(_is_numbers, nested[:1])) if isinstance(nested, list) else isinstance(nested, int | float)


def _path(path: Path, request: Request) -> Samples:
    if not path.exists():
        raise InputError(f"{path} does not exist, and is not a built-in data set ({', '.join(BUILT_IN)})")
    if re.fullmatch(r"chb\d+-summary\.txt", path.name.lower()):
        path = path.parent  # it stands for its patient's records
    return _folder(path, request) if path.is_dir() else _file(path, request)


def _folder(root: Path, request: Request) -> Samples:
    parts = _own_parts(root)
    if parts and request.split:
        return own_part(request.split, parts, lambda part: _path(parts[part], replace(request, split=None)))
    if parts and next(iter(parts.values())).is_dir():
        raise InputError(
            f"{root} is split in parts: choose one with --split, or give one of "
            f"{', '.join(map(str, parts.values()))}"
        )
    files = folders.list_files(root)
    is_eeg, has_clips = kinds.is_eeg(root, files), kinds.indexes_clips(root, files)
    inner = None if has_clips else folders.wrapper_in(root, files, request.model.output_names)
    # An EEG record's split goes by its patient's folder, so only a folder around parts is passed over.
    if inner and (not is_eeg or _own_parts(inner)):
        return _folder(inner, request)
    if is_eeg:
        return open_eeg(root, files, request.split)
    names = kinds.commonest(files)
    if files_of := _files_by_part(names):
        return _part_of_files(root, files_of, request)
    arrays = [root / name for name in names]
    roles = {role_of(path.stem) if path.parent == root and path.suffix == ".npy" else None for path in arrays}
    if {"data", "labels"} <= roles and None not in roles:  # such as x_test.npy and y_test.npy
        return from_arrays({path.stem: load_arrays(path)["data"] for path in arrays}, request, str(root))
    return select(folders.from_folder(root, files, request), request.split)


def _files_by_part(names: list[str]) -> dict[str, list[str]]:
    """Files that each hold a part of a data set, or some of one, such as shd_train.h5 and test_01.npz."""
    files_of: dict[str, list[str]] = {}
    for name in names:
        is_set = "/" not in name and name.lower().endswith(kinds.ARCHIVES + kinds.HEIDELBERG)
        if not is_set or not (part := part_and_rest(Path(name).stem)[0]):
            return {}
        files_of.setdefault(part, []).append(name)
    return files_of if len(files_of) > 1 else {}


def _part_of_files(root: Path, files_of: dict[str, list[str]], request: Request) -> Samples:
    whole = replace(request, split=None)

    def read(part: str) -> Samples:
        names = files_of[part]
        return _file(root / names[0], whole) if len(names) == 1 else from_files(root, names, whole)

    return own_part(request.split, files_of, read, root)


def _file(path: Path, request: Request) -> Samples:
    if kinds.is_eeg(path.parent, [path.name]):
        return open_eeg(path.parent, [path.name], request.split)
    if path.suffix.lower() in kinds.ARRAYS + kinds.ARCHIVES:
        return from_arrays(load_arrays(path), request, str(path))
    return select(_unsplit_file(path, request), request.split)


def _unsplit_file(path: Path, request: Request) -> Samples:
    ending = path.suffix.lower()
    if ending in TABLES:
        return _table(path, request)
    if ending in CAMERAS:
        return from_camera(path, request)
    if ending in (*kinds.IMAGES, *PACKED):
        return from_files(path.parent, [path.name], request)
    if ending in kinds.HEIDELBERG:
        from toolchain.data.heidelberg import from_heidelberg

        return from_heidelberg(path, request)
    if ending in kinds.VIDEOS:
        from toolchain.data.videos import from_video

        return from_video(path, request)
    raise InputError(
        f"{path} is not a kind of data that is read: give a .npy, .npz or HDF5 file, an image, a video, an "
        "event recording, a CSV time series, an EDF file, a label file or a folder"
    )


def _table(path: Path, request: Request) -> Samples:
    """A label file if it lists the files around it, and otherwise a time series."""
    may_be_series = kinds.may_be_series(path)
    try:
        samples = folders.from_table(path, request)
    except (InputError, OSError):
        # A value or a column of a series may happen to be the name of a file, such as 0.npy or x.npy.
        if may_be_series and request.shape:
            with suppress(InputError):
                return from_series(path, request)
        raise
    if samples is None and not may_be_series:
        raise folders.no_rows(path)
    return samples or from_series(path, request)


def _own_parts(root: Path) -> dict[str, Path]:
    """The sub-folder of each part, training first, or else its label file if it has one."""
    children = [child for child in root.iterdir() if child.is_dir() or child.suffix.lower() in TABLES]
    found = {
        part_named(child.name if child.is_dir() else child.stem): child
        for child in sorted(children, key=lambda child: (child.is_file(), child.name))
    }
    parts = {part: found[part] for part in PERCENTS if part in found}
    return parts if len(parts) > 1 else {}
