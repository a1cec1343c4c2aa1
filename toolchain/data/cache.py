"""Samples that are decoded once, and kept in memory."""

import math
from dataclasses import replace

import numpy as np

from toolchain.data.samples import Samples

CACHED_BYTES = 2_000_000_000


def cached(samples: Samples) -> Samples:
    """Only those with no time axis. Too many images for floats may still fit as bytes, with 8 bits."""
    count = len(samples) * math.prod(samples.shape)
    in_bytes = 4 * count > CACHED_BYTES
    if samples.steps or count > CACHED_BYTES or (in_bytes and not samples.are_images):
        return samples
    values = np.empty((len(samples), *samples.shape), np.uint8 if in_bytes else np.float32)

    def held(chosen: np.ndarray) -> np.ndarray:
        return values[chosen] / np.float32(255) if in_bytes else values[chosen]

    for chosen in np.array_split(np.arange(len(samples)), len(samples) // 256 + 1):
        given = samples.read(chosen)
        values[chosen] = np.rint(given * 255) if in_bytes else given
        if in_bytes and not np.array_equal(held(chosen), given):
            return samples
    return replace(samples, read=held)
