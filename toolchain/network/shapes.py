"""Shapes and integer arrays, as every part of a network holds them."""

from typing import Any

import numpy as np

from toolchain.support.errors import InputError

Shape = tuple[int, ...]
"""(features,) or (channels, height, width)."""

Grid = tuple[int, int, int]


def as_grid(shape: Shape) -> Grid:
    """Channels, height and width: features are the channels of a single pixel."""
    channels, height, width = (*shape, 1, 1)[:3]
    return channels, height, width


def agree(one: Shape, other: Shape) -> bool:
    """Files differ in the axes of size one that they keep."""
    return [size for size in one if size != 1] == [size for size in other if size != 1]


def checked_shape(shape: Shape) -> Shape:
    shape = tuple(int(size) for size in shape)
    if len(shape) not in (1, 3) or min(shape) < 1:
        raise InputError(f"shape {shape} is neither (features,) nor (channels, height, width)")
    return shape


def shape_text(shape: Shape) -> str:
    return "x".join(map(str, shape))


def range_text(values: np.ndarray) -> str:
    """Their one value, or the least and the greatest as in "-3..12"."""
    return "..".join(map(str, dict.fromkeys([values.min(), values.max()])))


def shared_shift(values: np.ndarray) -> int:
    """The exponent of the greatest power of two that divides all these integers, or 0 if all are zero."""
    used = int(np.bitwise_or.reduce(values, axis=None))
    return max((used & -used).bit_length() - 1, 0)


def signed_bits(values: np.ndarray) -> int:
    """That hold these integers, less the power of two that they share."""
    return (max(int(values.max()), ~int(values.min())) >> shared_shift(values)).bit_length() + 1


def integers(name: str, values: Any, low: int, high: int) -> np.ndarray:
    """A read-only int32 copy of whole numbers from `low` to `high`. Such a copy is not copied again."""
    values = np.asarray(values)
    if values.dtype.kind not in "biuf" or values.size == 0:
        raise InputError(f"{name} holds no numbers")
    least, most = values.min().item(), values.max().item()
    if not np.isfinite([least, most]).all():
        raise InputError(f"{name} holds NaN or infinity")
    if least < low or most > high:
        raise InputError(f"{name} holds {least if least < low else most:,.0f}, outside {low:,} to {high:,}")
    is_frozen = values.flags.owndata and not values.flags.writeable
    whole = values.astype(np.int32, order="C", copy=not is_frozen)
    if values.dtype.kind == "f" and (whole != values).any():
        raise InputError(f"{name} holds fractions, such as {values[whole != values].flat[0]:g}")
    whole.flags.writeable = False
    return whole
