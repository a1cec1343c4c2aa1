"""How well a network's layers agree with the model that it was made from, or with a file made from it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from toolchain import engine
from toolchain.activity import Inputs
from toolchain.network import Network
from toolchain.support.choosing import evenly_spaced
from toolchain.support.errors import CheckFailed
from toolchain.support.files import atomic

PROBE_SAMPLES = 4
PROBE_STEPS = 32
PROBE_OUTPUTS = 2**23  # of all layers in a sample: a large network gets fewer steps
MOST_UNROUNDED_ERROR = 0.02  # leaves room for float32, which moves a spike now and then
MOST_ROUNDED_ERROR = 0.2


@dataclass(frozen=True)
class LayerAgreement:
    name: str
    outputs: int  # compared: samples x neurons x steps
    events: int  # of those, the ones that are not zero
    mismatches: int  # with the source as the chip holds it, which must agree exactly
    unrounded_events: int  # of the model before it was rounded for the chip
    unrounded_error: float  # relative, of each neuron's output summed over a sample
    largest_difference: int  # among the mismatches, in the layer's integers
    largest_output: int  # of the source, to set that beside
    overflows: int  # the engine's updates that left the chip's 24 bits


@dataclass(frozen=True)
class LibraryAgreement:
    """With the outputs that a user saved. Each error is relative, of each output summed over a sample."""

    samples: int
    unrounded_error: float
    rounded_error: float

    def __str__(self) -> str:
        return (
            f"On {self.samples} samples, the expected outputs are missed by {self.unrounded_error:.2%} "
            f"in floating point and by {self.rounded_error:.2%} after rounding"
        )

    def check(self) -> None:
        if self.unrounded_error > MOST_UNROUNDED_ERROR:
            raise CheckFailed(
                f"{self}, so nothing was written. Check --framework, --dt and --reset, and whether the model "
                "has a setting that its exporter drops"
            )
        if self.rounded_error > MOST_ROUNDED_ERROR:
            raise CheckFailed(f"{self}, so nothing was written. The model needs more than the chip's 8 bits")


@dataclass(frozen=True)
class Agreement:
    network: Network
    layers: tuple[LayerAgreement, ...]
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()  # where the chip differs from the model's source
    expected: LibraryAgreement | None = None

    @property
    def mismatches(self) -> int:
        return sum(layer.mismatches for layer in self.layers)


class Disagreement(CheckFailed):
    """Some layer differs from its source. `agreement` has the figures of every layer."""

    def __init__(self, agreement: Agreement) -> None:
        self.agreement = agreement
        first = next(layer for layer in agreement.layers if layer.mismatches)
        cause = "No value there left the chip's 24 bits"
        if first.overflows:
            cause = f"Its values left the chip's 24 bits {first.overflows:,} times"
        super().__init__(
            f"layer {first.name} differs from its source in {first.mismatches:,} of {first.outputs:,} "
            f"outputs, by up to {first.largest_difference:,} where they reach {first.largest_output:,}, "
            f"so nothing was written. {cause}"
        )


def write_checked(
    path: Path | str, write: Callable[[Path], None], check: Callable[[Path], Agreement]
) -> Agreement:
    """Write a file, and keep it only if `check`, which reads it back, finds no mismatch."""
    with atomic(path) as scratch:
        write(scratch)
        agreement = check(scratch)
        if agreement.mismatches:
            raise Disagreement(agreement)
    return agreement


def compare(
    network: Network,
    inputs: np.ndarray,
    exact: Sequence[np.ndarray],
    unrounded: Sequence[np.ndarray],
    notes: Sequence[str] = (),
) -> Agreement:
    """Run the network. `exact` and `unrounded` hold every layer's output, in its integer units.

    `exact` may start earlier, with what a layer sent before its window opened.
    """
    stepper = engine.Stepper(network)
    traces, _ = stepper.run(inputs, inputs.shape[-1], stream=False, every_layer=True)
    overflows = stepper.close().overflows or ()
    layers = list(map(_layer_agreement, network.names, traces, exact, unrounded, overflows))
    if silent := [layer.name for layer in layers if not layer.events]:
        notes = [*notes, f"This input left {', '.join(silent)} silent, and so untested: try --data."]
    if beyond := [layer.name for layer in layers if layer.overflows]:
        notes = [*notes, f"This input took {', '.join(beyond)} beyond the chip's 24 bits."]
    return Agreement(network, tuple(layers), tuple(notes))


def _layer_agreement(
    name: str, ours: np.ndarray, exact: np.ndarray, unrounded: np.ndarray, overflows: int
) -> LayerAgreement:
    earlier, exact = np.split(exact.reshape(*ours.shape[:-1], -1), [-ours.shape[-1]], axis=-1)
    unrounded, sent = (
        unrounded.reshape(ours.shape),
        ours.sum(axis=-1, dtype=np.float64) + earlier.sum(axis=-1),
    )
    differs = ours != exact
    differences = np.nan_to_num(ours[differs].astype(np.float64) - exact[differs])
    return LayerAgreement(
        name,
        outputs=ours.size,
        events=int(np.count_nonzero(ours)),
        mismatches=differences.size,
        unrounded_events=int(np.count_nonzero(unrounded)),
        unrounded_error=relative_error(sent, unrounded.sum(axis=-1, dtype=np.float64)),
        largest_difference=int(np.abs(differences).max(initial=0)),
        largest_output=int(np.nan_to_num(np.abs(exact).max())),
        overflows=int(overflows),
    )


def relative_error(ours: np.ndarray, theirs: np.ndarray) -> float:
    return float(np.abs(ours - theirs).sum() / (max(np.abs(ours).sum(), np.abs(theirs).sum()) or 1))


def error_over_spread(ours: np.ndarray, theirs: np.ndarray) -> float:
    """The root mean square of the difference, over the standard deviation of theirs."""
    return float(np.sqrt(np.square(ours - theirs).mean()) / (theirs.std() or 1))


def probe_steps(network: Network) -> int:
    """Enough for events to pass the longest delays, within the model's own window."""
    steps = min(PROBE_STEPS + network.delay_steps, max(PROBE_OUTPUTS // network.neurons, 4))
    return min(network.interface.steps or steps, steps)


def probe(network: Network, steps: int | None = None) -> np.ndarray:
    """Seeded samples from sparse to dense, as (samples, *shape, steps): spikes, or values in [0, 1]."""
    rng = np.random.default_rng(0)
    shape = (*network.input_shape, steps or probe_steps(network))
    samples = np.stack([rng.random(shape) < density for density in np.linspace(0.1, 0.9, PROBE_SAMPLES)])
    is_graded = network.interface.encoding.is_graded
    return (samples * rng.random(samples.shape) if is_graded else samples).astype(np.float32)


def spread(inputs: Inputs, most: int) -> Iterator[tuple[int, np.ndarray]]:
    """Samples from the first to the last, each with its number and as (1, *shape, steps)."""
    for index in evenly_spaced(inputs.samples, most).tolist():
        values = inputs.read(index, index + 1)
        yield index, np.broadcast_to(values, (*values.shape[:-1], inputs.steps))
