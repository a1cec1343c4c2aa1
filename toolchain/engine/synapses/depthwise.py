"""Each channel from itself alone, read straight from the source. Pooling is spelt out as further taps."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from toolchain.engine.operation import Buffer, Operation, Turn
from toolchain.engine.packing import aligned, aligned_zeros, whole
from toolchain.engine.synapses.bundle import Bundle, Source
from toolchain.engine.tiles import Sent, Target, deliver
from toolchain.support.lanes import LANES, Number, Variable, loop, spread, when, where
from toolchain.support.limits import check_limit

_PADDING = -(2**30)


@dataclass(frozen=True)
class Block:
    lanes: int


class Weights(NamedTuple):
    rows: Buffer  # as (taps, padded channels)
    channels: Number
    padded: Number
    taps: Number
    # For each output row or column and each tap, where it reads. Their sum is negative in the padding.
    row_reads: Buffer
    column_reads: Buffer
    width: Number


def operation(bundle: Bundle, source: Source, target: Target) -> Operation:
    block = Block(16 if len(bundle.outputs) <= 16 else LANES)
    if block not in bundle.packed:
        bundle.packed[block] = _packed(bundle, block)
    return Operation(sum_depthwise, target, source.sent, block, bundle.packed[block])


def _packed(bundle: Bundle, block: Block) -> Weights:
    view, channels = bundle.view, len(bundle.outputs)
    rows, columns = view.axes
    y, x, member_y, member_x = np.indices((rows.taps, columns.taps, rows.pool, columns.pool)).reshape(4, -1)
    check_limit("a conv's table of inputs", (rows.outputs + columns.outputs + channels) * len(y), "values")
    weights = aligned_zeros((len(y), whole(channels, block.lanes)))
    weights[:, :channels] = bundle.own_kernel[:, 0, y, x].T << bundle.shift
    reads = []
    for axis, tap, member, pitch, first in (
        (rows, y, member_y, columns.sources * view.pixel, 0),
        (columns, x, member_x, view.pixel, view.channels.start),
    ):
        inputs = axis.reads()[:, tap]
        places = (inputs * axis.pool + member) * pitch + first
        reads.append(aligned(np.where(inputs < 0, _PADDING, places), np.int32))
    return Weights(weights, channels, weights.shape[1], len(y), reads[0], reads[1], columns.outputs)


def sum_depthwise(turn: Turn, target: Target, source: Sent, block: Block, weights: Weights) -> None:
    tiling, taps = target.tiling, weights.taps
    first, positions = tiling.own_positions(turn)
    first_row = first // weights.width
    for step in loop(0, tiling.steps(turn)):
        events, row, column = (
            source.at(turn, step),
            Variable(first_row),
            Variable(first - first_row * weights.width),
        )
        for position in loop(0, positions):
            row_reads, column_reads = weights.row_reads + row * taps, weights.column_reads + column * taps
            for channel in loop(0, weights.channels, block.lanes):
                total = Variable(spread(0, 32, block.lanes))
                for tap in loop(0, taps):
                    place = row_reads[tap] + column_reads[tap]
                    with when(place >= 0):
                        values = events.load(place + channel, block.lanes).to(32)
                        total += values * weights.rows.load(tap * weights.padded + channel, block.lanes)
                drive = target.drive(turn, step) + (position * tiling.channels + channel)
                deliver([(drive, total)], target.adds)
            is_last = column + 1 == weights.width
            row += where(is_last, 1, 0)
            column.set(where(is_last, 0, column + 1))
