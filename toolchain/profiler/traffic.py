"""Adding up a source's events. Each count has a raster's steps, and then the whole run's total."""

import operator
from functools import partial

import numpy as np

from toolchain.raster import in_bit_order
from toolchain.support.kernels import Tensor, kernel, stretches
from toolchain.support.lanes import Value, Variable, loop, repeat_while, spread, where

LANES = 8
STEPS_AT_ONCE = 32
_HALF_FULL = 2**30  # of a 32-bit sum. A cost is less, as it is at most the limit on weights


class Traffic:
    """The events of one source, as one receiving core after another hears them."""

    def __init__(self, in_all: np.ndarray, homes: np.ndarray, bits: np.ndarray | None = None) -> None:
        """`homes` has each neuron's core, and `bits` the source's part of a raster."""
        homes = in_bit_order(homes).clip(0)
        held = np.bincount(homes) > 0
        self._cores = np.flatnonzero(held)
        self._homes = (held.cumsum(dtype=np.int32) - 1).take(homes)  # as places in `_cores`
        self._in_all = in_bit_order(in_all).astype(np.int64, copy=False)
        self._receiver = 1
        self._heard_by = np.zeros(len(homes), np.int32)  # each neuron's latest receiver
        bits = np.zeros((0, 0), np.uint32) if bits is None else bits
        self._steps, words = bits.shape
        padded = self._steps + -self._steps % STEPS_AT_ONCE
        self._words = np.zeros((words, padded), np.int32)
        self._words[:, : self._steps] = bits.T.view(np.int32)
        self._by_step = np.zeros((len(self._cores), padded), np.int32)  # each core's messages
        self._totals = np.zeros((len(self._cores), 2), np.int64)  # its axons, and its messages in all

    def hear(self, senders: np.ndarray, *costs: np.ndarray) -> np.ndarray:
        """These distinct neurons send to the receiver. Given two costs of each one's event, it sums each."""
        sums = np.zeros((2, self._words.shape[1] + 1), np.int64)
        source = self._words, self._in_all, self._homes, self._heard_by, self._receiver
        _add_events(senders, costs or (senders, senders), *source, self._by_step, self._totals, sums)
        sums[:, self._steps] = sums[:, -1]
        return sums[:, : self._steps + 1]

    def next_receiver(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The cores that the last one heard, how many of their neurons sent to it, and their messages."""
        heard = self._totals[:, 0].nonzero()[0]
        totals = self._totals[heard]
        messages = np.concatenate([self._by_step[heard, : self._steps], totals[:, 1:]], axis=1)
        self._totals[heard] = self._by_step[heard] = 0
        self._receiver += 1
        return self._cores[heard], totals[:, 0], messages


@kernel
def _add_events(
    senders: Tensor,
    costs: tuple[Tensor, Tensor],
    words: Tensor,
    in_all: Tensor,
    homes: Tensor,
    heard_by: Tensor,
    receiver: Value,
    by_step: Tensor,
    totals: Tensor,
    sums: Tensor,
) -> None:
    """It goes through the senders once for each `STEPS_AT_ONCE`, whose sums stay in registers."""
    steps = words.shape[1]

    def is_new(neuron: Value) -> Value:
        """An event is one message, through however many projections the receiver reads it."""
        return where(heard_by[neuron] == receiver, 0, 1)

    def add_while_room(index: Variable, step: Value) -> None:
        """Go on through the senders for as long as their sums surely fit in 32 bits."""
        spent, most = [Variable(spread(0, 32, STEPS_AT_ONCE)) for _ in costs], Variable(0)

        def has_room() -> Value:
            return (index < senders.length) & (most < _HALF_FULL)

        for _ in repeat_while(has_room):
            neuron, amounts = senders[index], [cost[index] for cost in costs]
            word = words[neuron >> 5].flat.load(step, STEPS_AT_ONCE)
            has_sent = word << 31 - (neuron & 31) >> 31  # its bit, in all of a lane's bits
            for total, amount in zip(spent, amounts, strict=True):
                total += has_sent & amount
            messages = by_step[homes[neuron]].flat
            messages[step] = messages.load(step, STEPS_AT_ONCE) + (has_sent & is_new(neuron))
            most += amounts[0] | amounts[1]
            index += 1
        for row, total in enumerate(spent):
            sums[row].flat[step] = sums[row].flat.load(step, STEPS_AT_ONCE) + total.to(64)

    for step in loop(0, steps, STEPS_AT_ONCE):
        index = Variable(0)
        for _ in repeat_while(partial(operator.lt, index, senders.length)):
            add_while_room(index, step)

    spent = [Variable(0) for _ in costs]
    for at in loop(0, senders.length):
        neuron = senders[at]
        home, events, axons = homes[neuron], in_all[neuron], is_new(neuron)
        heard_by[neuron] = receiver
        totals[home, 0] += axons
        totals[home, 1] += axons * events
        for total, cost in zip(spent, costs, strict=True):
            total += cost[at] * events
    sums[0, steps], sums[1, steps] = spent


@kernel
def add_to_links(
    sources: tuple[Tensor, Tensor], target: tuple[Value, Value], messages: Tensor, links: Tensor
) -> None:
    """A message runs along its source's row, and then along its target's column.

    Tiles are (column, row). `links` is indexed by the tile that a link leaves, its axis, and whether it
    leads forward.
    """
    for route in loop(0, messages.length):
        tile, sent = [Variable(each[route]) for each in sources], messages[route].flat
        for axis, (here, there) in enumerate(zip(tile, target, strict=True)):
            for _ in repeat_while(partial(operator.ne, here, there)):
                forward = where(here < there, 1, 0)
                link = links[tile[0], tile[1], axis, forward].flat
                for step, lanes in stretches(messages.shape[1], LANES):
                    link[step] = link.load(step, lanes) + sent.load(step, lanes)
                here.set(here + 2 * forward - 1)
