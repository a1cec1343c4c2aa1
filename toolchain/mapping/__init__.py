"""From a network to cores on a mesh."""

from toolchain.mapping.assignment import Mapping

__all__ = ["Mapping"]
