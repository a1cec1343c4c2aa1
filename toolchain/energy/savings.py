"""The part of `profiled` that goes if a network loses some of its events, channels or steps."""

from dataclasses import dataclass

import numpy as np

from toolchain.activity import Activity
from toolchain.energy.agnostic import PICO
from toolchain.energy.equations import Costs
from toolchain.energy.figures import LayerEnergy
from toolchain.network import INPUT, Network, Projection
from toolchain.raster import word_ranges

MOST_WORDS = 2**19  # of a raster, that are counted to tell the early steps' events from the late ones'


@dataclass(frozen=True)
class Savings:
    """Each is in joules for a mean sample."""

    network: Network
    activity: Activity
    costs: Costs
    layers: list[LayerEnergy]

    def of_events(self, source: int) -> float:
        """All that a layer sends, or the host: the synops, and the way there."""
        hops_j = 0 if source == INPUT else self.layers[source].components_j["hops"]
        return hops_j + sum(map(self._synops_j, self.network.readers(source)))

    def of_layer(self, index: int) -> float:
        """All that a layer receives, computes and sends."""
        readers = (p for p in self.network.readers(index) if p not in self._into(index))
        return self.layers[index].energy_j.profiled + sum(map(self._synops_j, readers))

    def of_idle_channels(self, index: int, idle: np.ndarray) -> float:
        """What these channels receive and compute, if they cause no synop."""
        feeding = (p for p in self._into(index) if idle[p.fed_channels].any())
        synops_j = sum(self._synops_j(p, p.fan_out_into(idle[p.fed_channels])) for p in feeding)
        return synops_j + float(idle.mean()) * self._updates_j(index)

    def of_steps_after(self, steps: int) -> float:
        """The raster says how many of each source's events come that late: seldom their even share."""
        activity, words = self.activity, word_ranges(self.network)
        late = dict.fromkeys(words, 1 - steps / activity.steps)
        updates_j = (1 - steps / activity.steps) * sum(map(self._updates_j, range(len(self.layers))))
        if (raster := activity.raster) and len(raster.whole_samples(activity.steps)):
            raster = raster.thinned(activity.steps, max(MOST_WORDS // raster.bits.shape[1], activity.steps))
            is_late = raster.numbers % activity.steps >= steps
            for source, own in words.items():
                events = np.array([_ones(step) for step in raster.bits[:, own.start : own.stop]])
                late[source] = float(events[is_late].sum() / max(events.sum(), 1))
        return updates_j + sum(share * self.of_events(source) for source, share in late.items())

    def synops(self, projection: Projection, fan_out: np.ndarray | None = None) -> float:
        return projection.synops(self.activity.events_of(projection.source), fan_out) / self.activity.samples

    def _into(self, index: int) -> tuple[Projection, ...]:
        return self.network.layers[index].projections

    def _synops_j(self, projection: Projection, fan_out: np.ndarray | None = None) -> float:
        graded = self.activity.is_graded(self.network, projection.source)
        return self.synops(projection, fan_out) * self.costs.synop(graded) * PICO

    def _updates_j(self, index: int) -> float:
        return sum(self.layers[index].components_j[part] for part in ("neuron memory", "neuron arithmetic"))


def _ones(words: np.ndarray) -> int:
    return int.from_bytes(words.tobytes(), "little").bit_count()
