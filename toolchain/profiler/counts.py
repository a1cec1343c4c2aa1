"""From activity and a mapping to counts. Every count is a total over all samples."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from toolchain.activity import Activity
from toolchain.hardware import Chip, Mapping
from toolchain.hardware.capacity import NEURONS, RESOURCES, capacity
from toolchain.network import Network
from toolchain.profiler.loads import MESSAGES, SPIKES, SYNOPS, Load, loads
from toolchain.profiler.timing import Timing, time_steps, timed_raster
from toolchain.profiler.wiring import Routes, WiredMapping, totals, wire

HOPS = "hops_east_west", "hops_north_south", "hops_between_chips"


@dataclass(frozen=True)
class HeadlineCounts:
    spikes: int
    synops: int
    state_reads: int
    state_writes: int
    messages: int
    hops: int


@dataclass(frozen=True, eq=False)
class Tally:
    """int64 arrays, with an entry for each layer, each core or each sample.

    Synops belong to the neurons that receive them; spikes, messages and hops to those that send them.
    A delta encoder on the host is counted among the layers, and on no core.
    """

    neurons: np.ndarray
    updates: np.ndarray  # neurons x steps x samples
    spikes: np.ndarray
    synops: np.ndarray
    graded_synops: np.ndarray  # those of `synops` that need a multiply, graded input included
    state_reads: np.ndarray
    state_writes: np.ndarray
    messages: np.ndarray
    hops_east_west: np.ndarray  # within a chip
    hops_north_south: np.ndarray
    hops_between_chips: np.ndarray

    @cached_property
    def hops(self) -> np.ndarray:
        return self.hops_east_west + self.hops_north_south + self.hops_between_chips

    def headline(self, index: int | None = None) -> HeadlineCounts:
        """Of one layer or core, or else the totals."""
        columns = (getattr(self, each.name) for each in fields(HeadlineCounts))
        return HeadlineCounts(*(int(column.sum() if index is None else column[index]) for column in columns))


@dataclass(frozen=True, eq=False)
class Counts(Timing):
    """Arrays for cores are indexed by core number, and cover every core of the chips in use."""

    samples: int
    steps: int
    depth: int  # the steps that the pipeline adds to a sample's latency
    layers: Tally
    cores: Tally
    by_sample: Tally  # for `timed_samples`
    utilisation: dict[str, np.ndarray]  # for each of a core's four limits, the share in use

    @property
    def cores_used(self) -> int:
        return int(np.count_nonzero(self.cores.neurons))

    @property
    def busiest_core_synops(self) -> int:
        """The most synops on any core."""
        return int(self.cores.synops.max())

    @property
    def sample_s(self) -> float:
        """The time from one sample to the next, with the pipeline full."""
        return self.steps * self.step_s


def count(network: Network, activity: Activity, mapping: Mapping, chip: Chip) -> Counts:
    """Exact for any mapping. One that breaks the chip's limits is refused."""
    mapping = wire(network, activity, mapping, chip)
    routes, steps = mapping.routes, activity.samples * activity.steps
    layers, cores = (
        {field.name: np.zeros(size, np.int64) for field in fields(Tally)}
        for size in (len(network.layers), mapping.slots)
    )
    for index in range(len(network.layers)):
        for name, total in _of_layer(network, activity, index).items():
            layers[name][index] = total
    cores["neurons"] += mapping.usage[NEURONS]
    for index, homes in mapping.on_chip.items():
        cores["state_reads"] += totals(homes, network.layers[index].states, mapping.slots) * steps
    for tally in layers, cores:
        tally["updates"] = tally["neurons"] * steps
        tally["state_writes"] = tally["state_reads"]
    for name, values in _per_route(routes, chip).items():
        layers[name] += totals(routes.layer, values, len(network.layers))
        cores[name] += totals(routes.source, values, mapping.slots)
    raster = timed_raster(mapping)
    of_sources = list(loads(mapping, raster))
    for load in of_sources:
        cores["spikes"][load.cores] += load.work[SPIKES, :, -1]
        cores["synops"][load.cores] += (synops := load.work[SYNOPS, :, -1])
        cores["graded_synops"][load.cores] += synops * activity.is_graded(network, load.source)
    timing = time_steps(mapping, raster, of_sources)
    return Counts(
        samples=activity.samples,
        steps=activity.steps,
        depth=network.depth,
        layers=Tally(**layers),
        cores=Tally(**cores),
        by_sample=_by_sample(mapping, of_sources, len(timing.timed_samples)),
        utilisation=dict(zip(RESOURCES, mapping.usage / capacity(chip)[:, None], strict=True)),
        **vars(timing),
    )


def _of_layer(network: Network, activity: Activity, index: int) -> dict[str, int]:
    layer = network.layers[index]
    received = [(p.source, p.synops(activity.events_of(p.source))) for p in layer.projections]
    return {
        "neurons": layer.size,
        "spikes": activity.events[index].sum(),
        "synops": sum(ops for _, ops in received),
        "graded_synops": sum(ops for source, ops in received if activity.is_graded(network, source)),
        "state_reads": int(layer.states.sum()) * activity.samples * activity.steps,
    }


def _by_sample(mapping: WiredMapping, of_sources: list[Load], samples: int) -> Tally:
    network, activity, chip = mapping.wired_for
    states = sum(int(layer.states.sum()) for layer in network.layers) * activity.steps
    same = {"neurons": network.neurons, "updates": network.neurons * activity.steps}
    same |= {"state_reads": states, "state_writes": states}
    tally = {field.name: np.full(samples, same.get(field.name, 0), np.int64) for field in fields(Tally)}
    for load in of_sources:
        work, kinds = load.work.sum(axis=1), chip.mesh.hops(*load.links.T.reshape(2, 2, -1))
        by_step = {"synops": work[SYNOPS], "spikes": load.spikes, "messages": work[MESSAGES]}
        by_step["graded_synops"] = work[SYNOPS] * activity.is_graded(network, load.source)
        by_step |= {
            name: load.crossings[kind > 0].sum(axis=0) for name, kind in zip(HOPS, kinds, strict=True)
        }
        for name, counts in by_step.items():
            tally[name] += counts[: samples * activity.steps].reshape(samples, activity.steps).sum(axis=1)
    return Tally(**tally)


def _per_route(routes: Routes, chip: Chip) -> dict[str, np.ndarray]:
    kinds = chip.mesh.hops(*map(chip.mesh.locate, (routes.source, routes.target)))
    hops = {name: routes.messages * crossed for name, crossed in zip(HOPS, kinds, strict=True)}
    return {"messages": routes.messages, **hops}
