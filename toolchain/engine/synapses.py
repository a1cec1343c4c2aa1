"""Event-driven synapses: each output position gathers the events that it sees, and sums their weight rows.

The sum over a block of output channels stays in vector registers. It is kept in 16 bits for as many events
as provably fit, which doubles the lanes.
"""

from collections.abc import Callable

from toolchain.engine.events import events_before, slot_parts, slot_stride
from toolchain.engine.lanes import (
    LANES,
    Pointer,
    Record,
    Vector,
    inlined,
    int8s,
    int32s,
    kernel,
    load,
    store,
    widen,
    zeros,
)

BLOCK_WIDTHS = 32, 64, 128
UNROLL = 4
SHORTEST_16_BIT_SUM = 16  # events; a shorter sum loses more in widening than it gains


@inlined
def gather(
    source: Record, slot: int, runs: Pointer, run_count: int, rows: Pointer, factors: Pointer, binary: bool
) -> int:
    """List the weight row and the value of every event in a position's runs. Zero rows pad the list."""
    senders, values, directory = slot_parts(source, slot)
    count = 0
    for run in range(run_count):
        event, stop = events_before(directory, runs[3 * run]), events_before(directory, runs[3 * run + 1])
        to_row, target = runs[3 * run + 2], count
        count += stop - event
        while True:  # copying a vector even for an empty run saves a branch that no CPU could predict
            store(rows, target, load(senders, event, LANES) + to_row)
            if not binary:
                store(factors, target, load(values, event, LANES))
            event += LANES
            target += LANES
            if event >= stop:
                break
    store(rows, count, zeros(32, UNROLL))
    return count


def _adder(width: int, bits: int, binary: bool) -> Callable:
    """Adds the listed rows of a block of `width` channels to the drive, `safe` at a time in `bits`."""

    @inlined
    def term(weights: Pointer, rows: Pointer, factors: Pointer, event: int) -> Vector:
        row = widen(load(weights, rows[event] * width, width), bits)
        return row if binary else row * factors[event]

    @kernel
    def add_rows(
        weights: Pointer, rows: Pointer, factors: Pointer, count: int, safe: int, shift: int, drive: Pointer
    ) -> None:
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
    small, medium, large = (_adder(width, bits, binary) for width in BLOCK_WIDTHS)

    @inlined
    def add_rows(width: int, arguments: tuple) -> None:
        if width == BLOCK_WIDTHS[0]:
            small(*arguments)
        elif width == BLOCK_WIDTHS[1]:
            medium(*arguments)
        else:
            large(*arguments)

    return add_rows


add_spikes, add_small, add_graded = _by_width(16, True), _by_width(16, False), _by_width(32, False)


@inlined
def drive_stride(stage: Record) -> int:
    """Room for a tile, and for a block that overhangs it (with zeros)."""
    return stage.tile + BLOCK_WIDTHS[-1] + LANES


@kernel
def project(
    stage: Record, synapses: Record, source: Record, call: Record, step: int, steps: int, first: int
) -> None:
    """Add to the drive of the tile at neuron `first`, for `steps` steps from `step` on."""
    channels, width, shift, run_count = stage.channels, synapses.width, synapses.shift, synapses.run_count
    stride = 0 if synapses.is_loop else slot_stride(source)
    slots = source.loop_slot if synapses.is_loop else source.slots + step * stride
    rows, factors, binary = int32s(call.rows, 0), int32s(call.values, 0), source.binary != 0
    safe = (2**15 - 1) // (synapses.largest * (1 if binary else max(source.peak, 1))) // UNROLL * UNROLL
    narrow = safe >= SHORTEST_16_BIT_SUM
    first_position, positions = first // channels, min(stage.tile, stage.size - first) // channels
    for channel in range(0, channels, width):  # outermost, so that a block's weights stay in cache
        weights = int8s(synapses.weights, channel * synapses.rows)
        for position in range(positions):
            runs = int32s(synapses.runs, (first_position + position) * run_count * 3)
            for offset in range(steps):
                count = gather(source, slots + offset * stride, runs, run_count, rows, factors, binary)
                drive = int32s(call.drive, offset * drive_stride(stage) + position * channels + channel)
                arguments = weights, rows, factors, count, safe if narrow else count, shift, drive
                if binary:
                    add_spikes(width, arguments)
                elif narrow:
                    add_small(width, arguments)
                else:
                    add_graded(width, arguments)
