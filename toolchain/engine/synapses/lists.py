"""A source's events as lists, in order, so that those under one row of a kernel are one stretch."""

from contextlib import nullcontext
from typing import Literal, NamedTuple

import numpy as np

from toolchain.engine.machine import pick
from toolchain.engine.operation import Buffer, Operation, Turn
from toolchain.engine.packing import aligned
from toolchain.engine.synapses.bundle import Bounds, Source, View
from toolchain.engine.synapses.staging import Digit, Line, Reader, Staged, by_step, staged
from toolchain.engine.tiles import Sent
from toolchain.support.lanes import (
    LANES,
    Number,
    Variable,
    bits_of,
    count_ones,
    loop,
    smaller,
    spread,
    when,
    where,
)

Kind = Literal["spikes", "signs", "small", "wide"]

# For each byte, the positions of its set bits: lists a mask without a branch.
SET_BITS = aligned(np.argsort(~np.arange(256)[:, None] >> np.arange(8) & 1, axis=1, kind="stable"), np.int8)


def kind_of(bounds: Bounds) -> Kind:
    if bounds.peak == 1:
        return "signs" if bounds.least else "spikes"
    return "small" if bounds.is_small else "wide"


class Lists(NamedTuple):
    """An event is numbered by its pixel's place in `before`, and then by its channel."""

    kind: Kind
    before: Sent  # for each pixel and the end of each row, how much of the step's list comes before it
    numbers: Sent
    negative: Number  # is added to the number of a spike of -1, which then needs no value
    values: Sent | None  # wide ones are padded to an even count in each pixel


def stage(source: Source, view: View, digit: Digit, span: int, threads: int) -> Staged:
    columns, reader = Line.of(view.axes[1]).sources, Reader.of(source, view, digit, threads)
    channels, width, kind = len(view.channels), len(columns), kind_of(source.bounds.times(view.members))
    room = width * (channels + 1) + LANES
    before, numbers = (by_step(reader, span, items, np.int32) for items in (width + 1, room))
    values = by_step(reader, span, room, np.int16) if kind in ("small", "wide") else None
    lists = Lists(kind, before, numbers, view.fan_in, values)
    starts = aligned(np.where(columns < 0, -1, columns * view.pixel), np.int32)
    listing = Operation(list_events, reader, starts, width, channels, room, SET_BITS, lists, gate=digit.gate)
    return staged(lists, view, width + 1, 1, listing, reader.parts)


def list_events(
    turn: Turn,
    reader: Reader,
    starts: Buffer,
    width: Number,
    channels: Number,
    room: Number,
    set_bits: Buffer,
    lists: Lists,
) -> None:
    for step, row, source in reader.own_rows(turn):
        before, numbers = lists.before.at(turn, step), lists.numbers.at(turn, step)
        values, listed = lists.values and lists.values.at(turn, step), Variable(row * room)
        for column in loop(0, width):
            pixel, start = row * (width + 1) + column, starts[column]
            before[pixel] = listed
            for channel in loop(0, where(start < 0, 0, channels), LANES):
                read = reader.read(source + (start + channel))
                mask = bits_of(read != 0) & (1 << smaller(channels - channel, LANES)) - 1
                first = spread(pixel * channels + channel, 32, 8)
                # For spikes, a wrong guess at this branch would cost more than it saves.
                with when(mask != 0) if lists.kind == "wide" else nullcontext():
                    for lane, part in zip(range(0, LANES, 8), read.split(8), strict=True):
                        with when(channel + lane < channels):
                            own = mask >> lane & 255
                            lanes = set_bits.load(8 * own, 8).to(32, signed=False)
                            picked = pick(part.to(32), lanes)
                            sign = picked >> 1 & lists.negative if lists.kind == "signs" else 0
                            numbers[listed] = first + lane + lanes + sign
                            if values:
                                values[listed] = picked
                            listed += count_ones(own)
            if values and lists.kind == "wide":
                numbers[listed], values[listed] = pixel * channels, 0
                listed += listed - row * room & 1
        before[row * (width + 1) + width] = listed
