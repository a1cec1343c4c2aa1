"""Synthetic images of a satellite in orbit with its position, rendered on demand from a seed."""

from toolchain.data.satellite.dataset import Scene, samples

__all__ = ["Scene", "samples"]
