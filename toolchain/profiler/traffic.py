"""Adding up a source's events. Each count has a raster's steps, and then the whole run's total."""

import operator
from functools import partial

import numpy as np

from toolchain.raster import in_bit_order
from toolchain.support.kernels import Tensor, kernel, stretches
from toolchain.support.lanes import Value, Variable, loop, repeat_while, when, where

LANES = 8


class Traffic:
    """The events of one source, as one receiving core after another hears them."""

    def __init__(self, in_all: np.ndarray, homes: np.ndarray, bits: np.ndarray | None = None) -> None:
        """`homes` has each neuron's core, and `bits` the source's part of a raster."""
        homes = in_bit_order(homes).clip(0)
        held = np.bincount(homes) > 0
        self._cores, self._receiver = np.flatnonzero(held), 1
        self._in_all = in_bit_order(in_all).astype(np.int64, copy=False)
        self._homes, self._heard_by = (
            (held.cumsum(dtype=np.int32) - 1).take(homes),
            np.zeros(len(homes), np.int32),
        )
        self._words = np.zeros((0, 0), np.int32) if bits is None else bits.T.copy().view(np.int32)
        self._axons = np.zeros(len(self._cores), np.int64)
        self._messages = np.zeros((len(self._cores), self._words.shape[1] + 1), np.int64)

    def hear(self, senders: np.ndarray, *costs: np.ndarray) -> np.ndarray:
        """These neurons send to the receiver. Given two costs of each one's event, it gives their sums."""
        sums = np.zeros((2, self._messages.shape[1]), np.int64)
        source = self._words, self._in_all, self._homes, self._heard_by, self._receiver
        _add_events(senders, costs or (senders, senders), *source, self._axons, self._messages, sums)
        return sums

    def next_receiver(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The cores that the last one heard, how many of their neurons sent to it, and their messages."""
        heard = self._axons.nonzero()[0]
        found = self._cores[heard], self._axons[heard], self._messages[heard]
        self._axons[heard] = self._messages[heard] = 0
        self._receiver += 1
        return found


@kernel
def _add_events(
    senders: Tensor,
    costs: tuple[Tensor, Tensor],
    words: Tensor,
    in_all: Tensor,
    homes: Tensor,
    heard_by: Tensor,
    receiver: Value,
    axons: Tensor,
    messages: Tensor,
    sums: Tensor,
) -> None:
    """An event is one message, through however many projections the receiver reads it."""
    steps, totals = words.shape[1], [Variable(0) for _ in costs]
    for index in loop(0, senders.length):
        neuron, amounts = senders[index], [each[index] for each in costs]
        home, events, is_new = homes[neuron], in_all[neuron], where(heard_by[neuron] == receiver, 0, 1)
        heard_by[neuron] = receiver
        axons[home] += is_new
        messages[home, steps] += is_new * events
        for total, amount in zip(totals, amounts, strict=True):
            total += amount * events
        with when(steps * events != 0):
            word, rows = words[neuron >> 5].flat, (sums[0].flat, sums[1].flat, messages[home].flat)
            for step, lanes in stretches(steps, LANES):
                has_sent = (word.load(step, lanes) & 1 << (neuron & 31) != 0).to(64)
                for row, amount in zip(rows, (*amounts, is_new), strict=True):
                    row[step] = row.load(step, lanes) + (has_sent & amount)
    sums[0, steps], sums[1, steps] = totals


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
