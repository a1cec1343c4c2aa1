"""How a core's need for synapse words and input axons grows as neurons join it, one by one."""

from dataclasses import dataclass

import numpy as np

from toolchain.profiler.reach import SPARE_MEMBERS, StoredProjection, words_for
from toolchain.support.kernels import Tensor, kernel
from toolchain.support.lanes import Value, Variable, count_ones, loop, lowest_one, repeat_while, when, where

_UNLIMITED = 2**62, 2**62


@dataclass(frozen=True, eq=False)
class Reach:
    """What a core needs of one projection, for the neurons that it holds."""

    sources: np.ndarray  # the source neurons that have a target on the core, until its `Growth` is next used
    input_axons: int  # the neurons of one pooled block share their weights, and so an axon
    synapse_words: int


class Growth:
    """Of one projection. Input channels are bits, so that a neuron claims a block of 64 in one operation."""

    def __init__(self, stored: StoredProjection) -> None:
        self.stored = stored
        _, taps, blocks = stored.bits.shape
        self._claimed = np.zeros(stored.groups * stored.pixels * blocks, np.int64)
        self._touched = np.empty_like(self._claimed)
        self._open_blocks = np.empty((taps * blocks, 3), np.int64)
        self._sources = np.empty(stored.members.size, np.int64)

    def along(self, neurons: np.ndarray, room: tuple[int, int]) -> np.ndarray:
        """The words and axons needed up to each neuron, as (2, neurons). It ends once they exceed `room`."""
        stored, needs = self.stored, np.empty((2, len(neurons)), np.int64)
        geometry = stored.bits, stored.group_of, stored.reads, stored.layout, stored.members
        tally = np.zeros((3, len(stored.bits)), np.int64)
        held_bits = np.zeros((stored.groups, *stored.bits.shape[1:]), np.int64)
        scratch = tally, held_bits, self._claimed, self._touched, self._open_blocks
        return needs[:, : _grow(neurons, room, *geometry, *scratch, self._sources, needs)]

    def reach(self, neurons: np.ndarray) -> Reach:
        """For any set of the layer's neurons."""
        words, axons = self.along(neurons, _UNLIMITED)[:, -1].tolist()
        return Reach(self.sources(axons), axons, words)

    def sources(self, axons: int) -> np.ndarray:
        """The source neurons behind the first so many axons that the last call of `along` claimed."""
        return self._sources[: axons * self.stored.members.shape[1]]


@kernel
def _grow(
    neurons: Tensor,
    room: tuple[Value, Value],
    bits: Tensor,
    group_of: Tensor,
    reads: Tensor,
    layout: tuple[Value, ...],
    members: Tensor,
    tally: Tensor,
    held_bits: Tensor,  # the `bits` of all the channels on the core together, by group
    claimed: Tensor,  # the inputs that have an axon, by place and block. All zero before and after
    touched: Tensor,  # lists the blocks of `claimed` that are not zero
    open_blocks: Tensor,  # lists those in which the next neuron of this pixel and group may find a new input
    sources: Tensor,
    needs: Tensor,
) -> Value:
    """Fills `needs`, and `sources` in the order of their claiming. Gives how many neurons it took.

    Each neuron claims an axon for every input that it reads and no earlier one did. The first few neurons of
    a pixel claim nearly all, which leaves the others few open blocks to look at.
    """
    first_channel, groups, inputs, packing, is_shared = layout
    _, taps, blocks = bits.shape
    pooled = members.shape[1]
    is_held = tally[0]  # by channel
    held, held_rows = tally[1], tally[2]  # by group: the channels on the core, and their rows
    words, synapses, axons, touches, still_open, done, pixel = (Variable(0) for _ in range(7))
    opened = Variable(-1)  # the group that `open_blocks` holds for, if any

    def hold(channel: Value, group: Value) -> None:
        """Store a channel's shared weights. A row takes no words while it is all zero."""
        before, rows = held_rows[group] * words_for(held[group], packing), Variable(held_rows[group])
        new, old = bits[channel].flat, held_bits[group].flat
        for block in loop(0, taps * blocks):
            rows += count_ones(_without(new[block], old[block]))
            old[block] |= new[block]
        opened.set(where(rows == held_rows[group], opened, -1))
        is_held[channel], held[group], held_rows[group] = 1, held[group] + 1, rows
        words.set(words + rows * words_for(held[group], packing) - before)

    def open_all(group: Value) -> None:
        """Each entry says where a block lies in a channel's `bits`, in `claimed` and in `members`."""
        opened.set(group)
        still_open.set(0)
        for tap in loop(0, taps):
            with when((read := reads[pixel, tap]) >= 0):
                place = read * groups + group
                for block in loop(0, blocks):
                    entry = open_blocks[still_open]
                    entry[0] = tap * blocks + block
                    entry[1] = place * blocks + block
                    entry[2] = place * inputs + 64 * block
                    still_open.set(still_open + 1)

    def claim(wanted: Value, at: Value, first_input: Value) -> None:
        new = Variable(_without(wanted, claimed[at]))
        with when(new != 0):
            with when(claimed[at] == 0):
                touched[touches] = at
                touches.set(touches + 1)
            claimed[at] |= new
            for _ in repeat_while(lambda: new != 0):
                run = _without(new, new + (new & 0 - new))  # the lowest ones that are neighbours
                behind = members[first_input + lowest_one(run)].flat
                # Whole vectors are copied, and the next run overwrites any excess.
                for member in loop(0, count_ones(run) * pooled, SPARE_MEMBERS):
                    sources.flat[axons * pooled + member] = behind.load(member, SPARE_MEMBERS)
                axons.set(axons + count_ones(run))
                new.set(new - run)

    def claim_open(channel: Value, group: Value) -> None:
        """A block stays open while a held channel reads an input there that has no axon."""
        kept = Variable(0)
        for index in loop(0, still_open):
            block, at, first_input = entry = [open_blocks[index, column] for column in range(3)]
            claim(wanted := bits[channel].flat[block], at, first_input)
            synapses.set(synapses + count_ones(wanted))
            for column, number in enumerate(entry):
                open_blocks[kept, column] = number
            is_spent = _without(held_bits[group].flat[block], claimed[at]) == 0
            kept += where(is_spent, 1 - is_shared, 1)  # without sharing, each neuron's synapses count
        still_open.set(kept)

    for _ in repeat_while(lambda: (done < neurons.length) & (words <= room[0]) & (axons <= room[1])):
        neuron, channels = neurons[done], group_of.length
        with when((neuron < pixel * channels) | (neuron >= (pixel + 1) * channels)):
            pixel.set(neuron // channels)
            opened.set(-1)
        group, channel = group_of[neuron - pixel * channels], neuron - pixel * channels - first_channel
        with when(group >= 0):
            with when(is_held[channel] < is_shared):
                hold(channel, group)
            with when(group != opened):
                open_all(group)
            claim_open(channel, group)
            with when(is_shared == 0):
                words.set(words_for(synapses, packing))
        needs[0, done], needs[1, done] = words, axons
        done.set(done + 1)
    for touch in loop(0, touches):
        claimed[touched[touch]] = 0
    return done


def _without(bits: Value, others: Value) -> Value:
    return bits & -1 - others
