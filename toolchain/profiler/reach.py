"""Where a projection's non-zero weights lead, found from its kernel and never synapse by synapse.

Neurons go by their `bit_of`, which has channels innermost, so that those of one pixel lie together.
A place is one group of channels at one input pixel, and is numbered `pixel * groups + group`.
A row is the weights from one input channel and tap to the channels that a core holds.
"""

from functools import lru_cache

import numpy as np

from toolchain.hardware import Chip
from toolchain.network import Network, Projection
from toolchain.network.geometry import Axis
from toolchain.support.lanes import Value

SPARE_MEMBERS = 8  # after the last, so that a kernel may read so many at once


class StoredProjection:
    """A projection as a chip stores it. A dense one is handled as a 1x1 conv over a single pixel."""

    def __init__(self, projection: Projection, chip: Chip) -> None:
        self.source = projection.source
        self.is_shared = projection.is_dense or bool(chip.features.conv_sharing)
        self.packing = chip.packing(projection.is_dense)
        kernel = projection.weight[..., None, None] if projection.is_dense else projection.weight
        outputs, inputs = kernel.shape[:2]
        self.nonzero = np.moveaxis((kernel != 0).reshape(outputs, inputs, -1), 1, -1).copy()
        """(output channel, tap, input channel)"""
        packed = np.packbits(self.nonzero, axis=-1, bitorder="little")
        self.bits = np.pad(packed, [(0, 0), (0, 0), (0, -packed.shape[-1] % 8)]).view(np.int64)
        """The same, as (output channel, tap, block of 64 input channels)."""
        self.groups = projection.groups
        self.axes = (Axis(), Axis()) if projection.is_dense else projection.axes
        self.pixels = self.axes[0].inputs * self.axes[1].inputs
        self.members = _members(projection)
        """The source neurons behind each input that the kernel sees, by pixel and then channel."""
        rows, columns = (axis.reads() for axis in self.axes)
        rows, columns = rows[:, None, :, None], columns[:, None]
        reads = np.where((rows < 0) | (columns < 0), -1, rows * self.axes[1].inputs + columns)
        self.reads = reads.reshape(-1, self.nonzero.shape[1]).astype(np.int32, order="C")
        """The input pixel that each [output pixel, tap] reads, or -1 for none."""
        groups_fed = np.arange(outputs) // (outputs // self.groups)
        self.group_of = np.pad(groups_fed, projection.unfed, constant_values=-1)
        """For each of the layer's channels, its group, or -1 if the projection does not feed it."""
        self.layout = projection.unfed[0], self.groups, inputs, self.packing, int(self.is_shared)
        """The numbers that kernels need: the first channel that is fed, and a group's input channels too."""


def _members(projection: Projection) -> np.ndarray:
    channels, pixels = projection.source_shape[0], projection.pool_pixels()
    read = np.arange(channels, dtype=np.int32)[projection.read_channels]
    members = pixels[:, :, None] * channels + read[:, None]  # [row, column, channel, member]
    if projection.is_dense:  # its inputs are flattened channel by channel
        members = np.moveaxis(members, 2, 0)
    return np.pad(members.reshape(-1, pixels.shape[-1]), [(0, SPARE_MEMBERS), (0, 0)])


def words_for(weights: Value, packing: Value) -> Value:
    return (weights + packing - 1) // packing


@lru_cache(maxsize=1)  # a run checks the fit, maps and counts with the same ones
def stored_projections(network: Network, chip: Chip) -> list[list[StoredProjection]]:
    """For each layer, its incoming projections."""
    return [[StoredProjection(each, chip) for each in layer.projections] for layer in network.layers]
