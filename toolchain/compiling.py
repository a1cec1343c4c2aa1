"""Numba functions that are compiled once for each machine, and kept on disk."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba import njit


def cached_kernel(**options: Any) -> Callable:
    """`njit` without the GIL. Numba caches beside the source, or else in the user's cache folder."""

    def decorate(function: Callable) -> Callable:
        compiled = njit(nogil=True, error_model="numpy", **options)(function)
        with suppress(RuntimeError):  # neither can be written, so each run compiles
            compiled.enable_caching()
        return compiled

    return decorate
