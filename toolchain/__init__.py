"""Simulate, map and price spiking networks for Loihi-style chips.

Each name is imported when first used, so that importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from toolchain.errors import CheckFailed, InputError

if TYPE_CHECKING:
    from toolchain.pipeline.models import load_model

__all__ = ["CheckFailed", "InputError", "load_model"]

_HOMES = {"load_model": "pipeline.models"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'toolchain' has no attribute {name!r}")
    return getattr(import_module(f"toolchain.{_HOMES[name]}"), name)
