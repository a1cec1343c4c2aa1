"""NetX, lava-dl's file format: in both directions from one schema, and what stock netx makes of a file."""

from toolchain.netx.reader import InputShapeUnknown, read, read_with_notes
from toolchain.netx.stock import Finding, stock_findings
from toolchain.netx.writer import beyond_stock, write

__all__ = [
    "Finding",
    "InputShapeUnknown",
    "beyond_stock",
    "read",
    "read_with_notes",
    "stock_findings",
    "write",
]
