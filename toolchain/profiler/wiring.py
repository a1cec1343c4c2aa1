"""What a mapping asks of each core, and which cores talk to which. Exact for any assignment of neurons."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from toolchain.activity import Activity
from toolchain.hardware import Chip, Mapping
from toolchain.hardware.assignment import HOST
from toolchain.hardware.capacity import OUTPUT_AXONS, RESOURCES, capacity, check_fit
from toolchain.network import Network
from toolchain.profiler.growth import Growth
from toolchain.profiler.reach import stored_projections
from toolchain.profiler.traffic import Traffic
from toolchain.raster import in_bit_order


@dataclass(frozen=True, eq=False)
class Routes:
    """An entry for each layer, core that holds some of it, and core that this part sends to."""

    layer: np.ndarray
    source: np.ndarray
    target: np.ndarray
    axons: np.ndarray  # the neurons that send along the route
    messages: np.ndarray


@dataclass(frozen=True, eq=False)
class WiredMapping(Mapping):
    """A mapping with what `wire` found. The mapper returns one, so that counting need not wire again."""

    wired_for: tuple[Network, Activity, Chip]
    usage: np.ndarray  # of `RESOURCES`, as (resource, core)
    routes: Routes

    def moved(self, places: np.ndarray) -> "WiredMapping":
        """With each core n renumbered as `places[n]`, on the same chips."""
        usage, routes = np.zeros_like(self.usage), self.routes
        usage[:, places] = self.usage[:, : len(places)]
        renumbered = np.append(places, HOST).astype(np.int32)  # as an index, `HOST` is the last
        layers = tuple(renumbered[cores] for cores in self.layers)
        for cores in layers:
            cores.flags.writeable = False  # or the routes could go stale
        routes = replace(routes, source=places[routes.source], target=places[routes.target])
        return replace(self, layers=layers, usage=usage, routes=routes)


def wire(network: Network, activity: Activity, mapping: Mapping, chip: Chip) -> WiredMapping:
    """Find what each core holds, and the routes between the cores. A core beyond its limits is refused."""
    if isinstance(mapping, WiredMapping) and mapping.wired_for == (network, activity, chip):
        return mapping
    mapping, stored = Mapping.checked(mapping.layers, network, chip), stored_projections(network, chip)
    growths = [[*map(Growth, projections)] for projections in stored]
    usage, limits = np.zeros((len(RESOURCES), mapping.slots), np.int64), capacity(chip)
    traffic = {index: Traffic(activity.events[index], cores) for index, cores in mapping.on_chip.items()}
    found = [np.zeros((5, 0), np.int64)]
    for core, parts in parts_by_core(mapping):
        reaches = [(g.stored.source, g.reach(held)) for index, held in parts.items() for g in growths[index]]
        usage[:OUTPUT_AXONS, core] = (
            sum(map(len, parts.values())),
            sum(reach.synapse_words for _, reach in reaches),
            sum(reach.input_axons for _, reach in reaches),
        )
        if (usage[:, core] > limits).any():
            check_fit(network, chip, list(parts), f"core {core}", usage[:, core])
        for layer in sorted({source for source, _ in reaches} & traffic.keys()):
            for source, reach in reaches:
                if source == layer:
                    traffic[layer].hear(reach.sources)
            senders, axons, messages = traffic[layer].next_receiver()
            ones = np.ones_like(senders)
            found.append(np.array([layer * ones, senders, core * ones, axons, messages[:, -1]]))
    routes = Routes(*np.concatenate(found, axis=1))
    usage[OUTPUT_AXONS] = totals(routes.source, routes.axons, mapping.slots)
    for core in np.flatnonzero(usage[OUTPUT_AXONS] > limits[OUTPUT_AXONS])[:1]:
        layers = np.unique(routes.layer[routes.source == core]).tolist()
        check_fit(network, chip, layers, f"core {core}", usage[:, core])
    return WiredMapping(mapping.layers, mapping.cores_per_chip, (network, activity, chip), usage, routes)


def totals(owners: np.ndarray, counts: np.ndarray, size: int = 0) -> np.ndarray:
    """The sum of the counts of each owner. It is exact below 2**53."""
    return np.bincount(owners.ravel(), counts.ravel(), size).astype(np.int64)


def parts_by_core(mapping: Mapping) -> list[tuple[int, dict[int, np.ndarray]]]:
    """Each core in use, with the neurons that it holds of each layer, by their rising `bit_of`."""
    parts: dict[int, dict[int, np.ndarray]] = defaultdict(dict)
    for index, cores in mapping.on_chip.items():
        used, homes = mapping.layer_cores[index], in_bit_order(cores)
        homes = homes.astype(np.min_scalar_type(used[-1]))  # narrow ones sort sooner
        order = np.argsort(homes, kind="stable")
        starts = homes.searchsorted(used.astype(homes.dtype), sorter=order)
        for core, neurons in zip(used.tolist(), np.split(order, starts[1:]), strict=True):
            parts[core][index] = neurons
    return sorted(parts.items())
