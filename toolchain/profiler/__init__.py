"""Exact counts of what a mapped network does, per layer, core and link, and the time that takes."""

from toolchain.profiler.counts import SIX_COUNTS, Counts, Link, Tally

__all__ = ["SIX_COUNTS", "Counts", "Link", "Tally"]
