"""The chip estimate: counted events at a real chip's lumped costs."""

import numpy as np

from toolchain.hardware import Chip
from toolchain.profiler import Counts


def dynamic_pj(counts: Counts, chip: Chip) -> dict[str, np.ndarray]:
    """Picojoules per sample by component, with an entry for each layer."""
    tally, cost = counts.layers, chip.energy
    totals = {
        "synaptic ops": tally.synops * cost.synop.value,
        "neuron updates": tally.spikes * cost.active_update.value
        + (tally.updates - tally.spikes) * cost.idle_update.value,
        "messages": tally.messages * cost.message.value,
        "hops": tally.hops_east_west * cost.hop_east_west.value
        + tally.hops_north_south * cost.hop_north_south.value,
        "links between chips": tally.hops_between_chips * cost.hop_between_chips.value,
    }
    return {component: pj / counts.samples for component, pj in totals.items()}


def static_w(counts: Counts, chip: Chip) -> float:
    return counts.cores_used * chip.power.static_per_core.value / 1000
