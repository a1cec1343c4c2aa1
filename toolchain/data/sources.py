"""The one way in for data: finds out what a source is, and hands it to its reader."""

import os
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from toolchain.data.array_files import load_arrays
from toolchain.data.arrays import from_arrays
from toolchain.data.classes import match_labels
from toolchain.data.folders import IMAGES, list_files, with_folder_classes
from toolchain.data.samples import Samples
from toolchain.data.splits import PERCENTS, fixed_split
from toolchain.errors import InputError
from toolchain.network import Network, Shape

BUILT_IN = {"satellite": "toolchain.data.satellite"}


def open_data(
    source: Any,
    network: Network | None = None,
    *,
    split: str | None = None,
    shape: Shape | None = None,
    timed: bool | None = None,
) -> Samples:
    """Samples from a path, a built-in name, an array, (data, labels), or a torch Dataset or DataLoader.

    They are fitted to the input and the classes of `network`. Where there is none yet, `shape` stands for its
    input shape, and `timed=False` says that (samples, channels, length) is a 1-D signal with no time axis.
    `split` is "train", "validation" or "test".
    """
    if split is not None and split not in PERCENTS:
        raise InputError(f"unknown split {split!r}: choose from {', '.join(PERCENTS)}")
    shape = network.input_shape if network else shape
    if isinstance(source, str) and source in BUILT_IN:
        samples = import_module(BUILT_IN[source]).samples(split or "test")
    else:
        samples = _open(source, shape, timed)
        samples = fixed_split(samples, split) if split else samples
    return match_labels(samples, network) if network else samples


def _open(source: Any, shape: Shape | None, timed: bool | None) -> Samples:
    if isinstance(source, Samples):
        return source
    if isinstance(source, tuple):
        source = dict(zip(("data", "labels"), source, strict=True))
    if not isinstance(source, str | os.PathLike):
        return from_arrays(
            source if isinstance(source, Mapping) else {"data": np.asarray(source)}, shape, timed, "the array"
        )
    path = Path(source)
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if path.suffix.lower() in (".npy", ".npz"):
        return from_arrays(load_arrays(path), shape, timed, str(path))
    from toolchain.data.images import from_images

    if path.is_file():
        return from_images(path.parent, [path.name], shape)
    names = [name for name in list_files(path) if name.lower().endswith(IMAGES)]
    if not names:
        raise InputError(f"{path} holds no images")
    return with_folder_classes(from_images(path, names, shape), path)
