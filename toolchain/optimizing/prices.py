"""What each weight and each neuron costs, without a mapping, for a search to weigh them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from toolchain.activity import Activity
from toolchain.energy.dataflow import idle_pj
from toolchain.energy.workload import workload
from toolchain.hardware import Chip
from toolchain.network import INPUT, Network, Projection, as_grid
from toolchain.optimizing.coding import input_sent_once
from toolchain.optimizing.weights import projections
from toolchain.pipeline.pricing import Pricing
from toolchain.twin.sums import weigh


@dataclass(frozen=True)
class Bill:
    """Picojoules a sample, as the mean of the `profiled` model and the chip's own.

    The chip's own includes its static energy, for the time that the work takes when spread over its cores.
    """

    network: Network  # as it would be run
    weights: list[np.ndarray]  # by projection, in the kernel's shape
    channels: list[float]  # by layer, for the updates of one channel
    synop: float  # for one of the input
    saved_by_sending_once: float = 1

    @property
    def total(self) -> float:
        updates = (pj * layer.shape[0] for pj, layer in zip(self.channels, self.network.layers, strict=True))
        return float(sum(updates) + sum(pj.sum() for pj in self.weights))


def bill_of(network: Network, activity: Activity, pricing: Pricing) -> Bill:
    """For the cheaper way to send the input."""
    plain = _bill(network, activity, pricing)
    if activity.held_input and (recoded := input_sent_once(network)):
        once = replace(activity, input_events=activity.input_events // activity.steps)
        if (bill := _bill(recoded, once, pricing)).total < plain.total:
            return replace(bill, saved_by_sending_once=plain.total / bill.total)
    return plain


def _bill(network: Network, activity: Activity, pricing: Pricing) -> Bill:
    costs, chip, core_mw = pricing.costs, pricing.chip, pricing.chip.power.static_per_core.value
    synop_pj = chip.energy.synop.value + core_mw * chip.time.synop.value
    update_pj = chip.energy.idle_update.value + core_mw * chip.time.idle_update.value

    def synop(source: int) -> float:
        return (costs.synop(activity.is_graded(network, source)) + synop_pj) / 2

    weights = [synop(p.source) * _synops(p, activity) for _, p in projections(network)]
    channels = [
        (idle_pj([work], costs) + work.updates * update_pj) / 2 / layer.shape[0]
        for work, layer in zip(workload(network, activity), network.layers, strict=True)
    ]
    return Bill(network, weights, channels, synop(INPUT))


def with_room(bill: Bill, chip: Chip, weight: float) -> Bill:
    """Also charges each part for its share of the cores, which come to `weight` times the energy in all."""
    core, layers = chip.core, bill.network.layers

    def stored(p: Projection) -> float:
        return 1 / chip.packing(p.is_dense) / core.synapse_words.value

    room = Bill(
        bill.network,
        [np.full(p.kernel.shape, stored(p)) for _, p in projections(bill.network)],
        [layer.size / layer.shape[0] / core.neurons.value for layer in layers],
        0,
    )
    price = weight * bill.total / room.total
    weights = [pj + price * share for pj, share in zip(bill.weights, room.weights, strict=True)]
    channels = [pj + price * share for pj, share in zip(bill.channels, room.channels, strict=True)]
    return replace(bill, weights=weights, channels=channels)


@torch.enable_grad()
def _synops(p: Projection, activity: Activity) -> np.ndarray:
    """Through each weight, in a mean sample. That is how the sum of the outputs depends on the weight."""
    events = torch.tensor(activity.events_of(p.source) / activity.samples, dtype=torch.float32)
    one_a_group: Any = torch.ones(p.groups, *p.weight.shape[1:], requires_grad=True)
    weigh(p, events.reshape(1, *as_grid(p.source_shape)), one_a_group).sum().backward()
    each = one_a_group.grad.numpy().repeat(len(p.weight) // p.groups, axis=0)
    return each.reshape(p.kernel.shape) * (p.kernel != 0)
