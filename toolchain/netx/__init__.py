"""NetX, lava-dl's file format: in both directions from one schema, and what stock netx makes of a file."""

from toolchain.netx.reader import InputShapeUnknown, read
from toolchain.netx.stock import Finding, stock_findings
from toolchain.netx.writer import beyond_stock, write

__all__ = ["Finding", "InputShapeUnknown", "beyond_stock", "read", "stock_findings", "write"]
