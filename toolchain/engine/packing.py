"""Arrays in the kernels' order, and in whole vectors."""

import math
import mmap
from typing import Any

import numpy as np

from toolchain.network import Shape
from toolchain.support.lanes import LANES

CACHE_LINE = 64
SLACK_BYTES = 4 * LANES + CACHE_LINE  # a kernel may read a vector past the end of an array


def whole(count: int, unit: int = LANES) -> int:
    """Rounded up to a multiple of `unit`."""
    return -(-count // unit) * unit


def step_stride(items: int) -> int:
    """For so many items in each step: an odd number of lines, so that steps do not compete for the cache."""
    return (whole(items, CACHE_LINE) // CACHE_LINE | 1) * CACHE_LINE


def aligned_zeros(shape: tuple[int, ...], dtype: Any = np.int32) -> np.ndarray:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + SLACK_BYTES, np.uint8)
    start = -raw.ctypes.data % CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(shape)


def aligned(array: np.ndarray, dtype: Any = None) -> np.ndarray:
    copy = aligned_zeros(array.shape, dtype or array.dtype)
    copy[:] = array
    return copy


def readable_past_end(array: np.ndarray) -> np.ndarray:
    """Itself, if a kernel that reads too far would stay on its last page of memory, and else a copy."""
    return array if -(array.ctypes.data + array.nbytes) % mmap.PAGESIZE >= SLACK_BYTES else aligned(array)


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
    return channels_last.transpose(*range(packed.ndim - 1), -1, *range(-len(shape), -1))


def unpack_steps(packed: np.ndarray, shape: Shape) -> np.ndarray:
    """A view of (samples, steps, padded neurons) as (samples, *shape, steps)."""
    unpacked = unpack_neurons(packed, shape)
    return unpacked.transpose(0, *range(2, unpacked.ndim), 1)
