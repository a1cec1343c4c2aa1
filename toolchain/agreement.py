"""How well a network's layers agree with the model that it was made from, or with a file made from it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from toolchain.errors import CheckFailed
from toolchain.network import Network

PROBE_SAMPLES = 4
PROBE_STEPS = 32


@dataclass(frozen=True)
class LayerAgreement:
    name: str
    outputs: int  # compared: samples x neurons x steps
    events: int  # of those, the ones that are not zero
    mismatches: int  # with the source as the chip holds it, which must agree exactly
    unrounded_events: int  # of the model before it was rounded for the chip
    unrounded_error: float  # relative, of each neuron's output summed over a sample


@dataclass(frozen=True)
class Agreement:
    network: Network
    layers: tuple[LayerAgreement, ...]
    notes: tuple[str, ...] = ()

    @property
    def mismatches(self) -> int:
        return sum(layer.mismatches for layer in self.layers)

    def check(self) -> None:
        for layer in self.layers:
            if layer.mismatches:
                raise CheckFailed(
                    f"layer {layer.name} differs from its source in {layer.mismatches:,} of "
                    f"{layer.outputs:,} outputs, so nothing was written. One cause is a current or voltage "
                    "beyond the chip's 24 bits"
                )


def compare(
    network: Network,
    traces: Sequence[np.ndarray],
    exact: Sequence[np.ndarray],
    unrounded: Sequence[np.ndarray],
    notes: Sequence[str] = (),
) -> Agreement:
    """Each argument holds every layer's output, in the network's integer units."""
    layers = []
    for index, (name, ours) in enumerate(zip(network.names, traces, strict=True)):
        theirs = unrounded[index].reshape(ours.shape).astype(np.float64)
        sums = ours.sum(axis=-1, dtype=np.float64), theirs.sum(axis=-1)
        error = float(np.abs(sums[0] - sums[1]).sum() / (max(np.abs(each).sum() for each in sums) or 1))
        mismatches = int((ours != exact[index].reshape(ours.shape)).sum())
        events, their_events = int(np.count_nonzero(ours)), int(np.count_nonzero(theirs))
        layers.append(LayerAgreement(name, ours.size, events, mismatches, their_events, error))
    if silent := [layer.name for layer in layers if not layer.events]:
        notes = [*notes, f"This input left {', '.join(silent)} silent, and so untested: try --data."]
    return Agreement(network, tuple(layers), tuple(notes))


def probe(network: Network, steps: int | None = None) -> np.ndarray:
    """Seeded samples from sparse to dense, as (samples, *shape, steps): spikes, or values in [0, 1]."""
    rng = np.random.default_rng(0)
    shape = (*network.input_shape, steps or min(network.interface.steps or PROBE_STEPS, PROBE_STEPS))
    samples = np.stack([rng.random(shape) < density for density in np.linspace(0.1, 0.9, PROBE_SAMPLES)])
    is_graded = network.interface.encoding.kind in ("direct", "delta")
    return (samples * rng.random(samples.shape) if is_graded else samples).astype(np.float32)
