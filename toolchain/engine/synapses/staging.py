"""A source made ready for a kernel to slide over: pooled, spaced and padded, so that no sum meets a border.

Values of more than 16 bits are staged twice, as a low and a high digit. The high one is summed
only once there has been such a value.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from toolchain.engine.operation import OPEN, Buffer, Gate, Operation, Turn
from toolchain.engine.packing import aligned, aligned_zeros, step_stride
from toolchain.engine.synapses.bundle import Source, View
from toolchain.engine.tiles import Sent
from toolchain.network.geometry import Axis
from toolchain.support.lanes import LANES, Array, Number, Value, Variable, loop, smaller, spread, when, where

DIGIT_BITS = 16


class Digit(NamedTuple):
    shift: int
    gate: Gate


def digits(source: Source, view: View) -> list[Digit]:
    least_peak = -(-(2 ** (DIGIT_BITS - 1)) // view.members)
    high = [Digit(DIGIT_BITS, Gate(source.peak, least_peak))] * (source.bounds.peak >= least_peak)
    return [Digit(0, OPEN), *high]


class Line(NamedTuple):
    """The rows or the columns of a staged source."""

    sources: np.ndarray  # for each, the first source that it sums, or -1 for a zero
    origins: np.ndarray  # where each output's kernel starts
    taps: np.ndarray  # and where each tap lies from there

    @classmethod
    def of(cls, axis: Axis) -> "Line":
        extent, outputs, taps = axis.extent(axis.outputs), np.arange(axis.outputs), np.arange(axis.taps)
        if extent > axis.outputs * axis.taps:  # it skips so much that each output had better get its own taps
            inputs, origins = axis.reads().ravel(), outputs * axis.taps
        else:
            inputs = replace(axis, taps=1, stride=1).reads()[:extent, 0]
            origins, taps = outputs * axis.stride, taps * axis.dilation
        return cls(np.where(inputs < 0, -1, inputs * axis.pool), origins, taps)

    @property
    def is_source(self) -> bool:
        return np.array_equal(self.sources, np.arange(len(self.sources)))


class Staged(NamedTuple):
    """What sums read, and the operation that makes it in so many parts, unless it is the source itself."""

    contents: tuple
    origins: np.ndarray  # for each output position, where its kernel starts
    taps: np.ndarray  # as (rows, columns), where each lies from there
    operation: Operation | None
    parts: int


def runs_of(taps: np.ndarray, pitch: int) -> np.ndarray:
    """Where the runs of neighbouring pixels start: each row of the kernel, or else each tap."""
    return taps[:, 0] if (np.diff(taps) == pitch).all() else taps.ravel()


def _grid(rows: np.ndarray, columns: np.ndarray, row_pitch: int, pitch: int) -> np.ndarray:
    return aligned(np.add.outer(rows * row_pitch, columns * pitch), np.int32)


def staged(
    contents: tuple,
    view: View,
    row_pitch: int,
    pitch: int,
    operation: Operation | None = None,
    parts: int = 0,
) -> Staged:
    rows, columns = map(Line.of, view.axes)
    origins = _grid(rows.origins, columns.origins, row_pitch, pitch)
    return Staged(contents, origins, _grid(rows.taps, columns.taps, row_pitch, pitch), operation, parts)


class Reader(NamedTuple):
    """Goes through the source's rows, and gives one digit of its pooled values."""

    source: Sent
    rows: Buffer  # for each staged one, where it starts in the source, or a negative number
    row_count: Number
    part_rows: Number
    members: Buffer | None  # of a pool, where each lies from the first
    member_count: Number
    shift: Number
    is_small: bool

    @classmethod
    def of(cls, source: Source, view: View, digit: Digit, threads: int) -> "Reader":
        (rows, columns), pitch = view.axes, view.axes[1].sources * view.pixel
        starts = Line.of(rows).sources
        starts = np.where(starts < 0, -1, starts * pitch + view.channels.start)
        members = _grid(np.arange(rows.pool), np.arange(columns.pool), pitch, view.pixel)
        return cls(
            source.sent,
            aligned(starts, np.int32),
            len(starts),
            -(-len(starts) // threads),
            members if view.members > 1 else None,
            view.members,
            digit.shift,
            source.bounds.times(view.members).is_small,
        )

    @property
    def parts(self) -> int:
        return -(-self.row_count // self.part_rows)

    def own_rows(self, turn: Turn) -> Iterator[tuple[Value, Value, Array]]:
        """Each step and row that holds more than zeros, with the source's."""
        first = turn.part * self.part_rows
        for step in loop(0, where(self.source.stride == 0, 1, turn.steps)):
            for row in loop(first, smaller(first + self.part_rows, self.row_count)):
                with when(self.rows[row] >= 0):
                    yield step, row, self.source.at(turn, step) + self.rows[row]

    def read(self, place: Array) -> Value:
        """Bytes if the values are small, and else 32 bits that hold the digit in their low half."""
        bits = 8 if self.is_small else 32
        if self.members is None:
            values = place.load(0).to(bits)
        else:
            values = Variable(spread(0, bits, LANES))
            for member in loop(0, self.member_count):
                values += place.load(self.members[member]).to(bits)
        return values if self.is_small else values + (1 << self.shift >> 1) >> self.shift


def by_step(reader: Reader, span: int, row_items: int, dtype: type) -> Sent:
    """Room for what is made of the reader's rows."""
    stride = step_stride(reader.row_count * row_items)
    return Sent(
        aligned_zeros((span if reader.source.stride else 1, stride), dtype), reader.source.stride and stride
    )
