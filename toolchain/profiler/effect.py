"""What one event of each source neuron asks of a core, through one projection."""

import numpy as np

from toolchain.profiler.reach import StoredProjection, words_for
from toolchain.support.kernels import Tensor, kernel, stretches
from toolchain.support.lanes import Array, Value, Variable, loop, repeat_while, smaller, when, where

LANES = 16


class Effect:
    def __init__(self, stored: StoredProjection) -> None:
        self.stored, places = stored, stored.groups * stored.pixels
        self._weights = stored.nonzero.view(np.int8).reshape(len(stored.nonzero), -1)
        self._synapses = np.empty(self._weights.shape[1], np.int32)
        self._sums = np.zeros((places, 2, stored.nonzero.shape[-1]), np.int32)
        self._places = np.zeros((2, places), np.int64)
        self._found = np.empty((3, stored.members.size), np.int64)

    def on(self, neurons: np.ndarray) -> np.ndarray:
        """Three rows: the source neurons with a target among these, their synops, and their word reads.

        A row of weights is read whole, once for each output position that it feeds. The next call
        overwrites the result.
        """
        stored, tally = self.stored, np.zeros((2, len(self._weights)), np.int64)
        geometry = stored.group_of, stored.reads, stored.layout, stored.members
        scratch = tally, self._synapses, self._sums, self._places
        return self._found[:, : _spread(neurons, self._weights, *geometry, *scratch, self._found)]


@kernel
def _spread(
    neurons: Tensor,
    weights: Tensor,
    group_of: Tensor,
    reads: Tensor,
    layout: tuple[Value, ...],
    members: Tensor,
    tally: Tensor,
    synapses: Tensor,
    sums: Tensor,
    places: Tensor,
    found: Tensor,
) -> Value:
    """Fills `found`, and gives its length. `sums` and the marks in `places` are all zero before and after.

    It takes a band at a time: the rising `neurons` of one pixel and group. The band's `synapses` are added to
    the `sums` of each place that it reads. Most bands have the last one's channels, and so its synapses.
    """
    first_channel, groups, inputs, packing, is_shared = layout
    channels = group_of.length
    is_held, held = tally[0], tally[1]  # by channel, and how many of each group
    is_touched, touched = places[0], places[1]  # by place, and as a list
    stop, last_length, last_base, touches, count = (Variable(0) for _ in range(5))

    def count_synapses(start: Value, base: Value, group: Value) -> None:
        """Those into the band, by tap and input channel."""
        for index in loop(start, stop):
            channel, kept = neurons[index] - base - first_channel, where(index == start, 0, -1)
            held[group] += 1 - is_held[channel]
            is_held[channel], row, total = 1, weights[channel].flat, synapses.flat
            for at, lanes in stretches(synapses.length, LANES):
                total[at] = (total.load(at, lanes) & kept) + row.load(at, lanes).to(32)

    def add(place: Value, of_tap: Array) -> None:
        """For each input there, count the synapses, and one row if it has any."""
        with when(is_touched[place] == 0):
            is_touched[place], touched[touches] = 1, place
            touches.set(touches + 1)
        synops, rows = sums[place, 0].flat, sums[place, 1].flat
        for at, lanes in stretches(inputs, LANES):
            added = of_tap.load(at, lanes)
            synops[at] = synops.load(at, lanes) + added
            rows[at] = rows.load(at, lanes) + (added != 0).to(32, signed=False)

    def hand_over(place: Value) -> None:
        """Move a place's sums to `found`, once for each source neuron behind an input."""
        is_touched[place], row_words = 0, words_for(held[place - place // groups * groups], packing)
        for at in loop(0, inputs):
            with when((synops := sums[place, 0, at]) != 0):
                words = Variable(sums[place, 1, at] * row_words)
                with when(is_shared == 0):
                    words.set(words_for(synops, packing))
                sums[place, 0, at] = sums[place, 1, at] = 0
                for member in loop(0, members.shape[1]):
                    found[0, count] = members[place * inputs + at, member]
                    found[1, count], found[2, count] = synops, words
                    count.set(count + 1)

    for _ in repeat_while(lambda: stop < neurons.length):
        start, pixel = Value(stop.llvm), neurons[stop] // channels
        base, changes = pixel * channels, Variable(0)
        group = group_of[neurons[start] - base]

        def is_in_band(base: Value = base, group: Value = group) -> Value:
            channel = neurons[smaller(stop, neurons.length - 1)] - base
            is_here = (stop < neurons.length) & (channel < channels)
            return is_here & (group_of[smaller(channel, channels - 1)] == group)

        for _ in repeat_while(is_in_band):
            changes.set(changes | neurons[stop] - base - (neurons[stop - last_length] - last_base))
            stop.set(stop + 1)
        with when(group >= 0):
            with when((changes != 0) | (stop - start != last_length)):
                count_synapses(start, base, group)
            for tap in loop(0, reads.shape[1]):
                with when((read := reads[pixel, tap]) >= 0):
                    add(read * groups + group, synapses.flat + tap * inputs)
        last_length.set(stop - start)
        last_base.set(base)
    for touch in loop(0, touches):
        hand_over(touched[touch])
    return count
