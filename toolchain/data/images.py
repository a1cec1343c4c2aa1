"""Samples from image files."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from toolchain.data.pixels import decode, read_image
from toolchain.data.samples import Samples
from toolchain.errors import InputError
from toolchain.network import Shape

PROBED_FILES = 8


def from_images(root: Path, names: Sequence[str], shape: Shape | None) -> Samples:
    """Images fitted to `shape`, or else to the commonest size and the most channels among a few of them."""
    probed = (decode(root / name) for name in names[:: -(-len(names) // PROBED_FILES)])
    forms = [((pixels.shape[2], *pixels.shape[:2]), pixels.dtype) for pixels in probed]
    shapes = [form[0] for form in forms]
    stored = (max(shapes)[0], *max(shapes, key=shapes.count)[1:])
    grid = _grid(shape or stored, stored, root / names[0])

    def read(indices: np.ndarray) -> np.ndarray:
        images = np.empty((len(indices), *grid), np.float32)
        for image, index in zip(images, indices, strict=True):
            image[:] = read_image(root / names[index], grid)
        return images.reshape(len(indices), *(shape or grid))

    bits = max((8 * dtype.itemsize for _, dtype in forms if dtype.kind == "u"), default=None)
    samples = Samples(names, shape or grid, read, are_images=True, pixel_bits=bits)
    resized = any(found[1:] != grid[1:] for found in shapes)
    return samples.noting(f"Images are resized to {grid[2]}x{grid[1]}.") if resized else samples


def _grid(shape: Shape, stored: Shape, example: Path) -> Shape:
    """The image behind a model's input. One that takes features takes the pixels flattened."""
    if len(shape) == 3:
        return shape
    channels, rest = divmod(shape[0], math.prod(stored[1:]))
    if rest or channels not in (1, 3, stored[0]):
        raise InputError(
            f"{example} is {stored[2]}x{stored[1]} pixels in {stored[0]} channels, "
            f"and the model takes {shape[0]:,} features"
        )
    return channels, *stored[1:]
