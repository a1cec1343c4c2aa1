"""SLAYER models to NetX, checked layer by layer. This package needs torch and Lava."""

from toolchain.slayer.checkpoint import load_model
from toolchain.slayer.exporting import export, input_shape_of, to_network

__all__ = ["export", "input_shape_of", "load_model", "to_network"]
