"""Choosing among numbered things, such as samples or neurons."""

from typing import Any

import numpy as np

from toolchain.support.errors import InputError


def chosen(given: Any, count: int, noun: str) -> np.ndarray:
    """From one number, several or a slice. Below zero they count from the end."""
    numbers = np.arange(*given.indices(count)) if isinstance(given, slice) else np.atleast_1d(given)
    is_list = numbers.ndim == 1 and numbers.size and numbers.dtype.kind in "iu"
    if not is_list or numbers.min() < -count or numbers.max() >= count:
        raise InputError(f"choose each {noun} by its number, from 0 to {count - 1:,}, not {given!r:.60}")
    return numbers.astype(np.int64) % count


def one_chosen(given: Any, count: int, noun: str) -> int:
    if len(numbers := chosen(given, count, noun)) > 1:
        raise InputError(f"choose one {noun}, not {len(numbers):,}")
    return int(numbers[0])


def evenly_spaced(whole: int, most: int) -> np.ndarray:
    """At most so many numbers below `whole`, from the first to the last."""
    return np.linspace(0, whole - 1, min(most, whole), dtype=np.int64)
