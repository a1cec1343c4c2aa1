"""Exact counts of what a mapped network does, per layer, core and link, and the time that takes."""

from toolchain.mapping.timing import Link
from toolchain.profiler.counts import SIX_COUNTS, Counts, Tally
from toolchain.profiler.profiler import count

__all__ = ["SIX_COUNTS", "Counts", "Link", "Tally", "count"]
