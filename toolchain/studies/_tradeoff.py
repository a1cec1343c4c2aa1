"""What the conversion studies share: an SNN's operations and energy, and the paper's Fig. 12."""

from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure

from toolchain import engine
from toolchain.data import Samples, encode
from toolchain.energy import price
from toolchain.hardware import load_chip
from toolchain.mapping import map_network
from toolchain.network import Network
from toolchain.profiler import count
from toolchain.studies import Finding

Method = tuple[str, int]  # a name, and T

ENERGY_NOTE = (
    "Counted energy is the paper's: 0.9 pJ an accumulate (AC) and 4.6 pJ a MAC. A graded input costs a MAC "
    "at every step. Profiled energy prices counted events on loihi2, and the CNN beside it runs on a "
    "classical architecture (CA); both use the defaults of bench run."
)


@dataclass(frozen=True, eq=False)
class Measured:
    outputs: np.ndarray
    costs: dict[str, float]  # of a mean sample, by column heading


def measure(network: Network, samples: Samples, steps: int | None = None) -> Measured:
    simulation, chip = engine.simulate(network, encode(samples, network, steps=steps)), load_chip("loihi2")
    activity = simulation.activity
    energy = price(
        network, activity, count(network, activity, map_network(network, chip, activity), chip), chip
    )
    figures = energy.ac_against_mac | energy.energy_j
    operations = {"SNN ACs": "snn_accumulates", "SNN MACs": "snn_macs", "CNN MACs": "cnn_macs"}
    joules = {"SNN counted": "snn_j", "CNN counted": "cnn_j", "SNN profiled": "profiled", "CNN CA": "cnn_ca"}
    costs: dict[str, float] = {heading: round(figures[key]) for heading, key in operations.items()}
    return Measured(
        simulation.outputs, costs | {f"{name} µJ": 1e6 * figures[key] for name, key in joules.items()}
    )


def energy_finding(method: Method, costs: dict[str, float], paper_saving: float, remark: str = "") -> Finding:
    saving = costs["CNN counted µJ"] / costs["SNN counted µJ"]
    return Finding(
        f"By the paper's count, the SNN ({method[0]}, T = {method[1]}) uses less energy than the CNN.",
        f"the CNN uses {paper_saving} times as much, at T = 50",
        f"the CNN uses {saving:.2f} times as much{remark}",
        "agrees" if saving > 1 else "differs",
    )


def plot(
    scores: dict[Method, float], cnn_score: float, label: str, costs: dict[Method, dict[str, float]]
) -> Figure:
    """Score, counted energy and profiled energy against T. The first method's CNN stands for all."""
    figure, of_first = Figure(figsize=(11, 4), layout="constrained"), next(iter(costs.values()))
    counted, profiled = (
        {m: cost[f"SNN {kind} µJ"] for m, cost in costs.items()} for kind in ("counted", "profiled")
    )
    shown = (
        (scores, cnn_score, label, "linear"),
        (counted, of_first["CNN counted µJ"], "energy by the paper's count (µJ)", "log"),
        (profiled, of_first["CNN CA µJ"], "hardware-aware energy (µJ)", "log"),
    )
    for axes, (values, of_cnn, title, scale) in zip(figure.subplots(1, 3), shown, strict=True):
        for name in dict.fromkeys(name for name, _ in costs):
            steps = [steps for other, steps in costs if other == name]
            axes.plot(steps, [values[name, each] for each in steps], "o-", label=name)
        axes.axhline(of_cnn, color="black", linestyle="--", label="CNN")
        axes.set(xlabel="T", xscale="log", ylabel=title, yscale=scale)
        axes.grid(alpha=0.3)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right upper", frameon=False)
    return figure
