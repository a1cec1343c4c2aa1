"""The CNN beside the integer simulation of its spiking network: their scores, and each layer's error."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from toolchain import engine
from toolchain.activity import Progress, Simulation
from toolchain.agreement import error_over_spread
from toolchain.conversion.converter import Conversion
from toolchain.conversion.sources import cnn_outputs
from toolchain.conversion.survey import walk
from toolchain.data import Samples, encode, open_data
from toolchain.data.metrics import predicted_classes, score_samples
from toolchain.floating.folding import identity
from toolchain.network import Layer, Network, Projection, SigmaDelta
from toolchain.network.interface import MAYBE_SEEN
from toolchain.training.inputs import read

ERROR_SAMPLES = 16


@dataclass(frozen=True)
class LayerError:
    layer: str
    module: str  # the CNN's name for it; none for a layer that only the spiking network has
    neurons: int
    events_per_neuron: float  # in a sample
    error: float | None  # the root mean square of the difference, over that of the CNN's activation


@dataclass(frozen=True, eq=False)
class Evaluation:
    network: Network  # with the CNN's scores recorded
    samples: Samples
    cnn_outputs: np.ndarray
    simulation: Simulation
    layers: tuple[LayerError, ...]
    swapped_outputs: np.ndarray | None = None  # of the CNN once its max pooling was swapped

    @property
    def cnn(self) -> dict[str, float]:
        return score_samples(self.network.interface, self.cnn_outputs, self.samples)

    @property
    def snn(self) -> dict[str, float]:
        return score_samples(self.network.interface, self.simulation.outputs, self.samples)

    @property
    def swapped(self) -> dict[str, float] | None:
        """The scores of the CNN with average pooling for its max pooling, before it was converted."""
        if self.swapped_outputs is None:
            return None
        return score_samples(self.network.interface, self.swapped_outputs, self.samples)

    @property
    def scores(self) -> dict[str, dict[str, float]]:
        """Those of each step from the CNN to the SNN, by a name to show."""
        swapped = {} if self.swapped is None else {"CNN, max pooling swapped": self.swapped}
        return {"CNN": self.cnn, **swapped, f"SNN, integer, T = {self.network.interface.steps}": self.snn}

    @property
    def output_error(self) -> float:
        return error_over_spread(self.simulation.outputs, self.cnn_outputs)

    @property
    def commonest_share(self) -> float | None:
        """The share of the CNN's commonest class, which is the agreement that a constant answer reaches."""
        is_map = self.samples.labels is None and not self.network.has_flat_output
        if is_map or self.network.interface.task == "regression":
            return None
        return float(np.bincount(predicted_classes(self.cnn_outputs)).max() / len(self.samples))

    @property
    def agreement(self) -> float | None:
        """The share of the samples for which both name the same class. None if the CNN names only one."""
        return self._agreement_of(self.simulation.outputs)

    @property
    def swapped_agreement(self) -> float | None:
        return self._agreement_of(self.swapped_outputs)

    def _agreement_of(self, outputs: np.ndarray | None) -> float | None:
        if outputs is None or self.commonest_share in (None, 1):
            return None
        return float(np.mean(predicted_classes(self.cnn_outputs) == predicted_classes(outputs)))

    @property
    def warnings(self) -> tuple[str, ...]:
        overflows, chance = self.simulation.activity.total_overflows, 1 / max(self.network.outputs, 2)
        causes = (
            "check its weights, the order of the classes, and --mean and --std (images arrive in [0, 1])."
        )
        is_constant, is_guessing = self.commonest_share == 1, self.cnn.get("accuracy", 1) < chance + 0.1
        warnings = {
            f"{overflows:,} neuron updates overflowed: calibrate on more samples.": overflows > 0,
            "The CNN names one class for every sample, so agreement with it is not measured.": is_constant,
            f"The CNN itself does little better than chance: {causes}": is_guessing,
        }
        return tuple(warning for warning, applies in warnings.items() if applies)


def evaluate(
    conversion: Conversion, data: Any, *, name: str = MAYBE_SEEN, progress: Progress | None = None
) -> Evaluation:
    """Run both on `data`. The network records `name` as what the CNN's scores were measured on."""
    network, interface = conversion.network, conversion.network.interface
    samples = open_data(data, network)
    simulation = engine.simulate(network, encode(samples, network), progress=progress)
    outputs = cnn_outputs(conversion.cnn, samples)
    assert interface.cnn
    scores = tuple(score_samples(interface, outputs, samples).items())
    measured_on = f"{len(samples):,} {name}"
    cnn = replace(interface.cnn, metrics=scores, measured_on=measured_on, samples_digest=samples.digest)
    errors = _errors(conversion, samples.take(samples.spread(ERROR_SAMPLES)))
    layers = []
    for index, events in enumerate(simulation.activity.events):
        module, error = errors.get(index, ("", None))
        layers.append(
            LayerError(network.names[index], module, events.size, events.mean() / len(samples), error)
        )
    recorded = replace(network, interface=replace(interface, cnn=cnn))
    swapped = None if conversion.swapped is None else cnn_outputs(conversion.swapped, samples)
    return Evaluation(recorded, samples, outputs, simulation, tuple(layers), swapped)


def _errors(conversion: Conversion, samples: Samples) -> dict[int, tuple[str, float | None]]:
    """By layer: the CNN's name for it, and its error, unless retraining has moved it away on purpose."""
    network, graph, units = conversion.network, conversion.graph, conversion.units
    names = dict(zip(units or range(len(graph.layers)), (layer.name for layer in graph.layers), strict=True))
    if not units or conversion.swapped is not None:
        return {number: (name, None) for number, name in names.items()}
    meters = tuple(
        _meter(network, number)
        for number in units
        if network.layers[number].neuron.codes_changes and not network.layers[number].neuron.is_readout
    )
    stepper = engine.Stepper(Network(network.input_shape, network.layers + meters))
    read_at = {meter.projections[0].source: place for place, meter in enumerate(meters, len(network.layers))}
    inputs, readout, squares = encode(samples, network), network.interface.readout, np.zeros((len(units), 2))
    offsets = {head.layer: head.offset for head in readout.heads} or {network.output_index: readout.offset}
    for sample in range(len(samples)):
        traces, _ = stepper.run(inputs.read(sample, sample + 1), inputs.steps, False, every_layer=True)
        values = graph.normalised(read(samples, np.array([sample])).numpy())
        for (index, layer, sums, _), (number, unit) in zip(walk(graph, values), units.items(), strict=True):
            trace, wanted = traces[read_at.get(number, number)], layer.activation(sums).ravel()
            is_state = number in read_at or (number in offsets and readout.kind != "mean")
            outputs = trace[..., -1] if is_state else trace[..., readout.first_step :].mean(axis=-1)
            given = (outputs.reshape(len(unit), -1) * unit[:, None]).ravel() + offsets.get(number, 0)
            squares[index] += np.square(given - wanted).sum(), np.square(wanted).sum()
        del traces, trace
    return {
        number: (names[number], float(np.sqrt(error / (size or 1))))
        for number, (error, size) in zip(units, squares, strict=True)
    }


def _meter(network: Network, index: int) -> Layer:
    """Adds up a sigma-delta layer's events, before its window too: its activation as others see it."""
    layer = network.layers[index]
    return Layer(layer.grid, SigmaDelta(role="output"), (Projection(**vars(identity(index, layer.shape))),))
