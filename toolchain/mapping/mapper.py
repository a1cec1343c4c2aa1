"""From a network to a mapping: partition and then place, or read the user's own.

- Partition: each layer's neurons are ordered so that neighbours share inputs and weights, and fill one core
  after another. The last layer goes first, because a neuron's output axons depend on where its targets are.
  What a core needs is found from the kernel, so a conv is never expanded into single synapses.
- Mix, where the network needs several chips or more than `max_cores`: late layers run out of axons with most
  of a core's neurons free, and early ones the other way round, so early layers fill the gaps.
- Balance, for `time` and `energy`: a core is also full when it has a set amount of work in a step.
- Place: annealing lowers the energy of all hops together, and not the load on the busiest link.

These are heuristics, and prove no optimum. They plan for the activity that `forecast` gives.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from operator import itemgetter
from pathlib import Path
from typing import get_args

import numpy as np

from toolchain.activity import Activity
from toolchain.energy.agnostic import PICO
from toolchain.energy.chip import chip_estimate, dynamic_pj
from toolchain.hardware import Chip, Mapping
from toolchain.hardware.capacity import DoesNotFit, binding_limit
from toolchain.mapping.forecast import assumed_activity, mean_events, neuron_s, send_s, smoothed
from toolchain.mapping.partition import Partition, partition, reserve_for
from toolchain.mapping.placement import place
from toolchain.network import Network
from toolchain.options import Objective
from toolchain.profiler import count
from toolchain.profiler.timing import step_s
from toolchain.profiler.wiring import WiredMapping, wire
from toolchain.support.array_files import load_arrays
from toolchain.support.errors import InputError, within

SMALL = 500  # cores, up to which it is cheap to try a second partition
TRIAL_STEPS = 512  # on which each candidate mapping is timed


def map_network(
    network: Network,
    chip: Chip,
    activity: Activity | None = None,
    *,
    objective: Objective = "cores",
    max_cores: int | None = None,
    rate: float | None = None,
) -> Mapping:
    """A legal mapping on the fewest cores, with the shortest step or the least energy, or by plain fill.

    `time` and `energy` may use `max_cores`, by default all those of the chips that the network needs anyway.
    The energy is a sample's total at `rate` samples a second, by default as many as the mapping can run.
    """
    fewest = cut_into_cores(network, chip, objective=objective, max_cores=max_cores)
    if objective == "sequential":
        return fewest
    activity = activity or assumed_activity(network)
    if objective == "cores":
        return _placed(wire(network, activity, fewest, chip))
    if objective == "time":
        return min(_trials(network, chip, activity, fewest, max_cores), key=itemgetter(0))[1]

    def total_j(mapping: Mapping) -> float:
        counts = count(network, activity, mapping, chip)
        dynamic_j = PICO * sum(pj.sum() for pj in dynamic_pj(counts, chip).values())
        return chip_estimate(dynamic_j, counts, chip, rate).total_j

    return min(_candidates(network, chip, activity, fewest, max_cores), key=total_j)


def cut_into_cores(
    network: Network, chip: Chip, *, objective: Objective = "cores", max_cores: int | None = None
) -> Partition:
    """The unplaced cores from which `map_network` starts. It needs no activity, and refuses the same."""
    if objective not in get_args(Objective):
        raise InputError(f"no objective {objective!r}: choose from {', '.join(get_args(Objective))}")
    fewest = _apart(network, chip, objective == "sequential")
    # Mixing layers lengthens the routes, so it is kept for where cores are scarce.
    is_scarce = fewest.chips > 1 or (max_cores is not None and fewest.cores > max_cores)
    if is_scarce and objective != "sequential":
        fewest = _mixed(network, chip)
    if max_cores is not None and fewest.cores > max_cores:
        raise DoesNotFit(
            f"the network needs {fewest.cores:,} cores of {chip.name}; the budget is {max_cores:,}, "
            f"and {binding_limit(fewest.fullness, chip)}"
        )
    return fewest


def load_mapping(path: Path | str, network: Network, chip: Chip, activity: Activity | None = None) -> Mapping:
    """Read arrays `layer0`, `layer1`, ... of core numbers, and check them against the chip's limits."""
    if not Path(path).is_file():
        raise InputError(f"no mapping file {path}")
    arrays, names = load_arrays(Path(path)), [f"layer{index}" for index in range(len(network.layers))]
    if set(arrays) != set(names):
        raise InputError(
            f"{path} holds {', '.join(arrays) or 'no array'}, and the network needs {', '.join(names)}: "
            "one for each layer that has neurons"
        )
    with within(path):
        mapping = Mapping.checked([arrays[name] for name in names], network, chip)
        return wire(network, activity or assumed_activity(network), mapping, chip)


@lru_cache(maxsize=1)  # a run checks the fit before it simulates, and maps afterwards
def _apart(network: Network, chip: Chip, plain: bool) -> Partition:
    """Each layer begins on the core on which the next one ends."""
    fewest = partition(network, chip, plain=plain)
    if not plain and 1 < fewest.cores <= SMALL:
        # The tiled ordering rests on an estimate, which plain fill can beat when cores or layers are tiny.
        with suppress(DoesNotFit):
            fewest = partition(network, chip, plain=True, max_cores=fewest.cores - 1)
    return fewest


@lru_cache(maxsize=1)
def _mixed(network: Network, chip: Chip) -> Partition:
    """With light layers in the gaps that heavy ones leave, if that saves a core."""
    apart = _apart(network, chip, False)
    with suppress(DoesNotFit):
        return partition(network, chip, reserve=reserve_for(network, apart), max_cores=apart.cores - 1)
    return apart


def _placed(mapping: WiredMapping) -> WiredMapping:
    (_, activity, chip), routes = mapping.wired_for, mapping.routes
    # Axons that were silent count too, since other input may wake them.
    planned = replace(routes, messages=routes.messages + mean_events(activity) * routes.axons)
    return mapping.moved(place(planned, mapping.cores, mapping.slots, chip))


def _candidates(
    network: Network, chip: Chip, activity: Activity, fewest: Partition, max_cores: int | None
) -> Iterator[Mapping]:
    """All that the other objectives try, and the fastest on the fewest chips where the budget is more."""
    budgets = [max_cores, None] if max_cores and max_cores > fewest.slots else [max_cores]
    for budget in budgets:
        yield from (mapping for _, mapping in _trials(network, chip, activity, fewest, budget))
    with suppress(DoesNotFit):
        yield cut_into_cores(network, chip, objective="sequential", max_cores=max_cores)


def _trials(
    network: Network, chip: Chip, activity: Activity, fewest: Partition, max_cores: int | None
) -> Iterator[tuple[float, Mapping]]:
    """Each with its step time. More cores share the work but add messages: double them while that helps."""
    plan = smoothed(activity)
    planned_s = neuron_s(network, chip, plan)
    costs = [(s, send_s(chip, plan, e.ravel())) for s, e in zip(planned_s, plan.events, strict=True)]

    def timed(unplaced: Mapping) -> list[tuple[float, Mapping]]:
        """Placed and not: fewer hops can still crowd one link."""
        wired = wire(network, activity, unplaced, chip)
        return [(step_s(trial, TRIAL_STEPS), trial) for trial in (_placed(wired), wired)]

    apart, budget = _apart(network, chip, False), min(max_cores or fewest.slots, network.neurons)
    unplaced, cores, best_s, misses = fewest, 0, np.inf, 0
    while True:
        yield from (trials := timed(unplaced))
        trial_s = min(seconds for seconds, _ in trials)
        best_s, misses = (trial_s, 0) if trial_s < best_s else (best_s, misses + 1)
        if misses == 2 or cores == budget:
            return
        cores = min(2 * (cores or fewest.cores), budget)
        unplaced = _balanced(network, chip, costs, apart if apart.cores <= cores else fewest, cores)


def _balanced(
    network: Network, chip: Chip, costs: list[tuple[np.ndarray, np.ndarray]], fewest: Partition, budget: int
) -> Partition:
    """The partition within the budget whose busiest core has least to do, to within 3%, by bisection."""
    best, whole_s = fewest, float(sum(np.sum(costs[index]) for index in fewest.on_chip))
    low, high = whole_s / budget, 2 * whole_s
    while high > 1.03 * low:
        core_s = min(np.sqrt(low * high), 1.3 * low)  # the answer is seldom far above a perfect balance
        shares = [(update / core_s, send / core_s) for update, send in costs]
        try:
            best = partition(network, chip, shares=shares, reserve=fewest.reserve, max_cores=budget)
            high = core_s
        except DoesNotFit:
            low = core_s
    return best
