"""Every weight times every input, on the processor's dot products. It suits busy or narrow layers.

32 bits hold a group of inputs: four bytes for small values, or else two halves. Each group meets a vector of
weights with one output in each 32-bit lane. Groups whose weights are all zero are left out.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from toolchain.engine import machine
from toolchain.engine.operation import Buffer, Turn
from toolchain.engine.packing import aligned, aligned_zeros, whole
from toolchain.engine.synapses.bundle import Bounds, Bundle
from toolchain.engine.synapses.staging import Staged, runs_of
from toolchain.engine.tiles import MOST_BLOCK_CELLS, Sent, Target, deliver
from toolchain.support.lanes import (
    Array,
    Number,
    Value,
    Variable,
    counting,
    loop,
    spread,
)

CHUNK_BYTES = 2**14  # of weights, which stay in the first-level cache while a tile's cells go by


@dataclass(frozen=True)
class Block:
    """The sums that are kept in registers."""

    lanes: int
    vectors: int
    cells: int

    @property
    def outputs(self) -> int:
        return self.lanes * self.vectors

    def cycles(self, outputs: int, cells: int) -> float:
        """For one group of inputs, in each of so many cells. Two products or two loads fit in a cycle."""
        work = max(self.vectors * self.cells, self.vectors + self.cells + 1) / 2 + 0.1 * self.cells
        return work * -(-outputs // self.outputs) * -(-cells // self.cells) / cells


def _block(outputs: int, cells: int) -> Block:
    wide = (
        [Block(16, 4, 4), Block(16, 2, 8), Block(16, 1, 8)]
        if machine.VECTOR_BYTES == 64
        else [Block(8, 2, 4), Block(8, 3, 3)]
    )
    return min(Block(8, 1, 8), *wide, key=lambda block: block.cycles(outputs, cells))


def cycles(bundle: Bundle, bounds: Bounds, rate: float, cells: int) -> float:
    """For one cell, if a tile has so many."""
    group, block = 4 if bounds.is_small else 2, _block(len(bundle.outputs), cells)
    groups = bundle.view.fan_in / group * (1 - (1 - bundle.density) ** (group * block.outputs))
    planes = -(-bundle.weight_bits * group // 32)
    return planes * (1.2 * groups + 4) * block.cycles(len(bundle.outputs), cells)


class Weights(NamedTuple):
    groups: Buffer  # as (groups, block's outputs, inputs of a group)
    offsets: Buffer  # where each group's inputs lie from the origin
    chunks: Buffer  # each as its first channel, its first group, its end, and whether it follows another
    chunk_count: Number
    starts: Buffer  # for each chunk, its sums before any input


def sums(bundle: Bundle, bounds: Bounds, staged: Staged, cells: int) -> list[tuple]:
    """For each plane of weights, the kernel, its own arguments and its shift."""
    block = _block(len(bundle.outputs), cells)
    key = "dense", bounds if bounds.is_small else None, staged.taps.tobytes(), block.outputs
    if key not in bundle.packed:
        planes = bundle.planes(np.int8 if bounds.is_small else np.int16)
        bundle.packed[key] = [(_packed(plane, staged.taps, block, bounds), shift) for plane, shift in planes]
    return [(sum_dense, (block, weights), shift) for weights, shift in bundle.packed[key]]


def _packed(plane: np.ndarray, taps: np.ndarray, block: Block, bounds: Bounds) -> Weights:
    outputs, group, channels = len(plane), 4 // plane.itemsize, plane.shape[1] // taps.size
    runs = runs_of(taps, channels)
    length = plane.shape[1] // len(runs)
    padded = np.zeros((whole(outputs, block.outputs), len(runs), whole(length, group)), plane.dtype)
    padded[:outputs, :, :length] = plane.reshape(outputs, len(runs), length)
    offsets = np.add.outer(runs, np.arange(0, length, group)).ravel()
    words = padded.view(np.int32).reshape(-1, block.outputs, len(offsets))[::-1]
    is_kept = np.logical_or.reduce(words != 0, axis=1)
    is_kept[:, 0] = True
    groups = aligned(words.swapaxes(1, 2)[is_kept]).view(plane.dtype)
    blocks, places = np.nonzero(is_kept)
    rank = np.arange(len(blocks)) - np.flatnonzero(places == 0)[blocks]
    firsts, starts = _chunks(groups, rank, bounds)
    channel = (len(words) - 1 - blocks[firsts]) * block.outputs
    chunks = np.stack([channel, firsts, np.append(firsts[1:], len(rank)), rank[firsts] > 0], axis=1)
    return Weights(groups, aligned(offsets[places], np.int32), aligned(chunks, np.int32), len(chunks), starts)


def _chunks(groups: np.ndarray, rank: np.ndarray, bounds: Bounds) -> tuple[np.ndarray, np.ndarray]:
    """Each chunk's first group and its sums' start. For bytes, those must provably fit in 16 bits."""
    size = CHUNK_BYTES // groups[0].nbytes

    def totals(weights: np.ndarray) -> np.ndarray:
        by_input = np.add.reduceat(weights, firsts, dtype=np.int32)
        return by_input[:, ::2] + by_input[:, 1::2]

    firsts = np.flatnonzero(rank % size == 0)
    if not bounds.is_small:
        return firsts, aligned_zeros((len(firsts), groups.shape[1] // 2))
    while totals(np.abs(groups).view(np.uint8)).max() * bounds.peak >= 2**15:
        size //= 2
        firsts = np.flatnonzero(rank % size == 0)
    return firsts, aligned(totals(groups) * bounds.least, np.int16)


def _cells(turn: Turn, target: Target, image: Sent, origins: Array) -> tuple[Array, Array, Value]:
    """For each of the tile's cells, where it reads and where it adds. Spare ones fill up the last block."""
    tiling = target.tiling
    (first, positions), steps = tiling.own_positions(turn), tiling.steps(turn)
    count, reads = positions * steps, Array.at(turn.cells, 32)
    writes = reads + (count + MOST_BLOCK_CELLS)
    for step in loop(0, steps):
        for index in loop(0, positions, MOST_BLOCK_CELLS):
            cell = step * positions + index
            reads[cell] = origins.load(first + index, MOST_BLOCK_CELLS) + step * image.stride
            writes[cell] = (counting(32, MOST_BLOCK_CELLS) + index) * tiling.channels + step * tiling.stride
    reads[count], writes[count] = (
        spread(0, 32, MOST_BLOCK_CELLS),
        spread(tiling.spare - target.offset, 32, MOST_BLOCK_CELLS),
    )
    return reads, writes, count


def sum_dense(
    turn: Turn, target: Target, image: Sent, origins: Buffer, shift: Number, block: Block, weights: Weights
) -> None:
    bits, rows = image.events.bits, weights.groups.view(32)
    reads, writes, count = _cells(turn, target, image, origins)
    vectors = range(0, block.outputs, block.lanes)
    for chunk in loop(0, weights.chunk_count):
        channel, first, stop, follows = (weights.chunks[4 * chunk + field] for field in range(4))
        starts = weights.starts.view(32) + chunk * block.outputs
        for cell in loop(0, count, block.cells):
            patches = [image.at(turn, 0) + reads[cell + index] for index in range(block.cells)]
            totals = [
                [Variable(starts.load(v, block.lanes).view(2 * bits)) for v in vectors] for _ in patches
            ]
            for group in loop(first, stop):
                offset = weights.offsets[group]
                row = [rows.load(group * block.outputs + v, block.lanes).view(bits) for v in vectors]
                for patch, own in zip(patches, totals, strict=True):
                    values = spread((patch + offset).view(32)[0], 32, block.lanes).view(bits)
                    for total, vector in zip(own, row, strict=True):
                        total += machine.dot_pairs(values, vector)
            places = [target.drive(turn) + (writes[cell + index] + channel) for index in range(block.cells)]
            results = [
                (place + v, _widened(total) << shift)
                for place, own in zip(places, totals, strict=True)
                for v, total in zip(vectors, own, strict=True)
            ]
            deliver(results, target.adds | follows)


def _widened(total: Value) -> Value:
    return total if total.bits == 32 else machine.dot_pairs(total, spread(1, 16, total.lanes))
