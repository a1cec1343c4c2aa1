"""Cutting a network into cores: fill one core with a layer's neurons, in order, and then the next."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from toolchain.hardware import Chip, Mapping
from toolchain.hardware.assignment import HOST, has_delta_encoder
from toolchain.hardware.capacity import (
    INPUT_AXONS,
    NEURONS,
    OUTPUT_AXONS,
    SYNAPSE_WORDS,
    DoesNotFit,
    binding_limit,
    capacity,
    check_fit,
)
from toolchain.mapping.ordering import Ordering, plain_ordering, tiled_ordering
from toolchain.network import Network
from toolchain.profiler.growth import Growth
from toolchain.profiler.reach import stored_projections
from toolchain.raster import in_bit_order, in_shape
from toolchain.support.kernels import Tensor, kernel
from toolchain.support.lanes import loop
from toolchain.support.limits import LIMITS

Shares = tuple[np.ndarray, np.ndarray]
"""For each neuron, the share of a core's time that it takes to update, and to send to one core."""

TIME = -1  # a core's room is its `RESOURCES`, and then the share of its time that is free
SMALLEST_GAP = 1 / 16  # of a core's neurons. A smaller one is not worth the axons of another part
MOST_RESERVE = 0.2


@dataclass(frozen=True, eq=False)
class Partition(Mapping):
    fullness: np.ndarray  # the share in use, as (core, one of `RESOURCES`)
    reserve: float | None  # that it was cut with


@dataclass(frozen=True, eq=False)
class Portion:
    """Consecutive neurons of a layer's ordering, and what they need of a core."""

    neurons: np.ndarray
    needs: np.ndarray
    axons: list[int]  # for each projection


@dataclass(eq=False)
class Waiting:
    """The neurons of a layer that have no core yet."""

    ordering: Ordering
    growths: list[Growth]
    used: dict[int, np.ndarray]  # running sums along the ordering, from 0, of output axons and of any time
    start: int = 0  # the first of them, in the ordering

    def longest(self, room: np.ndarray, *, anywhere: bool = False) -> Portion | None:
        """The longest portion that fits. If words or input axons cut it short, it ends at a stop."""
        start, end = self.start, self._furthest(room)
        neurons = self.ordering.order[start:end]
        limits = int(room[SYNAPSE_WORDS]), int(room[INPUT_AXONS])
        grown = []
        for growth in self.growths:
            grown.append(growth.along(neurons, limits))
            neurons = neurons[: grown[-1].shape[1]]
        words, axons = sum((each[:, : len(neurons)] for each in grown), np.zeros((2, len(neurons)), np.int64))
        stop = start + int(
            min(words.searchsorted(limits[0], "right"), axons.searchsorted(limits[1], "right"))
        )
        if stop < end and not anywhere:
            stop = self.ordering.stops[self.ordering.stops.searchsorted(stop, "right") - 1]
        if stop <= start:
            return None
        needs, last = np.zeros(len(room)), stop - start - 1
        needs[NEURONS], needs[SYNAPSE_WORDS], needs[INPUT_AXONS] = stop - start, words[last], axons[last]
        for resource, used in self.used.items():
            needs[resource] = used[stop] - used[start]
        return Portion(neurons[: last + 1], needs, [each[1, last] for each in grown])

    def _furthest(self, room: np.ndarray) -> int:
        """Where the room ends for what adds up neuron by neuron."""
        end = self.start + int(room[NEURONS])
        for resource, used in self.used.items():
            end = min(end, int(used.searchsorted(used[self.start] + room[resource], "right")) - 1)
        return max(end, self.start)


def partition(
    network: Network,
    chip: Chip,
    *,
    plain: bool = False,
    shares: list[Shares] | None = None,
    reserve: float | None = None,
    max_cores: int = LIMITS["cores"],
) -> Partition:
    """Cores numbered in the layers' order. With `shares`, a core is also full when its time is.

    With `reserve`, layers that need few axons fill the gaps beside those that need many, and a core keeps
    that share of its axons for them.
    """
    # A layer that feeds a loop is cut before its targets are: guess their cores, and retry if too few.
    guessed = np.zeros(len(network.layers), np.int64)
    while True:
        packer = _Packer(network, chip, plain, shares, reserve, max_cores)
        found = packer.pack(guessed)
        if (packer.looped() <= guessed).all():
            return found
        guessed = np.maximum(guessed, packer.looped())


class _Packer:
    """The last layer goes first, because a neuron's output axons depend on where its targets are."""

    def __init__(
        self,
        network: Network,
        chip: Chip,
        plain: bool,
        shares: list[Shares] | None,
        reserve: float | None,
        max_cores: int,
    ) -> None:
        self.network, self.chip, self.plain, self.shares = network, chip, plain, shares
        self.reserve, self.max_cores = reserve, max_cores
        self.empty = np.append(capacity(chip), 1.0)
        self.kept = np.zeros_like(self.empty)
        axons = [INPUT_AXONS, OUTPUT_AXONS]
        self.kept[axons] = np.floor((reserve or 0) * self.empty[axons])
        self.first = 1 if chip.features.delta_on_host and has_delta_encoder(network) else 0  # on the chip
        self.rooms = [self.empty.copy()]  # of each core
        # For each neuron, by `bit_of`: its core, and how many cores it sends to.
        self.cores = [np.empty(layer.size, np.int32) for layer in network.layers]
        self.targets = [np.zeros(layer.size, np.int32) for layer in network.layers]

    def pack(self, guessed: np.ndarray) -> Partition:
        layers = self.network.layers
        for index in reversed(range(self.first, len(layers))):
            waiting = self._line_up(index, self.targets[index] + int(guessed[index]))
            self.targets[index][:] = 0
            for core, portion in self._portions(index, waiting):
                self._assign(index, waiting, core, portion)
                if waiting.start == layers[index].size:
                    break
        last = len(self.rooms) - 1
        numbers = [
            in_shape(last - flat, layer.shape).copy() for flat, layer in zip(self.cores, layers, strict=True)
        ]
        for cores in numbers[: self.first]:
            cores[:] = HOST
        return Partition(tuple(numbers), self.chip.mesh.cores, self._fullness()[::-1], self.reserve)

    def looped(self) -> np.ndarray:
        """For each layer, the most cores that one of its neurons reaches through loops."""
        return np.array([targets.max() for targets in self.targets])

    def _line_up(self, index: int, sends: np.ndarray) -> Waiting:
        layer, stored = self.network.layers[index], stored_projections(self.network, self.chip)[index]
        needs, room = {OUTPUT_AXONS: sends}, self.empty - self.kept
        if self.shares:
            # Time is a wish rather than a limit: a neuron that takes too long gets a core of its own.
            update, send = (in_bit_order(share.reshape(layer.shape)) for share in self.shares[index])
            needs[TIME] = np.minimum(update + send * sends, 0.999)
        per_core = 1 / max(1 / room[NEURONS], *(each.mean() / room[kind] for kind, each in needs.items()))
        ordering = plain_ordering(layer) if self.plain else tiled_ordering(layer, stored, room, per_core)
        used = {kind: _running_sums(each.take(ordering.order)) for kind, each in needs.items()}
        return Waiting(ordering, [*map(Growth, stored)], used)

    def _portions(self, index: int, waiting: Waiting) -> Iterator[tuple[int, Portion]]:
        """The gaps that suit the layer, then the last core, and then new ones."""
        for core in self._gaps(index, waiting) if self.reserve is not None else ():
            if portion := waiting.longest(self.rooms[core]):
                yield core, portion
        while len(self.rooms) <= self.max_cores:
            room = self.rooms[-1]
            portion = waiting.longest(room - self.kept)
            if portion is None and (room == self.empty).all():
                self._check_next_neuron(index, waiting)
                portion = waiting.longest(room, anywhere=True)
            if portion:
                yield len(self.rooms) - 1, portion
            self.rooms.append(self.empty.copy())
        limit = binding_limit(self._fullness()[:-1], self.chip)
        raise DoesNotFit(f"the network needs more than {self.max_cores:,} cores of {self.chip.name}: {limit}")

    def _gaps(self, index: int, waiting: Waiting) -> list[int]:
        """The closed cores that this layer would fill up. The first layers come last, and so take any."""
        rooms, typical = np.array(self.rooms)[:-1], waiting.longest(self.empty)
        suits = rooms[:, NEURONS] >= SMALLEST_GAP * self.empty[NEURONS]
        if typical is None:
            return []
        if any(layer.projections for layer in self.network.layers[:index]):
            needs = np.outer(rooms[:, NEURONS] / typical.needs[NEURONS], typical.needs)
            needs[:, NEURONS], needs[:, SYNAPSE_WORDS] = 0, typical.needs[SYNAPSE_WORDS]
            suits &= (needs <= rooms).all(axis=1)
        return np.flatnonzero(suits).tolist()

    def _assign(self, index: int, waiting: Waiting, core: int, portion: Portion) -> None:
        self.cores[index][portion.neurons] = core
        self.rooms[core] -= portion.needs
        waiting.start += len(portion.neurons)
        projections = self.network.layers[index].projections
        for projection, growth, axons in zip(projections, waiting.growths, portion.axons, strict=True):
            if projection.source >= self.first:
                _add_one(self.targets[projection.source], growth.sources(axons))

    def _check_next_neuron(self, index: int, waiting: Waiting) -> None:
        room = np.full(len(self.empty), 2.0**52)
        room[NEURONS] = 1
        if alone := waiting.longest(room, anywhere=True):
            check_fit(self.network, self.chip, [index], "one neuron", alone.needs[:TIME])

    def _fullness(self) -> np.ndarray:
        return 1 - np.array(self.rooms)[:, :TIME] / self.empty[:TIME]


@kernel
def _add_one(counts: Tensor, places: Tensor) -> None:
    for index in loop(0, places.length):
        counts[places[index]] += 1


def _running_sums(values: np.ndarray) -> np.ndarray:
    sums = np.append(0.0, values)
    return sums.cumsum(out=sums)


def reserve_for(network: Network, apart: Partition) -> float:
    """The share of their axons that half-empty cores must keep, to take in the first layer with synapses."""
    first = next((index for index, layer in enumerate(network.layers) if layer.projections), 0)
    filler, gaps = apart.fullness[apart.layer_cores[first]].sum(axis=0), 1 - apart.fullness[:, NEURONS]
    gaps = gaps[gaps >= SMALLEST_GAP]
    moved = min(gaps.sum() / filler[NEURONS], 1)
    return min(moved * filler[INPUT_AXONS] / max(len(gaps), 1), MOST_RESERVE)
