"""A step's events as a sorted list, in which any range of neurons is found in constant time.

A slot is laid out as three arrays: the neurons that sent, the values that they sent, and a directory with
two numbers per vector of neurons: the events before it, and its own as a bit mask.
"""

import numpy as np

from toolchain.engine.lanes import (
    LANES,
    Pointer,
    Record,
    bits_of,
    copy,
    count_ones,
    inlined,
    int32s,
    kernel,
    load,
    store,
    where,
)
from toolchain.engine.records import RELAY

# For each byte, the positions of its set bits: lists a mask without a branch, on any instruction set.
SET_BITS = np.argsort(~np.arange(256)[:, None] >> np.arange(8) & 1, axis=1, kind="stable").astype(np.int32)


def slot_size(padded: int) -> int:
    """An odd number of cache lines, so that successive steps do not compete for one cache set."""
    vectors = padded // LANES
    return LANES * (2 * (vectors + 1) + vectors // 8 + 1 | 1)


@inlined
def slot_parts(stage: Record, address: int) -> tuple[Pointer, Pointer, Pointer]:
    length = stage.padded + LANES  # lists are written and read a whole vector at a time
    return int32s(address, 0), int32s(address, length), int32s(address, 2 * length)


@inlined
def slot_stride(stage: Record) -> int:
    """Bytes from one step's slot to the next. A held input is listed once, for all steps."""
    return 0 if stage.held and stage.kind == RELAY else 4 * stage.slot_size


@inlined
def events_before(directory: Pointer, neuron: int) -> int:
    entry = 2 * (neuron >> 4)
    return directory[entry] + count_ones(directory[entry + 1] & (1 << (neuron & 15)) - 1)


@kernel
def emit(
    stage: Record, call: Record, output: Pointer, step: int, first: int, count: int, repeats: int
) -> None:
    """List and count the non-zero outputs of `count` neurons. Those before `first` are listed already."""
    senders, values, directory = slot_parts(stage, stage.slots + step * slot_stride(stage))
    counts, set_bits = int32s(stage.counts, first), int32s(call.set_bits, 0)
    entry = 2 * (first >> 4)
    listed = start = np.int64(directory[entry])
    for index in range(0, count, LANES):
        sent = load(output, index, LANES) != 0
        store(counts, index, load(counts, index, LANES) + where(sent, repeats, 0))
        mask = bits_of(sent)
        directory[entry], directory[entry + 1] = listed, mask
        entry += 2
        low, high = mask & 255, mask >> 8
        store(senders, listed, load(set_bits, 8 * low, 8) + (first + index))
        store(senders, listed + count_ones(low), load(set_bits, 8 * high, 8) + (first + index + 8))
        listed += count_ones(mask)
    directory[entry] = listed
    if not stage.binary:
        peak = stage.peak
        for event in range(start, listed):
            value = np.int64(output[senders[event] - first])
            values[event] = value
            peak = max(peak, abs(value))
        stage.peak = peak


@inlined
def record(stage: Record, call: Record, output: Pointer, step: int, first: int, count: int) -> None:
    if stage.trace:
        row = call.sample * call.steps + call.step + step
        copy(output, int32s(stage.trace, row * stage.padded + first), count)
