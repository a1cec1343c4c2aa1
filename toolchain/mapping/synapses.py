"""Where a projection's non-zero weights lead, found from its kernel and never synapse by synapse."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from toolchain.hardware import Chip
from toolchain.network import Network, Projection, as_grid

Window = tuple[slice, slice]


@dataclass(frozen=True, eq=False)
class Reach:
    """What a core needs of one projection, for the neurons that it holds."""

    sources: np.ndarray  # flat indices of the source neurons that have a target on the core
    input_axons: int  # the neurons of one pooled block share their weights, and so an axon
    synapse_words: int


class Synapses:
    """A projection as a chip stores it. A dense one is handled as a 1x1 conv over a single pixel."""

    def __init__(self, projection: Projection, chip: Chip) -> None:
        self.projection, self.source = projection, projection.source
        self.packing = int(chip.core.dense_packing if projection.is_dense else chip.core.conv_packing)
        kernel = projection.weight[..., None, None] if projection.is_dense else projection.weight
        groups, (inputs, *taps) = projection.groups, kernel.shape[1:]
        # Channels come last, so that NumPy's inner loops are long where the work is heavy.
        self.nonzero = np.moveaxis(kernel.reshape(groups, -1, inputs, *taps) != 0, 2, -1).copy()
        """(group, output channel, tap row, tap column, input channel)"""
        self.members = _pooled_members(projection)
        """The source neurons behind each (group, row, column, input channel) that the kernel sees."""

    def reach(self, neurons: np.ndarray) -> Reach:
        """For any set of the layer's neurons, given as flat indices."""
        shape = *self.nonzero.shape[:2], *self.projection.output_grid[1:]
        group, channel, row, column = np.unravel_index(neurons, shape)
        channels, channel = np.unique(channel, return_inverse=True)
        groups, rows, columns = (slice(axis.min(), axis.max() + 1) for axis in (group, row, column))
        held = np.zeros([*(s.stop - s.start for s in (groups, rows, columns)), len(channels)], np.float32)
        held[group - groups.start, row - rows.start, column - columns.start, channel] = 1

        weights = self.nonzero[groups, channels].reshape(len(held), len(channels), -1).astype(np.float32)
        wanted = held.reshape(len(held), -1, len(channels)) @ weights > 0
        # A row of weights, from one input channel and tap to the held channels, is stored unless all zero.
        row_words = -(-held.any(axis=(1, 2)).sum(axis=1) // self.packing)
        words = int(wanted.any(axis=1).sum(axis=1) @ row_words)

        wanted = wanted.reshape(*held.shape[:3], *self.nonzero.shape[2:])
        members = self.members[groups, self._seen(0, rows), self._seen(1, columns)]
        reached = np.zeros(members.shape[:-1], bool)
        for tap, outputs, inputs in self._taps(rows, columns):
            reached[(slice(None), *inputs)] |= wanted[(slice(None), *outputs, *tap)]
        return Reach(members[reached].ravel(), int(reached.sum()), words)

    def received(self, events: np.ndarray) -> np.ndarray:
        """The synops of each of the layer's neurons, flat, from the events of each source neuron."""
        _, height, width = self.projection.output_grid
        rows, columns = slice(0, height), slice(0, width)
        members = self.members[:, self._seen(0, rows), self._seen(1, columns)]
        seen = events.ravel()[members].sum(axis=-1, dtype=np.float64)  # whole numbers, exact below 2**53
        groups, channels = self.nonzero.shape[:2]
        total = np.zeros((groups, height, width, channels))
        for tap, outputs, inputs in self._taps(rows, columns):
            part, weights = (
                seen[(slice(None), *inputs)],
                self.nonzero[:, :, tap[0], tap[1]].astype(np.float64),
            )
            sums = part.reshape(groups, -1, part.shape[-1]) @ weights.swapaxes(1, 2)
            total[(slice(None), *outputs)] += sums.reshape(*part.shape[:3], channels)
        return np.moveaxis(total, -1, 1).astype(np.int64).ravel()

    def span(self, axis: int, outputs: np.ndarray) -> np.ndarray:
        """At most how many input rows (axis 0) or columns (1) feed so many neighbouring outputs."""
        taps, p = self.nonzero.shape[2 + axis], self.projection
        extent = (outputs - 1) * p.stride[axis] + (taps - 1) * p.dilation[axis] + 1
        return np.minimum(np.minimum(extent, outputs * taps), self.members.shape[1 + axis])

    def _position(self, axis: int, output: int, tap: int) -> int:
        p = self.projection
        return int(output) * p.stride[axis] + tap * p.dilation[axis] - p.padding[axis]

    def _seen(self, axis: int, outputs: slice) -> slice:
        """The input rows or columns under the kernel at those outputs."""
        last = self._position(axis, outputs.stop - 1, self.nonzero.shape[2 + axis] - 1)
        return slice(max(self._position(axis, outputs.start, 0), 0), max(last + 1, 0))

    def _taps(self, rows: slice, columns: slice) -> Iterator[tuple[tuple[int, int], Window, Window]]:
        """Each tap, with the outputs and inputs that it joins, relative to the window and what that sees."""
        across = list(self._overlaps(1, columns))
        for y, output_rows, input_rows in self._overlaps(0, rows):
            for x, output_columns, input_columns in across:
                yield (y, x), (output_rows, output_columns), (input_rows, input_columns)

    def _overlaps(self, axis: int, outputs: slice) -> Iterator[tuple[int, slice, slice]]:
        stride, origin = self.projection.stride[axis], self._seen(axis, outputs).start
        for tap in range(self.nonzero.shape[2 + axis]):
            start = self._position(axis, outputs.start, tap)
            first = max(0, -(start // stride))
            stop = min(outputs.stop - outputs.start, -((start - self.members.shape[1 + axis]) // stride))
            if first < stop:
                low, high = (start + step * stride - origin for step in (first, stop - 1))
                yield tap, slice(first, stop), slice(low, high + 1, stride)


def _pooled_members(projection: Projection) -> np.ndarray:
    (channels, height, width), (pool_y, pool_x) = projection.pooled_grid, projection.pool
    grid = as_grid(projection.source_shape)
    ids = np.arange(math.prod(grid), dtype=np.int32).reshape(grid)[:, : height * pool_y, : width * pool_x]
    blocks = ids.reshape(channels, height, pool_y, width, pool_x).swapaxes(2, 3)
    pixels = (1, 1) if projection.is_dense else (height, width)
    return np.moveaxis(blocks.reshape(projection.groups, -1, *pixels, pool_y * pool_x), 1, 3).copy()


def synapses_of(network: Network, chip: Chip) -> list[list[Synapses]]:
    """For each layer, its incoming projections."""
    return [[Synapses(projection, chip) for projection in layer.projections] for layer in network.layers]
