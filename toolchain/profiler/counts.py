"""What the profiler finds. Every count is a total over all samples."""

from dataclasses import dataclass

import numpy as np

SIX_COUNTS = "spikes", "synops", "state_reads", "state_writes", "messages", "hops"


@dataclass(frozen=True, eq=False)
class Tally:
    """int64 arrays, with an entry for each layer or for each core.

    Synops belong to the neurons that receive them; spikes, messages and hops to those that send them.
    """

    neurons: np.ndarray
    updates: np.ndarray  # neurons x steps x samples
    spikes: np.ndarray
    synops: np.ndarray
    graded_synops: np.ndarray  # those of `synops` that need a multiply, graded input included
    input_synops: np.ndarray  # those of `synops` that the network's input causes, graded or not
    state_reads: np.ndarray
    state_writes: np.ndarray
    messages: np.ndarray
    local_messages: np.ndarray  # those of `messages` that stay within their tile
    hops_east_west: np.ndarray  # within a chip
    hops_north_south: np.ndarray
    hops_between_chips: np.ndarray

    @property
    def hops(self) -> np.ndarray:
        return self.hops_east_west + self.hops_north_south + self.hops_between_chips

    def six(self, index: int | None = None) -> dict[str, int]:
        """The six headline counts of one layer or core, or else their totals."""
        which = slice(None) if index is None else index
        return {name: int(getattr(self, name)[which].sum()) for name in SIX_COUNTS}


@dataclass(frozen=True)
class Link:
    """One direction of the wire between neighbouring tiles, each given as (column, row)."""

    source: tuple[int, int]  # columns count on from chip to chip
    target: tuple[int, int]
    messages: int
    step_s: float  # how long it is busy in a mean step


@dataclass(frozen=True, eq=False)
class Counts:
    """Arrays for cores are indexed by core number, and cover every core of the chips in use."""

    samples: int
    steps: int
    depth: int  # the steps that the pipeline adds to a sample's latency
    layers: Tally
    cores: Tally
    links: tuple[Link, ...]  # those that carry a message
    utilisation: dict[
        str, np.ndarray
    ]  # neurons, synapse_words, input_axons, output_axons: share of the limit
    core_step_s: np.ndarray  # how long each core is busy in a mean step
    barrier_s: float

    @property
    def cores_used(self) -> int:
        return int(np.count_nonzero(self.cores.neurons))

    @property
    def busiest_core(self) -> int:
        """The core that takes longest over a step."""
        return int(self.core_step_s.argmax())

    @property
    def busiest_core_synops(self) -> int:
        """The most synops on any core."""
        return int(self.cores.synops.max())

    @property
    def busiest_link(self) -> Link | None:
        return max(self.links, key=lambda link: link.step_s, default=None)

    @property
    def step_s(self) -> float:
        """The busiest core or link, and then the barrier. It rests on mean load, and so is a lower bound."""
        link = self.busiest_link
        return max(float(self.core_step_s.max()), link.step_s if link else 0.0) + self.barrier_s

    @property
    def sample_s(self) -> float:
        """The time from one sample to the next, with the pipeline full."""
        return self.steps * self.step_s

    @property
    def latency_s(self) -> float:
        """The time from a sample's first input to its answer."""
        return (self.steps + self.depth) * self.step_s
