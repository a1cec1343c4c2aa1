"""Kernels that move events without weighing them: from the host, through a delay, and out to the caller."""

from typing import NamedTuple

from toolchain.engine.operation import Buffer, Turn
from toolchain.engine.tiles import SQUARE_BYTES, Sent, Tiling
from toolchain.support.lanes import (
    LANE_BITS,
    LANES,
    Array,
    Number,
    Value,
    Variable,
    bits_of,
    loop,
    lowest_one,
    repeat_while,
    smaller,
    spread,
    when,
    where,
)


def read_host(turn: Turn, tiling: Tiling, inputs: Buffer, order: Buffer | None) -> None:
    """Transpose a tile of input, given as (samples, channels, positions, steps), a square at a time.

    `order` has each neuron's place among the channels and positions. Samples of one step need none: they
    are held, or else they are the steps.
    """
    (first, count), side = tiling.own_neurons(turn), 8 * SQUARE_BYTES // inputs.bits
    sample_size = tiling.positions * tiling.channels * turn.input_steps
    drive = tiling.drive(turn, 0, inputs.bits)

    def transpose(rows: list[Array], length: Value, target: Array, pitch: Value) -> None:
        for column in loop(0, length, side):
            for offset, vector in enumerate(_transposed([row.load(column, side) for row in rows])):
                target[(column + offset) * pitch] = vector

    if order:
        sample = inputs + turn.sample * sample_size
        for index in loop(0, count, side):
            rows = [sample + order[first + index + row] * turn.input_steps + turn.step for row in range(side)]
            transpose(rows, turn.steps, drive + index, tiling.stride)
    else:
        position, positions = tiling.own_positions(turn)
        for step in loop(0, tiling.steps(turn)):
            sample = inputs + where(tiling.stride == 0, turn.sample, turn.step + step) * sample_size
            for done in loop(0, tiling.channels, side):
                channel = (
                    tiling.channels - 1 & -side
                ) - done  # the last first, as it may overhang a position
                own = (smaller(channel + row, tiling.channels - 1) for row in range(side))
                rows = [sample + row * tiling.positions + position for row in own]
                transpose(rows, positions, drive + step * tiling.stride + channel, tiling.channels)
    for step in loop(0, tiling.steps(turn)):
        drive[step * tiling.stride + count] = spread(0, inputs.bits, LANES)


def _transposed(rows: list[Value]) -> list[Value]:
    """Interleaving the upper half with the lower, once for each bit of the side, transposes a square."""
    side = len(rows)
    interleaved = [lane // 2 + lane % 2 * side for lane in range(2 * side)]
    for _ in range(side.bit_length() - 1):
        pairs = zip(rows[: side // 2], rows[side // 2 :], strict=True)
        rows = [a.take(interleaved[half : half + side], b) for a, b in pairs for half in (0, side)]
    return rows


class DelayLine(NamedTuple):
    delays: Buffer  # for each neuron
    rings: Buffer  # of coming events, as (vectors, length, lanes)
    length: Number
    clocks: Buffer  # for each vector, the present place in its ring


def delay(turn: Turn, tiling: Tiling, source: Sent, line: DelayLine) -> None:
    first, count = tiling.own_neurons(turn)

    def wrapped(place: Value) -> Value:
        return where(place >= line.length, place - line.length, place)

    for index in loop(0, count, LANES):
        neuron = first + index
        ring, now = line.rings + neuron * line.length, Variable(line.clocks[neuron >> LANE_BITS])
        for step in loop(0, turn.steps):
            events = source.at(turn, step) + neuron
            senders = Variable(bits_of(events.load(0) != 0))
            for _ in repeat_while(lambda: senders != 0):
                lane = lowest_one(senders)
                ring[wrapped(now + line.delays[neuron + lane]) * LANES + lane] = events[lane]
                senders.set(senders & senders - 1)
            tiling.drive(turn, step, ring.bits)[index] = ring.load(now * LANES)
            ring[now * LANES] = spread(0, ring.bits, LANES)
            now.set(wrapped(now + 1))
        line.clocks[neuron >> LANE_BITS] = now


def copy(turn: Turn, source: Sent, target: Buffer, size: Number, part_size: Number) -> None:
    for index in loop(turn.part * part_size, smaller((turn.part + 1) * part_size, size), LANES):
        target[index] = source.at(turn, 0).load(index)


def keep_trace(turn: Turn, tiling: Tiling, source: Sent, trace: Sent) -> None:
    first, count = tiling.own_neurons(turn)
    for step in loop(0, turn.steps):
        for neuron in loop(first, first + count, LANES):
            trace.events[(turn.moment + step) * trace.stride + neuron] = source.at(turn, step).load(neuron)


class RasterPart(NamedTuple):
    bits: Buffer  # `Raster.bits`
    rows: Buffer  # for each step of the call, its row there, or -1
    row_words: Number
    first_word: Number


def keep_raster(turn: Turn, tiling: Tiling, source: Sent, raster: RasterPart) -> None:
    first, count = tiling.own_neurons(turn)
    last = Variable(-1)  # the row of a held source's last step that was kept

    def words_of(row: Value) -> Array:
        return raster.bits + (row * raster.row_words + raster.first_word)

    for step in loop(0, turn.steps):
        row = raster.rows[turn.moment + step]
        with when((row >= 0) & (last >= 0)):
            for word in loop(first >> LANE_BITS, first + count + LANES - 1 >> LANE_BITS):
                words_of(row)[word] = words_of(last)[word]
        with when((row >= 0) & (last < 0)):
            for neuron in loop(first, first + count, LANES):
                words_of(row)[neuron >> LANE_BITS] = bits_of(source.at(turn, step).load(neuron) != 0)
            last.set(where(source.stride == 0, row, -1))
