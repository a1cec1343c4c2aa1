"""From a network to a mapping: partition, then place."""

from contextlib import suppress
from dataclasses import replace
from typing import Literal, get_args

import numpy as np

from toolchain.activity import Activity
from toolchain.errors import InputError
from toolchain.hardware import Chip
from toolchain.mapping.assignment import Mapping
from toolchain.mapping.capacity import DoesNotFit
from toolchain.mapping.partition import Partitioner
from toolchain.mapping.placement import place
from toolchain.mapping.synapses import synapses_of
from toolchain.mapping.timing import send_s, time_step
from toolchain.mapping.wiring import Routes, wire
from toolchain.mapping.workload import assumed_activity, even_events, hedged, neuron_seconds
from toolchain.network import Network

Objective = Literal["cores", "time", "sequential"]


def map_network(
    network: Network,
    chip: Chip,
    activity: Activity | None = None,
    *,
    objective: str = "cores",
    max_cores: int | None = None,
) -> Mapping:
    """A legal mapping on the fewest cores, with the shortest step, or by plain sequential fill.

    `time` may use `max_cores`, by default all those of the chips that the network needs anyway.
    """
    if objective not in get_args(Objective):
        raise InputError(f"no objective {objective!r}: choose from {', '.join(get_args(Objective))}")
    activity = activity or assumed_activity(network)
    job = Partitioner(network, chip, synapses_of(network, chip))
    fewest = job.partition(plain=objective == "sequential")
    if max_cores is not None and fewest.cores > max_cores:
        raise DoesNotFit(
            f"the network needs {fewest.cores:,} cores of {chip.name}; the budget is {max_cores:,}"
        )
    if objective == "time":
        return _fastest(job, activity, fewest, min(max_cores or fewest.slots, network.neurons))
    return _placed(job, activity, fewest)[0] if objective == "cores" else fewest


def _placed(job: Partitioner, activity: Activity, mapping: Mapping) -> tuple[Mapping, Routes]:
    _, routes = wire(job.network, activity, mapping, job.chip, job.synapses)
    hedged_routes = replace(routes, messages=routes.messages + even_events(activity) * routes.axons)
    places = place(hedged_routes, mapping.cores, mapping.slots, job.chip).astype(np.int32)
    return (
        replace(mapping, layers=tuple(places[cores] for cores in mapping.layers)),
        replace(routes, source=places[routes.source], target=places[routes.target]),
    )


def _fastest(job: Partitioner, activity: Activity, fewest: Mapping, budget: int) -> Mapping:
    """More cores share the work but add messages, so try budgets from the largest down while that helps."""
    chip, plan = job.chip, hedged(activity)
    measured_s, planned_s = (neuron_seconds(chip, load, job.synapses) for load in (activity, plan))
    costs = [(s, send_s(chip, plan, e.ravel())) for s, e in zip(planned_s, plan.events, strict=True)]

    def timed(mapping: Mapping) -> tuple[float, float, Mapping]:
        mapping, routes = _placed(job, activity, mapping)
        timing = time_step(chip, activity, mapping, routes, measured_s)
        return timing.step_s, timing.core_step_s.max(), mapping

    best_s, _, best = timed(fewest)
    while budget >= fewest.cores:
        step_s, core_s, mapping = timed(_balanced(job, costs, fewest, budget))
        if step_s < best_s:
            best_s, best = step_s, mapping
        if core_s > 0.75 * best_s:  # fewer cores would each take longer than the best step so far
            break
        budget = mapping.cores * 2 // 3
    return best


def _balanced(
    job: Partitioner, costs: list[tuple[np.ndarray, np.ndarray]], fewest: Mapping, budget: int
) -> Mapping:
    """The partition within the budget whose busiest core has least to do, to within 3%, by bisection."""
    best, whole_s = fewest, sum(update.sum() + send.sum() for update, send in costs)
    low, high = whole_s / budget, whole_s
    while high > 1.03 * low:
        core_s, trial = np.sqrt(low * high), None
        with suppress(DoesNotFit):  # a neuron's targets may now be on more cores than it has output axons
            trial = job.partition(shares=[(update / core_s, send / core_s) for update, send in costs])
        if trial and trial.cores <= budget:
            best, high = trial, core_s
        else:
            low = core_s
    return best
