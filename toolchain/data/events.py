"""Recordings of events, binned into steps. A step holds one spike however many events fall in it."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from toolchain.data.request import Request
from toolchain.data.samples import Samples
from toolchain.network import Shape
from toolchain.network.shapes import Grid, integers, shape_text
from toolchain.support.errors import InputError
from toolchain.support.limits import check_limit

PACKED = (".bs1", ".bs2", ".bin")
OVERFLOW_ROW, OVERFLOW_US = 240, 2**13  # in N-MNIST's files, an event in this row says that the clock wrapped
FIELDS = {"p": ("p", "pol", "polarity", "on"), "y": ("y",), "x": ("x",), "t": ("t", "timestamp")}


class Events(NamedTuple):
    polarity: np.ndarray
    y: np.ndarray
    x: np.ndarray
    time_us: np.ndarray
    rounds: bool  # SLAYER bins to the nearest step, Tonic to the step under way

    def steps(self, step_ms: float) -> np.ndarray:
        return (np.rint if self.rounds else np.floor)(self.time_us / (1000 * step_ms)).astype(np.int64)


def read_packed(path: Path) -> Events:
    """N-MNIST's and SLAYER's 5 bytes an event: two of address, a bit of polarity and 23 of microseconds."""
    if path.stat().st_size % 5:
        raise InputError(f"{path} is not a recording of 5 bytes an event, or is cut short")
    packed = np.fromfile(path, np.uint8).reshape(-1, 5)
    first, second, high, middle, low = packed.T.astype(np.int32, order="C")
    y, x = (0 * first, first << 8 | second) if path.suffix.lower() == ".bs1" else (second, first)
    polarity, time_us = high >> 7, (high & 0x7F) << 16 | middle << 8 | low
    if path.suffix.lower() == ".bin" and y.max(initial=0) == OVERFLOW_ROW:
        is_marker = y == OVERFLOW_ROW
        time_us = time_us + OVERFLOW_US * np.cumsum(is_marker)
        polarity, y, x, time_us = (column[~is_marker] for column in (polarity, y, x, time_us))
    return Events(polarity, y, x, time_us, rounds=True)


def _fields(array: np.ndarray, origin: str) -> dict[str, str]:
    """The array's own names for those of p, y, x and t that it has."""
    names = array.dtype.names or ()
    found = [(role, name) for role, known in FIELDS.items() for name in names if name.lower() in known]
    fields = dict(found)
    if not {"x", "t"} <= fields.keys() or array.ndim != 1:
        raise InputError(f"{origin} is not a row of events with fields x and t: its fields are {names}")
    # A field that is not known could be the polarity or the row that seems to be missing.
    if len(fields) < len(found) or len(fields) < min(len(names), len(FIELDS)):
        raise InputError(
            f"{origin} has the fields {', '.join(names)}: name the polarity p and the row y, and leave out "
            "any field but those, x and t"
        )
    return fields


def structured(columns: Mapping[str, np.ndarray]) -> np.ndarray:
    return np.rec.fromarrays(list(columns.values()), [(name, one.dtype) for name, one in columns.items()])


def columns_joined(arrays: Mapping[str, Any]) -> Mapping[str, Any]:
    """Arrays t, x, p and y of one length, as SpikingJelly saves events, become a structured array `data`."""
    roles = {name: role for role, known in FIELDS.items() for name in arrays if name.lower() in known}
    shapes = {np.shape(arrays[name]) for name in roles}
    if not {"t", "x", "p"} <= set(roles.values()) or [len(shape) for shape in shapes] != [1]:
        return arrays
    events = structured({name: np.asarray(arrays[name]) for name in roles})
    return {name: arrays[name] for name in arrays if name not in roles} | {"data": events}


def from_structured(array: np.ndarray, origin: str) -> Events:
    """Tonic's structured array: x and t in microseconds, with y and p where the sensor has them."""
    fields = _fields(array, origin)
    polarity, y, x, time_us = (array[fields[r]] if r in fields else np.zeros(len(array)) for r in FIELDS)
    if len(array) and (time_us.dtype.kind not in "iuf" or not 0 <= time_us.min() <= time_us.max() < 2**62):
        raise InputError(f"{origin} holds event times that are negative or not numbers")
    if time_us.dtype.kind == "f" and (time_us % 1).any():
        raise InputError(
            f"{origin} holds fractional event times: give t in whole microseconds, as Tonic does"
        )
    if len(array):
        polarity = integers(f"p of {origin}", polarity, -1, 2**20).clip(0)
        y, x = integers(f"y of {origin}", y, 0, 2**30), integers(f"x of {origin}", x, 0, 2**30)
    return Events(polarity.astype(np.int32), y.astype(np.int32), x.astype(np.int32), time_us, rounds=False)


def from_list(array: np.ndarray, shape: Shape) -> Events | None:
    """SLAYER's list, rows of (x, [y,] polarity, milliseconds), or None if the array cannot be one."""
    if array.dtype.kind != "f" or array.shape[1:] not in ((3,), (4,)) or not len(array):
        return None
    address, time_ms = array[:, :-1], array[:, -1].astype(np.float64)
    if not (0 <= array.min() <= array.max() < 2**30 and time_ms.max() > 1) or (address % 1).any():
        return None
    x, *y, polarity = address.T.astype(np.int32)
    if polarity.max() > 1 or x.max() >= shape[-1] or len(np.unique(array, axis=0)) < len(array) / 2:
        return None
    return Events(polarity, y[0] if y else 0 * x, x, time_ms * 1000, rounds=True)


def from_recordings(
    names: Sequence[str], recording: Callable[[int], Iterable[Events]], request: Request
) -> Samples:
    """Samples as long as the longest recording, which can also be read over any other number of steps.

    `recording(index)` gives its events in packets, in the order of time, so that none need fit in memory.
    """
    shape, step_ms = request.shape, request.step_ms
    extremes = [  # of each recording's polarity, y, x and step
        [(column.min(), column.max()) for column in (*events[:3], events.steps(step_ms))]
        for index in range(len(names))
        for events in recording(index)
        if len(events.x)
    ]
    if not extremes:
        raise InputError("the data is empty: it holds no events")
    least_polarity, _, _, first_step = np.min(extremes, axis=(0, 2)).tolist()
    polarities, height, width, longest = (np.max(extremes, axis=(0, 2)) + 1).tolist()
    check_limit("the longest recording", longest, "steps")
    grid = _sensor(shape, (polarities, height, width), one_polarity=least_polarity == polarities - 1)

    def read_steps(indices: np.ndarray, steps: int, step_ms: float = step_ms) -> np.ndarray:
        if steps * step_ms <= first_step * request.step_ms:
            raise InputError(
                f"the first event comes at step {first_step:,}, after the {steps:,} steps that are run"
            )
        check_limit("a binned recording", math.prod(grid) * steps, "values")
        spikes = np.zeros((len(indices), *grid, steps), np.int8)
        for sample, index in zip(spikes, indices, strict=True):
            for events in recording(index):
                step = events.steps(step_ms)
                inside = step < steps
                polarity, y, x = (column[inside] for column in events[:3])
                sample[polarity % grid[0], y, x, step[inside]] = 1
                if len(step) and not inside.any():
                    break
        return spikes.reshape(len(indices), *(shape or grid), steps)

    return Samples(
        names,
        shape or grid,
        lambda indices: read_steps(indices, longest),
        longest,
        read_steps=read_steps,
        step_ms=step_ms,
        note=f"Events are binned into steps of {step_ms:g} ms. The longest recording takes {longest:,}.",
    )


def _sensor(shape: Shape | None, seen: Grid, one_polarity: bool) -> Grid:
    """Polarities, height and width behind a model's input. Flat features are a row, or a square sensor."""
    if shape is None:
        return seen
    grids = [shape] if len(shape) == 3 else []
    for polarities in (1, 2) if len(shape) == 1 else ():
        side = math.isqrt(shape[0] // polarities)
        grids.append((polarities, side, side) if seen[1] > 1 else (polarities, 1, shape[0] // polarities))
    for grid in grids:
        needed = (1, *seen[1:]) if one_polarity and grid[0] == 1 else seen
        if math.prod(grid) == math.prod(shape) and np.less_equal(needed, grid).all():
            return grid
    raise InputError(
        f"the events span {shape_text(seen)} (polarities, height, width), "
        f"and the model takes {shape_text(shape)}"
    )
