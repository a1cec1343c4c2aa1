"""Numba functions that are compiled once for each machine, and kept on disk."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba import njit
from numba.core.caching import FunctionCache
from numba.core.ccallback import CFunc


class _ForgivingCache(FunctionCache):
    """A cache only saves time, so one that is damaged or cannot be written must not stop a run."""

    allocates = True

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:  # code that allocates nothing can do without Numba's runtime, which takes 0.3 s to set up
            return (super().load_overload if self.allocates else self._load_overload)(sig, target_context)
        except Exception:  # unpickling damaged bytes can raise anything
            return self._forget()

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)
        except Exception:
            self._forget()  # its index may now point at an older kernel

    def _forget(self) -> None:
        with suppress(OSError):
            Path(self._cache_file._index_path).unlink()


def _with_cache(compiled: Any, function: Callable, options: dict[str, Any]) -> Any:
    """Numba caches beside the source, or else in the user's cache folder."""
    with suppress(RuntimeError):  # neither can be written, so each run compiles
        compiled._cache = _ForgivingCache(function)
        compiled._cache.allocates = options.get("_nrt", True)
    return compiled


def cached_kernel(**options: Any) -> Callable:
    """`njit` without the GIL."""
    return lambda function: _with_cache(
        njit(nogil=True, error_model="numpy", **options)(function), function, options
    )


def cached_callback(function: Callable, arguments: tuple, result: Any) -> CFunc:
    """Numba's `cfunc`, whose `address` other compiled code can call."""
    options = {"_nrt": False}
    callback = _with_cache(CFunc(function, (arguments, result), {}, options), function, options)
    callback.compile()
    return callback
