"""How a core's need for synapse words and input axons grows as neurons join it, one by one."""

from dataclasses import dataclass

import numpy as np

from toolchain.profiler.reach import StoredProjection, words_for
from toolchain.support.kernels import Tensor, kernel, stretches
from toolchain.support.lanes import Value, Variable, count_ones, loop, lowest_one, repeat_while, when, where

LANES = 8
_UNLIMITED = 2**62, 2**62


@dataclass(frozen=True, eq=False)
class Reach:
    """What a core needs of one projection, for the neurons that it holds."""

    sources: np.ndarray  # the source neurons that have a target on the core, until its `Growth` is next used
    input_axons: int  # the neurons of one pooled block share their weights, and so an axon
    synapse_words: int


class Growth:
    """Of one projection. Input channels are bits, so that a neuron claims 64 of them in one operation."""

    def __init__(self, stored: StoredProjection) -> None:
        self.stored, bits = stored, np.packbits(stored.nonzero, axis=-1, bitorder="little")
        self._weights = np.pad(bits, [(0, 0), (0, 0), (0, -bits.shape[-1] % 8)]).view(np.int64)
        by_group = self._weights.reshape(stored.groups, -1, *self._weights.shape[1:])
        self._any_weight = np.bitwise_or.reduce(by_group, axis=1)
        self._claimed = np.zeros(stored.groups * stored.pixels * self._weights.shape[-1], np.int64)
        self._touched, self._sources = (
            np.empty(len(stored.members), np.int64),
            np.empty(stored.members.size, np.int64),
        )

    def along(self, neurons: np.ndarray, room: tuple[int, int]) -> np.ndarray:
        """The words and axons needed up to each neuron, as (2, neurons). It ends once they exceed `room`."""
        stored, needs = self.stored, np.empty((2, len(neurons)), np.int64)
        tally = np.zeros((3, len(self._weights)), np.int64)
        weights = self._weights, self._any_weight, np.zeros(self._any_weight.shape, np.int64)
        geometry, scratch = (
            (stored.group_of, stored.reads, stored.layout, stored.members),
            (tally, self._claimed, self._touched),
        )
        return needs[:, : _grow(neurons, *weights, *geometry, room, *scratch, self._sources, needs)]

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
    weights: Tensor,
    any_weight: Tensor,
    held_weights: Tensor,
    group_of: Tensor,
    reads: Tensor,
    layout: tuple[Value, ...],
    members: Tensor,
    room: tuple[Value, Value],
    tally: Tensor,
    claimed: Tensor,
    touched: Tensor,
    sources: Tensor,
    needs: Tensor,
) -> Value:
    """`claimed` is all zero before and after. `sources` are listed in the order of their claiming."""
    (first_channel, groups, inputs, packing, is_shared), (_, taps, blocks) = layout, weights.shape
    is_held, held, held_rows, pooled = tally[0], tally[1], tally[2], members.shape[1]
    words, synapses, count, touches, done, pixel = (Variable(0) for _ in range(6))
    spent = Variable(-1)  # the group that has nothing left to claim at this pixel

    def hold(channel: Value, group: Value) -> None:
        """A row, from one input channel and tap to the held channels, is stored unless it is all zero."""
        before, rows = held_rows[group] * words_for(held[group], packing), Variable(held_rows[group])
        new, old = weights[channel].flat, held_weights[group].flat
        for block in loop(0, taps * blocks):
            rows += count_ones(_without(new[block], old[block]))
            old[block] |= new[block]
        is_held[channel], held[group], held_rows[group] = 1, held[group] + 1, rows
        words.set(words + rows * words_for(held[group], packing) - before)

    def claim(place: Value, bits: Value, block: Value) -> Value:
        """Gives all that is then claimed there."""
        at = place * blocks + block
        new, both = Variable(_without(bits, claimed[at])), bits | claimed[at]
        with when(new != 0):
            touched[touches], claimed[at] = at, both
            touches.set(touches + 1)
            for _ in repeat_while(lambda: new != 0):
                run = _without(new, new + (new & 0 - new))  # the lowest ones that are neighbours
                behind = members[place * inputs + 64 * block + lowest_one(run)].flat
                for member, lanes in stretches(count_ones(run) * pooled, LANES):
                    sources.flat[count * pooled + member] = behind.load(member, lanes)
                count.set(count + count_ones(run))
                new.set(new - run)
        return both

    for _ in repeat_while(lambda: (done < neurons.length) & (words <= room[0]) & (count <= room[1])):
        neuron, channels = neurons[done], group_of.length
        with when((neuron < pixel * channels) | (neuron >= (pixel + 1) * channels)):
            pixel.set(neuron // channels)
            spent.set(-1)
        group, channel = group_of[neuron - pixel * channels], neuron - pixel * channels - first_channel
        with when(group >= 0):
            with when(is_held[channel] < is_shared):
                hold(channel, group)
            with when(group != spent):
                left = Variable(1 - is_shared)  # without sharing, each neuron's synapses count
                for tap in loop(0, taps):
                    with when((read := reads[pixel, tap]) >= 0):
                        for block in loop(0, blocks):
                            synapses += count_ones(bits := weights[channel, tap, block])
                            taken = claim(read * groups + group, bits, block)
                            left.set(left | _without(any_weight[group, tap, block], taken))
                spent.set(where(left == 0, group, -1))
                with when(is_shared == 0):
                    words.set(words_for(synapses, packing))
        needs[0, done], needs[1, done] = words, count
        done.set(done + 1)
    for touch in loop(0, touches):
        claimed[touched[touch]] = 0
    return done


def _without(bits: Value, others: Value) -> Value:
    return bits & -1 - others
