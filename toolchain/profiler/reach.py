"""Where a projection's non-zero weights lead, found from its kernel and never synapse by synapse.

Neurons go by their `bit_of`, which has channels innermost, so that those of one pixel lie together.
"""

from functools import lru_cache

import numpy as np

from toolchain.hardware import Chip
from toolchain.network import Network, Projection
from toolchain.network.geometry import Axis
from toolchain.raster import bit_of
from toolchain.support.lanes import Value


class StoredProjection:
    """A projection as a chip stores it. A dense one is handled as a 1x1 conv over a single pixel."""

    def __init__(self, projection: Projection, chip: Chip) -> None:
        self.projection, self.source = projection, projection.source
        # Without sharing, a conv is a list of its non-zero synapses, packed as a dense projection's are.
        self.is_shared = projection.is_dense or bool(chip.features.conv_sharing)
        is_kernel = self.is_shared and not projection.is_dense
        self.packing = int(chip.core.conv_packing if is_kernel else chip.core.dense_packing)
        kernel = projection.weight[..., None, None] if projection.is_dense else projection.weight
        outputs, inputs = kernel.shape[:2]
        self.nonzero = np.moveaxis((kernel != 0).reshape(outputs, inputs, -1), 1, -1).copy()
        """(output channel, tap, input channel)"""
        self.groups, self.axes = (
            projection.groups,
            (Axis(), Axis()) if projection.is_dense else projection.axes,
        )
        self.pixels = self.axes[0].inputs * self.axes[1].inputs
        members = bit_of(projection.pool_members(), projection.source_shape)
        members = members.reshape(self.groups * inputs, self.pixels, -1).swapaxes(0, 1)
        self.members = members.reshape(-1, members.shape[-1]).astype(np.int32, order="C")
        """The source neurons behind each input that the kernel sees, by pixel and then channel."""
        rows, columns = (axis.reads() for axis in self.axes)
        rows, columns = rows[:, None, :, None], columns[:, None]
        reads = np.where((rows < 0) | (columns < 0), -1, rows * self.axes[1].inputs + columns)
        self.reads = reads.reshape(-1, self.nonzero.shape[1]).astype(np.int32, order="C")
        """The input pixel that each [output pixel, tap] reads, or -1 for none."""
        self.group_of = np.pad(
            np.arange(outputs) // (outputs // self.groups), projection.unfed, constant_values=-1
        )
        """For each of the layer's channels, its group, or -1 if the projection does not feed it."""
        self.layout = projection.unfed[0], self.groups, inputs, self.packing, int(self.is_shared)


def words_for(weights: Value, packing: Value) -> Value:
    return (weights + packing - 1) // packing


@lru_cache(maxsize=1)  # a run checks the fit, maps and counts with the same ones
def stored_projections(network: Network, chip: Chip) -> list[list[StoredProjection]]:
    """For each layer, its incoming projections."""
    return [[StoredProjection(each, chip) for each in layer.projections] for layer in network.layers]
