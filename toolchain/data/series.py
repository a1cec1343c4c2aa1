"""Samples from a time series: the whole of it, or the windows that a model or a stream takes."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from toolchain.data.arrays import with_labels
from toolchain.data.joining import joined
from toolchain.data.names import listing
from toolchain.data.request import Request
from toolchain.data.samples import Samples, numbered
from toolchain.data.series_file import Series, read_series
from toolchain.network import Shape
from toolchain.network.shapes import shape_text
from toolchain.support.errors import InputError
from toolchain.support.limits import check_limit


def from_series(path: Path, request: Request) -> Samples:
    return _samples(read_series(path), path, request)


def from_series_files(root: Path, names: Sequence[str], request: Request) -> Samples:
    first: list[str] = []

    def read(path: Path, request: Request) -> list[Samples]:
        series = read_series(path)
        first[:] = first or series.channels
        if series.channels != first:
            raise InputError(
                f"{path} has the columns {listing(series.channels)}, and {names[0]} has {listing(first)}"
            )
        return [_samples(series, path, request)]

    return joined(root, names, read, request)


def _samples(series: Series, path: Path, request: Request) -> Samples:
    channels, rows = series.values.shape
    shape = request.shape or ((channels, 1, rows) if request.timed is False else (channels,))
    window = _window(series, shape, path, request)
    cut = window or request.stream_steps
    length = cut or min(request.steps or rows, rows)
    count = rows // length if cut else 1
    if not count:
        raise InputError(f"{path} has {rows:,} rows, and a sample takes {length:,}")
    steps = None if window else length
    check_limit(f"a sample of {path}", steps or 1, "steps")
    used = count * length
    windows = series.values[:, :used].reshape(channels, count, length).swapaxes(0, 1)
    windows = windows.reshape(count, *shape, *([] if window else [length]))
    samples = Samples(numbered(count), shape, lambda indices: np.ascontiguousarray(windows[indices]), steps)
    if not all(map(str.isdecimal, series.channels)):
        samples = replace(samples, channel_names=tuple(series.channels))
    if not (samples.channel_names and request.model.channel_names):  # which `match_channels` would match
        samples = samples.noting(f"The channels are the columns {listing(series.channels)}, in that order.")
    if cut and used < rows:
        samples = samples.noting(f"Rows at the end that fill no sample of {length:,} are left out.")
    if series.labels is None:
        return samples
    if not cut and len(np.unique(series.labels)) > 1:
        raise InputError(
            f"{path} is one sample, and its label changes: save each sample in a file of its own, or give "
            "--stream and --steps to cut it into samples"
        )
    return with_labels(samples, series.labels[length - 1 : used : length], str(path))


def _window(series: Series, shape: Shape, path: Path, request: Request) -> int | None:
    """The rows that the model takes at once, or None if it takes one at each step."""
    channels = len(series.channels)
    if shape[:2] == (channels, 1) and shape[2] > 1:
        return shape[2]  # a 1-D signal
    if np.prod(shape) != channels:
        raise InputError(
            f"{path} has {channels:,} channels (columns {listing(series.channels)}), and the model takes "
            f"{shape_text(shape)}. A row is a step; in a header, name any other column time or label"
        )
    return 1 if request.timed is False else None
