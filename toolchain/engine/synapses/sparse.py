"""Only the rows of weights that events meet. It suits wide layers with few events.

Weights are bytes, which are never unpacked: two share a word, whose sums and those of its high byte alone
give both. For that the low byte counts up from -128. Spikes are added, with a second set of rows for those of
-1. Small values are multiplied in 16 bits, and wide ones two events at a time in 32.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from toolchain.engine import machine
from toolchain.engine.operation import Buffer, Turn
from toolchain.engine.packing import aligned, whole
from toolchain.engine.synapses.bundle import Bounds, Bundle
from toolchain.engine.synapses.lists import Kind, Lists, kind_of
from toolchain.engine.synapses.staging import Staged, runs_of
from toolchain.engine.tiles import Target, deliver
from toolchain.support.lanes import Array, Number, Value, Variable, loop, repeat_while, smaller, spread

CHUNK_BYTES = 2**18  # of weights, which stay in the second-level cache while a tile's cells go by

# To add a vector of weights, and to list a neuron.
_CYCLES = {"spikes": (1.35, 0.3), "signs": (1.4, 0.45), "small": (1.7, 0.5), "wide": (1.9, 0.7)}


@dataclass(frozen=True)
class Block:
    """The sums that are kept in registers."""

    words: int  # in a vector
    vectors: int

    @classmethod
    def of(cls, outputs: int, kind: Kind) -> "Block":
        words = 16 if outputs <= 32 else machine.VECTOR_BYTES // 2
        needed = -(-outputs // (2 * words))
        blocks = -(-needed // (2 if kind == "wide" else 4))
        return cls(words, -(-needed // blocks))

    @property
    def outputs(self) -> int:
        return 2 * self.words * self.vectors


def cycles(bundle: Bundle, bounds: Bounds, rate: float, cells: int) -> float:
    """For one cell, if this share of the inputs are events."""
    block, view = Block.of(len(bundle.outputs), kind_of(bounds)), bundle.view
    (rows, columns), (adding, listing) = view.axes, _CYCLES[kind_of(bounds)]
    runs = rows.taps * (1 if columns.dilation == 1 else columns.taps)
    each_block = view.fan_in * rate * (adding * block.vectors + 1) + 18 * runs + 6 * block.vectors + 10
    blocks = -(-bundle.weight_bits // 8) * -(-len(bundle.outputs) // block.outputs)
    pixels = min(rows.inputs * columns.inputs / view.positions, rows.taps * columns.taps)
    return blocks * each_block + pixels * (listing * whole(len(view.channels), 8) + 6)


class Weights(NamedTuple):
    rows: Buffer  # as (blocks, rows, words)
    blocks: Number
    row_count: Number
    channels: Number
    runs: Buffer  # each row of the kernel, or each tap, as where it lies from the origin
    run_count: Number
    run_pixels: Number
    chunk_runs: Number
    safe_events: Number  # so many provably sum to no more than 16 bits


def sums(bundle: Bundle, bounds: Bounds, staged: Staged, cells: int) -> list[tuple]:
    """For each plane of weights, the kernel, its own arguments and its shift."""
    kind, view, taps = kind_of(bounds), bundle.view, staged.taps
    block = Block.of(len(bundle.outputs), kind)
    if kind not in bundle.packed:
        planes = bundle.planes(np.int8, is_negated=kind == "signs")
        bundle.packed[kind] = [(_packed(plane, block, kind), shift) for plane, shift in planes]
    runs = aligned(runs_of(taps, 1))
    chunk_runs = max(CHUNK_BYTES * len(runs) // (view.fan_in * block.outputs), 1)
    safe = (2**15 - 1) // (128 * bounds.peak)
    geometry = len(view.channels), runs, len(runs), taps.size // len(runs), chunk_runs, safe
    return [
        (sum_sparse, (block, Weights(rows, len(rows), rows.shape[1], *geometry)), shift)
        for rows, shift in bundle.packed[kind]
    ]


def _interleaving(words: int, half: int) -> list[int]:
    """The words that x86 interleaves in one instruction: this half of each eight."""
    return [word for word in range(words) if word // 4 % 2 == half]


def _packed(plane: np.ndarray, block: Block, kind: Kind) -> np.ndarray:
    """In the order that leaves the sums of consecutive channels in each register."""
    plane = np.hstack([plane, -plane]) if kind == "signs" else plane
    padded = np.pad(plane, [(0, -len(plane) % block.outputs), (0, 0)]).view(np.uint8)
    halves = padded.reshape(-1, block.vectors, 2, block.words, plane.shape[1])
    words = (halves[:, :, 0] ^ 128) | halves[:, :, 1].astype(np.uint16) << 8
    if kind == "wide":
        words = words[:, :, np.argsort(_interleaving(block.words, 0) + _interleaving(block.words, 1))]
    return aligned(np.moveaxis(words, -1, 1))


class _Sums:
    """For each vector of words: the sums of the words, and those of their high bytes."""

    def __init__(self, block: Block, lists: Lists, turn: Turn, step: Value) -> None:
        self._block, self._numbers = block, lists.numbers.at(turn, step)
        self._values = lists.values and lists.values.at(turn, step)
        self._together = 2 if lists.kind == "wide" else 1
        zeros = spread(0, 16 * self._together, block.words // self._together)
        self._totals = [[Variable(zeros) for _ in range(2 * self._together)] for _ in range(block.vectors)]
        self._value_sum = Variable(zeros if lists.kind == "small" else 0)  # where each is at hand

    def add(self, rows: Array, start: Value, stop: Value) -> None:
        block, values, together = self._block, self._values, range(self._together)
        if not values:
            self._value_sum += stop - start
        for event in loop(start, stop, self._together):
            met = [rows + self._numbers[event + index] * (block.outputs // 2) for index in together]
            if values:
                self._value_sum += sum(values[event + index] for index in together)
            for vector, totals in enumerate(self._totals):
                terms = self._terms([row.load(vector * block.words, block.words) for row in met], event)
                for total, term in zip(totals, terms, strict=True):
                    total += term

    def _terms(self, words: list[Value], event: Value) -> list[Value]:
        lanes, values = self._block.words, self._values
        if not values:
            return [words[0], words[0] >> 8]
        if self._together == 1:
            return [words[0] * values[event], (words[0] >> 8) * values[event]]
        factors = spread((values + event).view(32)[0], 32, lanes // 2).view(16)
        orders = ([word + other for word in _interleaving(lanes, h) for other in (0, lanes)] for h in (0, 1))
        pairs = [words[0].take(order, words[1]) for order in orders]
        return [machine.dot_pairs(factors, weights) for weights in (*pairs, *(pair >> 8 for pair in pairs))]

    def deliver(self, drive: Array, shift: Value, adds: Variable) -> None:
        """And start again from zero."""
        results, excess = [], self._value_sum << 7
        for totals in self._totals:
            words, highs = totals[: self._together], totals[self._together :]
            lows = [word - (high << 8) - excess for word, high in zip(words, highs, strict=True)]
            results += [total.to(32) << shift for total in (*lows, *highs)]
        deliver([(drive + index * total.lanes, total) for index, total in enumerate(results)], adds)
        for total in self._value_sum, *(total for totals in self._totals for total in totals):
            total.set(0)
        adds.set(1)


def sum_sparse(
    turn: Turn, target: Target, lists: Lists, origins: Buffer, shift: Number, block: Block, weights: Weights
) -> None:
    tiling, row_words = target.tiling, block.outputs // 2
    first, positions = tiling.own_positions(turn)

    def sum_cell(rows: Array, runs: tuple[Value, Value], step: Value, origin: Value, drive: Array) -> None:
        totals, room = _Sums(block, lists, turn, step), Variable(weights.safe_events)
        adds, before = Variable(target.adds | runs[0]), lists.before.at(turn, step)
        for run in loop(*runs):
            pixel = origin + weights.runs[run]
            event, stop = Variable(before[pixel]), before[pixel + weights.run_pixels]
            own = rows + (run * weights.run_pixels - pixel) * weights.channels * row_words
            if lists.kind != "wide":
                for _ in repeat_while(lambda: stop - event > room):
                    totals.add(own, event, event + room)
                    totals.deliver(drive, shift, adds)
                    event += room
                    room.set(weights.safe_events)
                room += event - stop
            totals.add(own, event, stop)
        totals.deliver(drive, shift, adds)

    for done in loop(0, weights.blocks):
        index = weights.blocks - 1 - done
        rows = weights.rows + index * weights.row_count * row_words
        for run in loop(0, weights.run_count, weights.chunk_runs):
            runs = run, smaller(run + weights.chunk_runs, weights.run_count)
            for step in loop(0, tiling.steps(turn)):
                for position in loop(0, positions):
                    drive = target.drive(turn, step) + (position * tiling.channels + index * block.outputs)
                    sum_cell(rows, runs, step, origins[first + position], drive)
