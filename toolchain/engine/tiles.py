"""A stage runs a tile of positions at a time: its summed input, the drive, is made and used while in cache.

Neurons are numbered by row, column and channel, so that those of one position are neighbours. A cell is
one position in one step.
"""

import math
from typing import NamedTuple

from toolchain.engine.operation import Buffer, Turn
from toolchain.engine.packing import whole
from toolchain.network import Shape
from toolchain.support.lanes import LANES, Array, Number, Value, larger, loop, smaller, spread, when, where

TILE_DRIVES = 2**14  # they stay in cache, and are enough to hide the calls
OVERHANG = 256 + 16  # a block of channels may pass the end of a tile, with zeros; and an odd cache line
WEIGHTS_PER_CELL, MOST_CELLS = 2**10, 256  # many weights need many cells to be worth loading
PARTS_PER_THREAD, LEAST_CELLS = 8, 64  # so that threads finish together, unless the parts get too small
MOST_BLOCK_CELLS = 8  # whose sums are made together
SQUARE_BYTES = 16  # of each neuron's input are read at once, even past the last step


class Sent(NamedTuple):
    """A stage's events in each step of a span, with 0 for none. Small values take 8 bits."""

    events: Buffer
    stride: Number  # from step to step; 0 where all steps are alike

    def at(self, turn: Turn, step: Number) -> Array:
        return self.events + (turn.slot + step) * self.stride


class Tiling(NamedTuple):
    positions: Number
    channels: Number
    tile_positions: Number  # they hold whole vectors
    stride: Number  # of the drive, from step to step; 0 if it is held, and so made once
    port_stride: Number

    @classmethod
    def of(cls, shape: Shape, steps: int, is_held: bool, weights: int, threads: int) -> "Tiling":
        channels, positions = shape[0], math.prod(shape[1:])
        wanted = max(TILE_DRIVES // channels, min(weights // WEIGHTS_PER_CELL, MOST_CELLS)) // steps
        tiles = -(-positions // max(wanted, 1))
        if threads > 1:
            tiles = whole(
                max(tiles, min(PARTS_PER_THREAD * threads, positions * steps // LEAST_CELLS)), threads
            )
        size = whole(-(-positions // tiles), LANES // math.gcd(channels, LANES))
        row = whole(min(size, positions) * channels) + OVERHANG
        return cls(positions, channels, size, 0 if is_held else row, whole(steps, SQUARE_BYTES) * row)

    @property
    def tiles(self) -> int:
        return -(-self.positions // self.tile_positions)

    @property
    def spare(self) -> Number:
        """After both ports' drive, a place for sums that nothing reads."""
        return 2 * self.port_stride

    def own_positions(self, turn: Turn) -> tuple[Value, Value]:
        """The tile's first position, and how many it has."""
        first = turn.part * self.tile_positions
        return first, smaller(self.tile_positions, self.positions - first)

    def own_neurons(self, turn: Turn) -> tuple[Value, Value]:
        first, count = self.own_positions(turn)
        return first * self.channels, count * self.channels

    def steps(self, turn: Turn) -> Value:
        return where(self.stride == 0, 1, turn.steps)

    def drive(self, turn: Turn, step: Number = 0, bits: int = 32) -> Array:
        return Array.at(turn.drive, bits) + self.stride * step


class Target(NamedTuple):
    """Where in the drive some synapses' sums go.

    A block of channels may be wider than what is left of a position. If the sums replace the drive, its zeros
    would undo the next position's, so positions go in order, and the last block first.
    """

    tiling: Tiling
    offset: Number  # of the first channel, at its port
    adds: Number  # 0 for the first synapses, which replace the drive

    def drive(self, turn: Turn, step: Number = 0) -> Array:
        return self.tiling.drive(turn, step) + self.offset


def deliver(sums: list[tuple[Array, Value]], adds: Value) -> None:
    with when(adds != 0):
        for place, vector in sums:
            place[0] = place.load(0, vector.lanes) + vector
    with when(adds == 0):
        for place, vector in sums:
            place[0] = vector


def clear_drive(turn: Turn, tiling: Tiling, ports: Number, from_neuron: Number) -> None:
    first, count = tiling.own_neurons(turn)
    for port in loop(0, ports):
        for step in loop(0, tiling.steps(turn)):
            for index in loop(larger(from_neuron - first, 0), count + LANES - 1 & -LANES, LANES):
                tiling.drive(turn, step)[port * tiling.port_stride + index] = spread(0, 32, LANES)


def round_drive_down(turn: Turn, tiling: Tiling, bits: Number) -> None:
    """To multiples of 2**bits."""
    for step in loop(0, tiling.steps(turn)):
        drive = tiling.drive(turn, step)
        for index in loop(0, tiling.own_neurons(turn)[1], LANES):
            drive[index] = drive.load(index) & -1 << bits
