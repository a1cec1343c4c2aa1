"""The report: one self-contained HTML page, drawn from a result alone."""

from toolchain.report.page import render

__all__ = ["render"]
