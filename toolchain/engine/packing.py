"""A network's arrays in the order and the types that the kernel reads."""

import math
from collections.abc import Iterator

import numpy as np

from toolchain.engine.lanes import LANES
from toolchain.engine.sums import BLOCK_WIDTHS
from toolchain.engine.synapses import PATTERN_BITS, TABLE_WIDTH
from toolchain.network import Projection, Shape, as_grid

CACHE_LINE = 64
TILE_NEURONS = 384  # about what keeps a span's drive in the first-level cache
TILE_POSITIONS = 16  # so many, at least, share a block of weights while it is in cache
MOST_LOOKUPS = 40  # beyond about so many, listing the events is quicker
LONGEST_BIT_RUN = 56


def whole(count: int, unit: int = LANES) -> int:
    return -(-count // unit) * unit


def tile_size(shape: Shape) -> int:
    """Whole positions, and whole vectors."""
    channels = shape[0]
    neurons = max(TILE_NEURONS, TILE_POSITIONS * channels)
    return min(whole(neurons, math.lcm(channels, LANES)), whole(math.prod(shape)))


def aligned_zeros(shape: tuple[int, ...], dtype: type = np.int32) -> np.ndarray:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(shape)


def pack_neurons(*arrays: np.ndarray) -> np.ndarray:
    """Arrays of one layer's shape as (vectors, arrays, lanes), with channels innermost."""
    size = arrays[0].size
    packed = aligned_zeros((whole(size) // LANES, len(arrays), LANES))
    flat = np.zeros(whole(size), np.int32)
    for index, array in enumerate(arrays):
        flat[:size].reshape(-1, len(array))[:] = array.reshape(len(array), -1).T
        packed[:, index] = flat.reshape(-1, LANES)
    return packed


def unpack_neurons(packed: np.ndarray, shape: Shape) -> np.ndarray:
    """A view of (..., padded neurons) as (..., *shape)."""
    channels_last = packed[..., : math.prod(shape)].reshape(*packed.shape[:-1], *shape[1:], shape[0])
    return np.moveaxis(channels_last, -1, -len(shape))


def pool_targets(projection: Projection) -> np.ndarray:
    """For each source neuron, the number of its pooled neuron, or -1 if pooling drops it."""
    channels, height, width = projection.pooled_grid
    channel, row, column = np.indices(as_grid(projection.source_shape), sparse=True)
    row, column = row // projection.pool[0], column // projection.pool[1]
    return np.where((row < height) & (column < width), (row * width + column) * channels + channel, -1)


def byte_planes(weight: np.ndarray) -> Iterator[tuple[np.ndarray, int]]:
    """Pairs of int8 weights and a shift that sum to `weight`. Weights that a chip can hold need one."""
    shift = 0
    while used := int(np.bitwise_or.reduce(weight, axis=None)):
        spare = (used & -used).bit_length() - 1
        weight, shift = weight >> spare, shift + spare
        plane = weight.astype(np.int8)
        yield plane, shift
        weight = weight - plane


def pack_weights(kernel: np.ndarray, groups: int) -> np.ndarray:
    """(blocks, rows, width): after a zero row, a row for each tap and input channel. Groups are spelt out."""
    outputs, inputs, *taps = kernel.shape
    width = next((width for width in BLOCK_WIDTHS if width >= outputs), BLOCK_WIDTHS[-1])
    matrix = np.zeros((whole(outputs, width), *taps, groups * inputs), np.int8)
    for group, part in enumerate(np.split(kernel, groups)):
        rows, columns = group * len(part), group * inputs
        matrix[rows : rows + len(part), ..., columns : columns + inputs] = np.moveaxis(part, 1, -1)
    blocks = matrix.reshape(-1, width, matrix[0].size)
    packed = aligned_zeros((len(blocks), 1 + blocks.shape[2], width), np.int8)
    packed[:, 1:] = blocks.transpose(0, 2, 1)
    return packed


def pattern_sums(weights: np.ndarray, runs: int) -> np.ndarray | int:
    """The sum of packed weights for each pattern of a few consecutive spikes, or 0 if that would not pay."""
    length = (weights.shape[1] - 1) // runs
    lookups = whole(length, PATTERN_BITS) // PATTERN_BITS
    if weights.shape[2] > TABLE_WIDTH or length > LONGEST_BIT_RUN or runs * lookups > MOST_LOOKUPS:
        return 0
    rows = np.zeros((runs, lookups * PATTERN_BITS, TABLE_WIDTH), np.int16)
    rows[:, :length, : weights.shape[2]] = weights[0, 1:].reshape(runs, length, -1)
    patterns = np.arange(2**PATTERN_BITS)[:, None] >> np.arange(PATTERN_BITS) & 1
    sums = aligned_zeros((runs * lookups, len(patterns), TABLE_WIDTH), np.int16)
    sums[:] = patterns @ rows.reshape(-1, PATTERN_BITS, TABLE_WIDTH)
    return sums


def source_runs(projection: Projection) -> np.ndarray:
    """For each output position, the runs of consecutive source neurons that it sees (see `SYNAPSES`)."""
    channels, height, width = projection.pooled_grid
    tap_rows, tap_columns = projection.kernel.shape[2:]
    if projection.is_dense:
        return np.array([[[0, channels * height * width, 1]]], np.int32)
    length = tap_columns if projection.dilation[1] == 1 else 1
    y, x, tap_y, tap_x = np.indices(
        (*projection.output_grid[1:], tap_rows, tap_columns // length), sparse=True
    )
    row = y * projection.stride[0] - projection.padding[0] + tap_y * projection.dilation[0]
    column = x * projection.stride[1] - projection.padding[1] + tap_x * projection.dilation[1]
    inside = (row >= 0) & (row < height)
    start, stop = (inside * (row * width + np.clip(edge, 0, width)) for edge in (column, column + length))
    to_row = tap_y * tap_columns + tap_x - (row * width + column)
    runs = np.stack([start * channels, stop * channels, to_row * channels + 1], axis=-1)
    return runs.reshape(y.size * x.size, -1, 3).astype(np.int32)
