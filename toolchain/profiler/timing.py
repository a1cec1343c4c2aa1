"""How long each step takes: as long as its busiest core or link, and then the barrier."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from toolchain.hardware import Chip
from toolchain.network import INPUT, Layer
from toolchain.profiler.loads import MESSAGES, SPIKES, SYNOPS, WORD_READS, Load, loads
from toolchain.profiler.wiring import WiredMapping
from toolchain.raster import MOST_STEPS, Raster

NANO = 1e-9
CORE_TICKS = 2**22  # the most cores times ticks that are timed
BLOCK_VALUES = 2**20  # of the loads that are held at once for lone samples


@dataclass(frozen=True)
class Link:
    """One direction of the wire between neighbouring tiles, each given as (column, row)."""

    source: tuple[int, int]  # columns count on from chip to chip
    target: tuple[int, int]
    messages: int
    step_s: float  # how long it is busy in a mean step


@dataclass(frozen=True, eq=False)
class Timing:
    links: tuple[Link, ...]  # those that carry a message
    core_step_s: np.ndarray  # how long each core is busy under its mean load
    barrier_s: float
    step_s: float  # the mean, with the pipeline full
    latency_s: float  # the mean time from a lone sample's first input to its answer
    step_times_s: np.ndarray  # of each step that was timed; with none, the two above rest on mean load
    timed_samples: np.ndarray  # the numbers of those that were timed whole
    latencies_s: np.ndarray  # of `timed_samples`

    @property
    def busiest_core(self) -> int:
        """The core that takes longest under its mean load."""
        return int(self.core_step_s.argmax())

    @property
    def busiest_link(self) -> Link | None:
        return max(self.links, key=lambda link: link.step_s, default=None)

    @property
    def worst_step_s(self) -> float | None:
        return max(float(self.step_times_s.max()), self.step_s) if len(self.step_times_s) else None


def timed_raster(mapping: WiredMapping, most_steps: int = MOST_STEPS) -> Raster:
    """The steps to time."""
    network, activity, _ = mapping.wired_for
    raster = activity.raster or Raster.silent(network, np.arange(0))
    affordable = max(CORE_TICKS // (mapping.slots * network.pace), 1)
    return raster.thinned(activity.steps, min(most_steps, affordable))


def step_s(mapping: WiredMapping, most_steps: int) -> float:
    """`Timing.step_s` from few steps, for comparing mappings."""
    raster = timed_raster(mapping, most_steps)
    return time_steps(mapping, raster, list(loads(mapping, raster))).step_s


def time_steps(mapping: WiredMapping, raster: Raster, of_sources: list[Load]) -> Timing:
    network, activity, _ = mapping.wired_for
    clock, samples = _Clock(mapping, of_sources), raster.whole_samples(activity.steps)
    mean_load = clock.ring(lambda seconds: seconds[:, -1:] / (activity.samples * activity.steps))
    times = clock.steps_s(clock.ring(lambda seconds: seconds[:, :-1], len(raster.numbers)))
    latencies, mean_s = clock.lone_latencies_s(len(samples), activity.steps), clock.steps_s(mean_load).item()
    scale = 1.0
    if len(times):
        # The steps that were timed may be busier or quieter than the run, and its mean load says by how much.
        timed_load = clock.ring(lambda seconds: seconds[:, :-1].mean(axis=1, keepdims=True))
        scale = mean_s / clock.steps_s(timed_load).item()
        mean_s = scale * float(times.mean())
    lone_steps = activity.steps + network.depth / network.pace
    core_s = np.zeros(mapping.slots)
    core_s[mapping.used] = clock.core_s(mean_load).sum(axis=1)
    return Timing(
        links=clock.links(mean_load.sum(axis=1)),
        core_step_s=core_s,
        barrier_s=clock.barrier_s,
        step_s=mean_s,
        latency_s=scale * float(latencies.mean()) if len(samples) else lone_steps * mean_s,
        step_times_s=times,
        timed_samples=samples,
        latencies_s=latencies,
    )


class _Clock:
    """Adds the sources' loads up, each at its layer's offset.

    It works on the seconds that events keep something busy, as [row, tick]. The rows are each used core's
    synaptic ops, then each one's word reads, then each one's sending, and then the links. A step is one tick
    of the chip's clock, or `Network.pace` ticks where a loop runs through several layers.
    """

    def __init__(self, mapping: WiredMapping, of_sources: list[Load]) -> None:
        self._network, self._activity, self._chip = mapping.wired_for
        self._used = mapping.used
        self._loads, self._first_link = of_sources, 3 * mapping.cores
        every_link = np.concatenate([np.zeros((0, 4), np.int64), *(load.links for load in of_sources)])
        self._links, which = np.unique(every_link, axis=0, return_inverse=True)
        self._link_numbers = np.split(which.ravel(), np.cumsum([len(load.links) for load in of_sources]))
        self._rows = self._first_link + len(self._links)
        self._parts = list(map(self._part, of_sources, self._link_numbers))
        idle_s, time = np.zeros(mapping.slots), self._chip.time
        for index, cores in mapping.on_chip.items():
            update_s, _ = update_times_s(self._chip, self._network.layers[index])
            idle_s += np.bincount(cores.ravel(), minlength=mapping.slots) * update_s
        self._idle_s = idle_s[self._used, None]
        tiles = len(np.unique(self._used // int(self._chip.mesh.cores_per_tile)))
        one, whole = time.barrier_one_tile.value, time.barrier_whole_chip.value
        self.barrier_s = NANO * (one + (whole - one) * (tiles - 1) / max(self._chip.mesh.tiles - 1, 1))

    def _part(self, load: Load, link_numbers: np.ndarray) -> tuple[int, np.ndarray, np.ndarray]:
        """A source's offset, the rows that it keeps busy, and for how long."""
        network, time, work = self._network, self._chip.time, load.work
        lag, firing_s = 0, 0.0
        if load.source != INPUT:
            lag = network.lags[load.source]
            _, firing_s = update_times_s(self._chip, network.layers[load.source])
        east_west, north_south, between = self._chip.mesh.hops(*load.links.T.reshape(2, 2, -1))
        hop_ns = time.of_hops(east_west, north_south, between)
        if time.graded_hop_between_chips and self._activity.is_graded(network, load.source):
            hop_ns = np.where(between, time.graded_hop_between_chips.value, hop_ns)
        cores = np.searchsorted(self._used, load.cores) + len(self._used) * np.arange(3)[:, None]
        seconds = [
            NANO * time.synop.value * work[SYNOPS],
            NANO * time.word_read_ns * work[WORD_READS],
            firing_s * work[SPIKES] + NANO * time.message.value * work[MESSAGES],
            NANO * hop_ns[:, None] * load.crossings,
        ]
        return lag, np.concatenate([*cores, self._first_link + link_numbers]), np.concatenate(seconds)

    def core_s(self, busy: np.ndarray) -> np.ndarray:
        """A core reads synapse words while it adds weights, and then updates its neurons and sends."""
        synops, word_reads, sending = np.split(busy[: self._first_link], 3)
        return np.maximum(synops, word_reads) + sending + self._idle_s

    def ticks_s(self, busy: np.ndarray) -> np.ndarray:
        link_s = busy[self._first_link :].max(axis=0, initial=0)
        return np.maximum(self.core_s(busy).max(axis=0), link_s) + self.barrier_s

    def steps_s(self, busy: np.ndarray) -> np.ndarray:
        return self.ticks_s(busy).reshape(-1, self._network.pace).sum(axis=1)

    def ring(self, chosen: Callable[[np.ndarray], np.ndarray], steps: int = 1) -> np.ndarray:
        """The `chosen` steps of each source follow each other in a ring, so that the pipeline stays full."""
        pace = self._network.pace
        busy = np.zeros((self._rows, steps, pace))
        for lag, rows, seconds in self._parts:
            busy[rows, :, lag % pace] += np.roll(chosen(seconds), lag // pace, axis=1)
        return busy.reshape(self._rows, steps * pace)

    def lone_latencies_s(self, samples: int, steps: int) -> np.ndarray:
        """Outside its own window, a layer updates its neurons and sends nothing."""
        pace, latencies = self._network.pace, np.zeros(samples)
        length = steps * pace + self._network.depth
        together = max(BLOCK_VALUES // (self._rows * length), 1)
        for first in range(0, samples, together):
            count = min(together, samples - first)
            busy = np.zeros((self._rows, count, length))
            for lag, rows, seconds in self._parts:
                windows = seconds[:, first * steps : (first + count) * steps]
                busy[rows, :, lag : lag + steps * pace : pace] += windows.reshape(len(rows), count, steps)
            times = self.ticks_s(busy.reshape(self._rows, -1))
            latencies[first : first + count] = times.reshape(count, length).sum(axis=1)
        return latencies

    def links(self, mean_load: np.ndarray) -> tuple[Link, ...]:
        messages = np.zeros(len(self._links), np.int64)
        for load, numbers in zip(self._loads, self._link_numbers, strict=False):
            messages[numbers] += load.crossings[:, -1]
        link_s = mean_load[self._first_link :]
        each = zip(self._links.tolist(), messages.tolist(), link_s.tolist(), strict=True)
        return tuple(Link((x, y), (to_x, to_y), sent, busy_s) for (x, y, to_x, to_y), sent, busy_s in each)


def update_times_s(chip: Chip, layer: Layer) -> tuple[float, float]:
    """What a neuron's update takes in any step, and what firing adds to that."""
    time = chip.time
    passes = int(time.update_passes) if time.update_passes and layer.states.any() else 1
    idle_s = NANO * passes * time.idle_update.value
    return idle_s, NANO * passes * time.active_update.value - idle_s
