"""Sums of weight rows for a block of output channels, kept in vector registers.

A sum stays in 16 bits for as many events as provably fit, which doubles the lanes.
"""

from collections.abc import Callable

from toolchain.engine.lanes import Pointer, Vector, inlined, kernel, load, store, widen, zeros

BLOCK_WIDTHS = 16, 32, 64, 128
UNROLL = 4


def _adder(width: int, bits: int, binary: bool) -> Callable:
    @inlined
    def term(weights: Pointer, rows: Pointer, factors: Pointer, event: int) -> Vector:
        row = widen(load(weights, rows[event] * width, width), bits)
        return row if binary else row * factors[event]

    @kernel
    def add_rows(
        weights: Pointer, rows: Pointer, factors: Pointer, count: int, safe: int, shift: int, drive: Pointer
    ) -> None:
        """Add `count` listed rows to the drive, `safe` at a time."""
        start = 0
        while start < count:
            total, event, stop = zeros(bits, width), start, min(start + safe, count)
            while event < stop:
                pair = term(weights, rows, factors, event) + term(weights, rows, factors, event + 1)
                other = term(weights, rows, factors, event + 2) + term(weights, rows, factors, event + 3)
                total = total + (pair + other)
                event += UNROLL
            store(drive, 0, load(drive, 0, width) + (widen(total, 32) << shift))
            start = stop

    return add_rows


def _by_width(bits: int, binary: bool) -> Callable:
    tiny, small, medium, large = (_adder(width, bits, binary) for width in BLOCK_WIDTHS)

    @inlined
    def add_rows(width: int, arguments: tuple) -> None:
        if width == BLOCK_WIDTHS[0]:
            tiny(*arguments)
        elif width == BLOCK_WIDTHS[1]:
            small(*arguments)
        elif width == BLOCK_WIDTHS[2]:
            medium(*arguments)
        else:
            large(*arguments)

    return add_rows


add_spikes, add_small, add_graded = _by_width(16, True), _by_width(16, False), _by_width(32, False)
