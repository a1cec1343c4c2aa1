"""Samples from files and data sets, and their encoding as input events."""

from toolchain.data.darkness import dark_pixel_ratio
from toolchain.data.encoding import encode
from toolchain.data.samples import Samples
from toolchain.data.sources import open_data
from toolchain.data.splits import split

__all__ = ["Samples", "dark_pixel_ratio", "encode", "open_data", "split"]
