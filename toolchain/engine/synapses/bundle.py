"""What every way of summing is given: synapses without groups, and the source that they read."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from toolchain.engine.operation import Buffer
from toolchain.engine.tiles import Sent
from toolchain.network import Projection
from toolchain.network.geometry import Axis, ungrouped
from toolchain.network.shapes import as_grid, shared_shift, signed_bits

GROUPED_OUTPUTS = 32  # small groups are summed together, with zeros between them
SMALL_SPAN = 32  # values that lie within so much of each other are summed in 16 bits


class Bounds(NamedTuple):
    """Of the values that can be sent."""

    least: int
    most: int

    @property
    def peak(self) -> int:
        return max(self.most, -self.least)

    @property
    def is_small(self) -> bool:
        return self.most - self.least <= SMALL_SPAN

    @property
    def dtype(self) -> type:
        return np.int8 if self.is_small else np.int32

    def times(self, count: int) -> "Bounds":
        return Bounds(self.least * count, self.most * count)


class Source(NamedTuple):
    sent: Sent
    bounds: Bounds
    peak: Buffer  # of what it has sent in fact


@dataclass(frozen=True)
class View:
    """The source's neurons that a kernel slides over. Projections with the same view share its copy."""

    axes: tuple[Axis, Axis]
    pixel: int  # the source's channels
    channels: range  # those that are read

    @property
    def members(self) -> int:
        return self.axes[0].pool * self.axes[1].pool

    @property
    def fan_in(self) -> int:
        return self.axes[0].taps * self.axes[1].taps * len(self.channels)

    @property
    def staged_size(self) -> int:
        """With its padding and gaps, and a spare item for each pixel."""
        lengths = (min(axis.extent(axis.outputs), axis.outputs * axis.taps) for axis in self.axes)
        return math.prod(lengths) * (len(self.channels) + 1)

    @property
    def positions(self) -> int:
        return self.axes[0].outputs * self.axes[1].outputs


@dataclass(eq=False)
class Bundle:
    """Some of a projection's groups, or all of them."""

    projection: Projection
    groups: range
    shift: int  # the weights count 2**shift times in the drive
    packed: dict[Any, Any] = field(default_factory=dict)  # the weights, in each layout that was needed

    @classmethod
    def all_of(cls, projection: Projection, shift: int) -> list["Bundle"]:
        groups = range(projection.groups)
        together = max(GROUPED_OUTPUTS * len(groups) // len(projection.weight), 1)
        together = len(groups) if is_depthwise(projection) else together
        return [cls(projection, groups[first : first + together], shift) for first in groups[::together]]

    @cached_property
    def outputs(self) -> range:
        """The target's channels that it feeds."""
        return self._share(self.projection.fed_channels)

    @cached_property
    def view(self) -> View:
        projection = self.projection
        grid, channels = as_grid(projection.source_shape), self._share(projection.read_channels)
        if projection.is_dense and projection.pool == (1, 1) and len(channels) == grid[0]:
            return View((Axis(), Axis()), projection.weight.shape[1], range(projection.weight.shape[1]))
        return View(projection.axes, grid[0], channels)

    def _share(self, channels: slice) -> range:
        each = (channels.stop - channels.start) // self.projection.groups
        return range(channels.start + self.groups.start * each, channels.start + self.groups.stop * each)

    @property
    def own_kernel(self) -> np.ndarray:
        start = self.outputs.start - self.projection.unfed[0]
        return self.projection.kernel[start : start + len(self.outputs)]

    @cached_property
    def density(self) -> float:
        return np.count_nonzero(self.own_kernel) / (len(self.outputs) * self.view.fan_in)

    @cached_property
    def weight_bits(self) -> int:
        return signed_bits(self.own_kernel)

    def planes(self, dtype: type, is_negated: bool = False) -> Iterator[tuple[np.ndarray, int]]:
        """Narrow weights, as (outputs, fan-in) with channels innermost, and shifts, that sum to its own.

        Those that a chip can hold need one plane of bytes. What is shifted beyond 32 bits wraps to zero.
        """
        weight, shift = self.own_kernel, self.shift
        while True:
            spare = shared_shift(weight)
            weight, shift = weight >> spare if spare else weight, shift + spare
            plane: np.ndarray = weight.astype(dtype) * (shift < 32)
            if is_negated:  # the least weight has no negative, so the next plane takes it
                plane[plane == np.iinfo(dtype).min] = 0
            yield np.moveaxis(ungrouped(plane, len(self.groups)), 1, -1).reshape(len(plane), -1), shift % 32
            if shift >= 32 or np.array_equal(weight, plane):
                return
            weight = weight - plane


def is_depthwise(projection: Projection) -> bool:
    return len(projection.weight) == projection.groups > projection.weight.shape[1] == 1
