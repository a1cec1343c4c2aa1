"""The order in which a layer's neurons fill the cores."""

from dataclasses import dataclass

import numpy as np

from toolchain.hardware.capacity import INPUT_AXONS, SYNAPSE_WORDS
from toolchain.network import Layer
from toolchain.profiler.reach import StoredProjection


@dataclass(frozen=True, eq=False)
class Ordering:
    order: np.ndarray  # the neurons, by their `bit_of`
    stops: np.ndarray  # where in `order` a core may end without splitting a pixel's band of channels


def plain_ordering(layer: Layer) -> Ordering:
    """Lava's order (columns, rows, channels), from the end as the cores are filled."""
    channels, height, width = layer.grid
    order = np.arange(layer.size).reshape(height, width, channels).swapaxes(0, 1).ravel()[::-1]
    return Ordering(order.copy(), np.arange(layer.size + 1))


def tiled_ordering(
    layer: Layer, stored: list[StoredProjection], room: np.ndarray, neurons: float
) -> Ordering:
    """Channels in bands and rows in strips, walked to and fro, so that a core's `neurons` lie together."""
    channels, height, width = layer.grid
    if height * width == 1:
        return plain_ordering(layer)
    band, strip = _best_block(layer, stored, room, neurons)
    row, column = np.indices((height, width)).reshape(2, -1)
    pixels = np.lexsort((row, np.where(row // strip % 2, -column, column), row // strip))
    bands = [np.arange(first, min(first + band, channels)) for first in range(0, channels, band)]
    order = np.concatenate([(pixels[:, None] * channels + held).ravel() for held in bands])
    return Ordering(order, np.append(0, np.repeat([len(held) for held in bands], len(pixels)).cumsum()))


def _best_block(
    layer: Layer, stored: list[StoredProjection], room: np.ndarray, neurons: float
) -> tuple[int, int]:
    """The channels and rows of the block that needs the fewest cores, and then the fewest axons.

    This is a forecast from geometry alone. The partition checks each core exactly.
    """
    channels, height, width = layer.grid
    band, rows, columns = np.meshgrid(_sides(channels), _sides(height), _sides(width), indexing="ij")
    words, axons = np.zeros(band.shape), np.zeros(band.shape)
    for s in stored:
        per_group, (_, taps, inputs) = len(s.nonzero) // s.groups, s.nonzero.shape
        seen = inputs * np.ceil(band / per_group)
        if s.is_shared:
            words += seen * taps * np.ceil(np.minimum(band, per_group) / s.packing)
        else:
            synapses = max(np.count_nonzero(s.nonzero), 1)
            neurons = min(neurons, room[SYNAPSE_WORDS] * s.packing * channels / synapses)
        axons += seen * s.axes[0].most_inputs(rows) * s.axes[1].most_inputs(columns)
    # A core need not hold whole blocks: it takes neurons until it has no room or no axons left.
    fill = np.maximum(band * rows * columns / neurons, axons / room[INPUT_AXONS])
    excess = np.maximum(np.maximum(fill, words / room[SYNAPSE_WORDS]), 1)
    blocks = np.ceil(channels / band) * height * width / (rows * columns)
    cores = np.ceil(blocks * fill)
    outline = blocks * (rows + columns)
    best = np.lexsort([key.ravel() for key in (outline, blocks * axons, cores, excess)])[0]
    return int(band.flat[best]), int(rows.flat[best])


def _sides(size: int) -> np.ndarray:
    """The lengths that cut `size` into nearly equal parts."""
    return np.unique(-(-size // np.arange(1, size + 1)))
