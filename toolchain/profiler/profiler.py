"""From activity and a mapping to counts."""

from dataclasses import fields

import numpy as np

from toolchain.activity import Activity
from toolchain.hardware import Chip
from toolchain.mapping import Mapping
from toolchain.mapping.capacity import RESOURCES, capacity
from toolchain.mapping.synapses import Synapses, synapses_of
from toolchain.mapping.timing import time_step, update_s
from toolchain.mapping.wiring import Routes, totals, wire
from toolchain.network import Network
from toolchain.profiler.counts import Counts, Tally


def count(network: Network, activity: Activity, mapping: Mapping, chip: Chip) -> Counts:
    """Exact for any mapping. One that breaks the chip's limits is refused."""
    mapping = Mapping.checked(mapping.layers, network, chip)
    synapses = synapses_of(network, chip)
    usage, routes = wire(network, activity, mapping, chip, synapses)
    layers, cores = (
        {field.name: np.zeros(size, np.int64) for field in fields(Tally)}
        for size in (len(network.layers), mapping.slots)
    )
    synops = []
    for index, homes in enumerate(mapping.layers):
        per_neuron = _per_neuron(network, activity, index, synapses[index])
        synops.append(per_neuron["synops"])
        for name, values in per_neuron.items():
            layers[name][index] = values.sum()
            cores[name] += totals(homes, values, mapping.slots)
    for name, values in _per_route(routes, chip).items():
        layers[name] += totals(routes.layer, values, len(network.layers))
        cores[name] += totals(routes.source, values, mapping.slots)
    return Counts(
        samples=activity.samples,
        steps=activity.steps,
        depth=network.depth,
        layers=Tally(**layers),
        cores=Tally(**cores),
        utilisation=dict(zip(RESOURCES, usage / capacity(chip)[:, None], strict=True)),
        **vars(time_step(chip, activity, mapping, routes, update_s(chip, activity, synops))),
    )


def _per_neuron(
    network: Network, activity: Activity, index: int, synapses: list[Synapses]
) -> dict[str, np.ndarray]:
    layer, steps = network.layers[index], activity.samples * activity.steps
    received = [(s.source, s.received(activity.events_of(s.source))) for s in synapses]
    none, states = np.zeros(layer.size, np.int64), layer.states.astype(np.int64) * steps
    return {
        "neurons": none + 1,
        "updates": none + steps,
        "spikes": activity.events[index],
        "synops": sum((ops for _, ops in received), none),
        "graded_synops": sum((ops for source, ops in received if activity.is_graded(network, source)), none),
        "state_reads": states,
        "state_writes": states,
    }


def _per_route(routes: Routes, chip: Chip) -> dict[str, np.ndarray]:
    east_west, north_south, between = chip.mesh.hops(*map(chip.mesh.locate, (routes.source, routes.target)))
    return {
        "messages": routes.messages,
        "hops_east_west": routes.messages * east_west,
        "hops_north_south": routes.messages * north_south,
        "hops_between_chips": routes.messages * between,
    }
