"""Whether an SNN does its CNN's job well enough for their energies to be compared."""

from collections.abc import Mapping

import numpy as np

from toolchain.activity import Activity
from toolchain.data.metrics import predicted_classes
from toolchain.network import INPUT, Network
from toolchain.support.units import SHARES

MOST_LOSS = 0.02  # of a share such as accuracy, or of R²


def lifeless(
    network: Network, activity: Activity, outputs: np.ndarray, labels: np.ndarray | None
) -> str | None:
    """Why this output cannot be an answer, if it cannot."""
    senders = [source for index in network.output_indices for source in _senders(network, index)]
    if senders and not any(activity.events_of(source).any() for source in senders):
        first = activity.silent_sources(network)[0]
        return f"the output is dead, since {'the ' * (first == INPUT)}{network.name_of(first)} sends no event"
    if len(outputs) > 1 and not np.ptp(outputs, axis=0).any():
        return f"the output is constant over all {len(outputs):,} samples"
    if labels is not None and labels.ndim == 1 and np.ptp(labels) and not np.ptp(predicted_classes(outputs)):
        return f"the output is constant: it names one class for all {len(outputs):,} samples"
    return None


def _senders(network: Network, index: int) -> list[int]:
    """Whose events make an output layer's answer. A readout sends none of its own."""
    layer = network.layers[index]
    return [projection.source for projection in layer.projections] if layer.neuron.is_readout else [index]


def shortfall(
    snn: Mapping[str, float], cnn: Mapping[str, float], on_other_samples: bool = False
) -> str | None:
    """The score in which the SNN lies furthest below its CNN, if that is too far."""
    lost = {name: cnn[name] - snn[name] for name in snn.keys() & cnn.keys() if name in SHARES or _is_r2(name)}
    if by_error := on_other_samples and "mse" in snn and bool(cnn.get("mse")):
        # R² moves with the spread of the labels. On the CNN's samples, this error would cost so much of it.
        unexplained = [1 - value for name, value in cnn.items() if _is_r2(name)]
        lost = {"r2": float(np.mean(unexplained or 0)) * (snn["mse"] / cnn["mse"] - 1)}
    name = max(sorted(lost), key=lost.__getitem__, default=None)
    if name is None or lost[name] <= MOST_LOSS + 1e-9:
        return None
    if name in SHARES:
        return f"its {name} of {snn[name]:.1%} is more than 2 points below the CNN's {cnn[name]:.1%}"
    if by_error:
        return f"its MSE of {snn['mse']:.3g} costs more than 0.02 of R² beside the CNN's {cnn['mse']:.3g}"
    output = name.removeprefix("r2_")
    return f"its R² of {snn[name]:.3f} for {output} is more than 0.02 below the CNN's {cnn[name]:.3f}"


def cnn_samples_text(are_the_same: bool | None, measured_on: str) -> str:
    """What must follow the CNN's score wherever it stands beside the SNN's."""
    if are_the_same:
        return " on the same samples"
    whose = "other samples" if are_the_same is False else "samples that may be others"
    return f" on {whose}" + f" ({measured_on})" * bool(measured_on)


def _is_r2(name: str) -> bool:
    return name.startswith("r2_")
