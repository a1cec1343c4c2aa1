"""Every energy model, applied to one run."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from toolchain.activity import Activity
from toolchain.energy import agnostic, classical, dataflow
from toolchain.energy.agnostic import PICO
from toolchain.energy.assumptions import Assumptions
from toolchain.energy.chip import dynamic_pj, static_w
from toolchain.energy.verdict import Contest
from toolchain.energy.workload import LayerWork, repeated_input_synops, synaptic_sparsity, workload
from toolchain.hardware import Chip
from toolchain.network import INPUT, Network
from toolchain.profiler import Counts


@dataclass(frozen=True)
class Energy:
    """Plain numbers and words, all for one mean sample. docs/energy.md describes each field."""

    energy_j: dict[str, float]  # analytical, profiled, chip, cnn_ca, snn_ca
    snn_wins: bool  # profiled against cnn_ca
    verdict: list[str]  # the outcome, and then where it flips
    settings: dict[str, float]  # mer, steps, sparsity
    break_even: dict[str, float | None]  # the same keys
    per_mer_j: dict[str, float]  # what one more unit of MER adds to cnn_ca and to snn_ca
    layers: list[dict[str, Any]]  # name, fan_in, rate_in, rate_out, cnn_density, energy_j, components_j
    components_j: dict[str, dict[str, float]]  # of profiled, and of chip
    gap: list[dict[str, Any]]  # cause, energy_j, why: they sum to profiled less analytical
    chip: dict[str, Any]  # name, description, dynamic_j, static_j, static_w, uncertainty
    emac: dict[str, float]  # snn, cnn
    ac_against_mac: dict[str, float]  # snn_j, cnn_j, snn_accumulates, snn_macs, cnn_macs
    constant_input_once: dict[str, float] | None  # profiled_j, chip_j, emac, ac_against_mac_j
    assumptions: list[dict[str, str]]  # group, name, value, source

    def as_dict(self) -> dict[str, Any]:
        """The two keys that a result holds: `energy_j`, and everything else under `energy`."""
        details = asdict(self)
        return {"energy_j": details.pop("energy_j"), "energy": details}


def price(
    network: Network, activity: Activity, counts: Counts, chip: Chip, assumptions: Assumptions | None = None
) -> Energy:
    assumed, work = assumptions or Assumptions(), workload(network, activity)
    costs, mer, hops = assumed.costs, assumed.chosen_mer.value, assumed.chosen_hops(chip).value
    densities, _ = assumed.cnn_densities(network)

    def on_classical(mer: float) -> dict[str, np.ndarray]:
        return {
            "cnn_ca": classical.cnn_pj(work, costs, mer, densities),
            "snn_ca": classical.snn_pj(work, costs, mer, assumed.weight_reuse),
        }

    components = {
        "profiled": dataflow.profiled_pj(work, counts, costs, chip),
        "chip": dynamic_pj(counts, chip),
    }
    models = {
        "analytical": dataflow.analytical_pj(work, costs, hops),
        **{model: np.sum(list(parts.values()), axis=0) for model, parts in components.items()},
        **on_classical(mer),
    }
    energy_j = _joules(models)
    per_mer_j = _joules({model: pj - models[model] for model, pj in on_classical(mer + 1).items()})
    settings = {"mer": mer, "steps": activity.steps, "sparsity": synaptic_sparsity(work)}
    idle_j = dataflow.idle_pj(work, costs) * PICO
    contest = Contest(
        energy_j["profiled"], idle_j, energy_j["cnn_ca"], per_mer_j["cnn_ca"], work[0].cnn_passes, **settings
    )
    counted = agnostic.operations(work)
    return Energy(
        energy_j=energy_j,
        snn_wins=contest.snn_wins,
        verdict=[contest.headline(), *contest.flips(), *contest.dissent(energy_j["analytical"])],
        settings=settings,
        break_even=contest.break_even,
        per_mer_j=per_mer_j,
        layers=[
            {
                **{key: getattr(layer, key) for key in ("name", "fan_in", "rate_in", "rate_out")},
                "cnn_density": densities[index],
                "energy_j": _joules(models, index),
                "components_j": _joules(components["profiled"], index),
            }
            for index, layer in enumerate(work)
        ],
        components_j={model: _joules(parts) for model, parts in components.items()},
        gap=[
            {"cause": cause, "energy_j": pj * PICO, "why": dataflow.CAUSES[cause]}
            for cause, pj in dataflow.gap_pj(work, counts, costs, chip, hops).items()
        ],
        chip=_chip_estimate(energy_j["chip"], counts, chip),
        emac=agnostic.emac(counted, assumed.technology_profile),
        ac_against_mac=agnostic.ac_mac(counted, assumed.technology_profile),
        constant_input_once=_constant_input_once(work, activity, energy_j, chip, assumed),
        assumptions=assumed.listing(network, chip, work[0].cnn_passes),
    )


def ac_against_mac(
    network: Network, activity: Activity, assumptions: Assumptions | None = None
) -> dict[str, float]:
    """`Energy.ac_against_mac` alone, which needs no mapping."""
    counted = agnostic.operations(workload(network, activity))
    return agnostic.ac_mac(counted, (assumptions or Assumptions()).technology_profile)


def cnn_on_classical_j(network: Network, assumptions: Assumptions) -> float:
    """One pass of the CNN, which needs no data."""
    first, *rest = (np.zeros(network.shape_of(i), np.int64) for i in range(INPUT, len(network.layers)))
    work = workload(network, Activity(1, 1, first, tuple(rest), False, False, None))
    densities, _ = assumptions.cnn_densities(network)
    return (
        float(classical.cnn_pj(work, assumptions.costs, assumptions.chosen_mer.value, densities).sum()) * PICO
    )


def _joules(by_layer_pj: dict[str, np.ndarray], layer: int | slice = slice(None)) -> dict[str, float]:
    return {name: float(pj[layer].sum()) * PICO for name, pj in by_layer_pj.items()}


def _chip_estimate(dynamic_j: float, counts: Counts, chip: Chip) -> dict[str, Any]:
    return {
        "name": chip.name,
        "description": chip.description,
        "dynamic_j": dynamic_j,
        "static_w": static_w(counts, chip),
        "static_j": static_w(counts, chip) * counts.sample_s,
        "uncertainty": chip.power.uncertainty.value,
    }


def _constant_input_once(
    work: list[LayerWork], activity: Activity, energy_j: dict[str, float], chip: Chip, assumed: Assumptions
) -> dict[str, float] | None:
    """The SNN's figures if a held input were weighted once, and then kept as a bias."""
    saved, graded, costs = repeated_input_synops(work), activity.graded_input, assumed.costs
    if not (activity.held_input and saved):
        return None
    counted = agnostic.operations(work).without(saved, graded)
    synop_pj = costs.memory_access + costs.add + graded * costs.multiply
    return {
        "profiled_j": energy_j["profiled"] - saved * synop_pj * PICO,
        "chip_j": energy_j["chip"] - saved * chip.energy.synop.value * PICO,
        "emac": agnostic.emac(counted, assumed.technology_profile)["snn"],
        "ac_against_mac_j": agnostic.ac_mac(counted, assumed.technology_profile)["snn_j"],
    }
