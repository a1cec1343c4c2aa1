"""Layers, and the network that they form."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from toolchain.network.interface import Head, Interface
from toolchain.network.neurons import Graded, Neuron
from toolchain.network.projection import INPUT, Projection
from toolchain.network.shapes import Grid, Shape, as_grid, checked_shape, integers, shape_text
from toolchain.network.table import layer_table
from toolchain.support.choosing import one_chosen
from toolchain.support.errors import InputError
from toolchain.support.limits import LIMITS, check_limit


@dataclass(frozen=True, eq=False, repr=False)
class Layer:
    """A group of neurons. One with no projection is an input layer: the host drives each neuron directly.

    `delay` holds back the output, by whole steps: one number, one per channel, or one per neuron.
    """

    shape: Shape
    neuron: Neuron
    projections: tuple[Projection, ...] = ()
    delay: Any = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", checked_shape(self.shape))
        object.__setattr__(self, "projections", tuple(self.projections))
        delay = integers("delay", self.delay, 0, LIMITS["steps of delay"])
        object.__setattr__(self, "delay", delay.reshape(()) if delay.size == 1 else delay)
        for name, values in {**self.neuron.parameters, "delay": self.delay}.items():
            if values.shape not in ((), self.shape[:1], self.shape):
                raise InputError(
                    f"{name.replace('_', ' ')} of shape {shape_text(values.shape)} does not fit "
                    f"a layer of shape {shape_text(self.shape)}"
                )
        for projection in self.projections:
            if projection.output_grid != self.grid:
                raise InputError(
                    f"its weights give an output of shape {shape_text(projection.output_shape)}, "
                    f"not {shape_text(self.shape)}"
                )

    def __repr__(self) -> str:
        return f"<Layer: {self.kind}, {shape_text(self.shape)} of {self.neuron!r}>"

    @property
    def weights(self) -> int:
        return sum(projection.weight.size for projection in self.projections)

    @property
    def nonzero_weights(self) -> int:
        return sum(projection.nonzero_weights for projection in self.projections)

    @property
    def synapses(self) -> int:
        """Counts a shared weight once for each neuron that it feeds, at the padding too."""
        return sum(round(self.size * p.fan_in) for p in self.projections)

    @property
    def grid(self) -> Grid:
        return as_grid(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def kind(self) -> str:
        if not self.projections:
            return "input"
        return "dense" if self.projections[0].is_dense else "conv"

    def spread(self, values: Any) -> np.ndarray:
        """A parameter's value for every neuron, as a view of the layer's shape."""
        values = np.asarray(values)
        return np.broadcast_to(
            values.reshape(values.shape + (1,) * (len(self.shape) - values.ndim)), self.shape
        )

    @cached_property
    def states(self) -> np.ndarray:
        """How many state variables each neuron keeps from one step to the next."""
        return np.add.reduce([*map(self.spread, self.neuron.states.values())], dtype=np.int8)


@dataclass(frozen=True, eq=False, repr=False)
class Network:
    """Layers in the order of a step. The last gives the output, unless the readout names others."""

    input_shape: Shape
    layers: tuple[Layer, ...]
    interface: Interface = field(default_factory=Interface)

    def __post_init__(self) -> None:
        object.__setattr__(self, "input_shape", checked_shape(self.input_shape))
        object.__setattr__(self, "layers", tuple(self.layers))
        if not self.layers:
            raise InputError("the network has no layer with neurons")
        check_limit("the network", len(self.layers), "layers")
        check_limit("the network", max(self.neurons, math.prod(self.input_shape)), "neurons")
        check_limit("the network", self.weights, "weights")
        for index in range(len(self.layers)):
            if fault := self._wiring_fault(index):
                raise InputError(f"layer {index} ({self.layers[index].kind}): {fault}")
        if self.layers[0].projections and not self.readers(INPUT):
            raise InputError("no layer reads the network's input")
        if fault := self._interface_fault():
            raise InputError(fault)

    def __repr__(self) -> str:
        return (
            f"<Network from {shape_text(self.input_shape)} to {self.outputs:,}: {len(self.layers):,} "
            f"layer{'s' * (len(self.layers) > 1)}, {self.neurons:,} neurons, {self.weights:,} weights>"
        )

    def _repr_html_(self) -> str:
        return layer_table(self)

    def _wiring_fault(self, index: int) -> str | None:
        layer = self.layers[index]
        if not layer.projections:
            if index > 0 or layer.shape != self.input_shape:
                return "only the first layer can do without synapses, and it has the input's shape"
        elif not layer.neuron.ports:
            return f"a {layer.neuron.name} input neuron takes no synapses"
        elif all(p.source == index for p in layer.projections):
            return "nothing but itself feeds it"
        for projection in layer.projections:
            source = projection.source
            if not INPUT <= source < len(self.layers):
                return f"it reads layer {source}, which does not exist"
            if projection.port not in range(len(layer.neuron.ports)):
                return f"a {layer.neuron.name} neuron has no input port {projection.port}"
            if source == INPUT and not self.layers[0].projections:
                return "it reads the host's input, which goes to the input layer alone"
            if source != INPUT and self.layers[source].neuron.is_readout:
                return f"it reads layer {source}, a readout that sends no events"
            if as_grid(projection.source_shape) != as_grid(self.shape_of(source)):
                given, wanted = shape_text(self.shape_of(source)), shape_text(projection.source_shape)
                return f"it expects an input of shape {wanted}, and gets {given}"
        return None

    def _interface_fault(self) -> str | None:
        interface = self.interface
        encoding, readout, channels = interface.encoding, interface.readout, self.input_shape[0]
        if interface.steps is not None and not 1 <= interface.steps <= LIMITS["steps"]:
            return f"the model records {interface.steps:,} steps; the range is 1 to {LIMITS['steps']:,}"
        for head in readout.heads:
            if not 0 <= head.layer < len(self.layers):
                return f"an output reads layer {head.layer}, and there are {len(self.layers)}"
            layer = self.layers[head.layer]
            if not {len(head.scale), len(head.offset)} <= {1, layer.shape[0], layer.size}:
                return f"an output's scales or offsets do not fit layer {head.layer}"
        if readout.order and not 0 <= min(readout.order) <= max(readout.order) < self.output_neurons:
            return f"the order of the outputs names one that is not among the {self.output_neurons:,}"
        picked = len(readout.order) or self.output_neurons
        if readout.groups is not None and (readout.groups < 1 or picked % readout.groups):
            return f"{picked:,} output neurons cannot be averaged in {readout.groups} equal groups"
        numbers = [encoding.scale, encoding.offset, encoding.step or 0, *(encoding.clip or ())]
        numbers += [*encoding.mean, *encoding.std, *readout.scale, *readout.offset]
        numbers += [number for head in readout.heads for number in (*head.scale, *head.offset)]
        if not np.isfinite(numbers).all() or 0 in encoding.std or readout.first_step < 0:
            return "the model's encoding or readout holds NaN, infinity, a zero std or a negative step"
        fitting = 1, channels, math.prod(self.input_shape), 0
        for name, values, sizes in (
            *(("input constants", operation.constant, fitting) for operation in encoding.operations),
            ("input means", encoding.mean, (1, channels)),
            ("input stds", encoding.std, (1, channels)),
            ("output scales", readout.scale, (1, self.outputs)),
            ("output offsets", readout.offset, (1, self.outputs)),
            ("output names", interface.output_names, (0, self.outputs)),
            ("CNN densities", interface.cnn.input_density if interface.cnn else (), (0, len(self.layers))),
            ("CNN MAC counts", interface.cnn.macs if interface.cnn else (), (0, len(self.layers))),
        ):
            if len(values) not in sizes:
                return f"the model records {len(values)} {name}, and needs {sizes[1]}"
        return None

    def shape_of(self, source: int) -> Shape:
        return self.input_shape if source == INPUT else self.layers[source].shape

    def name_of(self, source: int) -> str:
        return "input" if source == INPUT else self.names[source]

    def source_named(self, layer: str | int) -> int:
        """From a user's name or number for it."""
        if not isinstance(layer, str):
            return one_chosen(layer, len(self.layers), "layer")
        sources = {self.name_of(source): source for source in range(INPUT, len(self.layers))}
        if layer not in sources:
            raise InputError(f"there is no layer {layer!r}: choose from {', '.join(sources)}")
        return sources[layer]

    def with_neurons(self, layer: str | int, **changes: Any) -> "Network":
        """A copy in which one layer's neurons have other fields, such as `threshold`."""
        if (index := self.source_named(layer)) == INPUT:
            raise InputError("the input has no neurons: choose a layer")
        layers = [*self.layers]
        layers[index] = replace(layers[index], neuron=replace(layers[index].neuron, **changes))
        return replace(self, layers=tuple(layers))

    def feedback(self, index: int) -> tuple[Projection, ...]:
        """The projections into a layer that close a loop, and so carry the last step's events."""
        return tuple(p for p in self.layers[index].projections if p.source >= index)

    def feedforward(self, index: int) -> tuple[Projection, ...]:
        return tuple(p for p in self.layers[index].projections if p not in self.feedback(index))

    def readers(self, source: int) -> list[Projection]:
        return [p for layer in self.layers for p in layer.projections if p.source == source]

    @cached_property
    def blocks(self) -> tuple[range, ...]:
        """The layers in runs that no loop leaves. Those of one run must take each step together."""
        blocks, first, last = [], 0, 0
        for index in range(len(self.layers)):
            last = max([last, index, *(p.source for p in self.feedback(index))])
            if last == index:
                blocks.append(range(first, index + 1))
                first = index + 1
        return tuple(blocks)

    @property
    def heads(self) -> tuple[Head, ...]:
        return self.interface.readout.heads or (Head(len(self.layers) - 1),)

    @property
    def output_indices(self) -> tuple[int, ...]:
        """The layers that the readout reads, in its order."""
        return tuple(head.layer for head in self.heads)

    @property
    def output_neurons(self) -> int:
        return sum(self.layers[index].size for index in self.output_indices)

    @property
    def output_index(self) -> int:
        """The deepest layer that the readout reads."""
        return max(self.output_indices)

    @property
    def output_layer(self) -> Layer:
        return self.layers[self.output_index]

    @property
    def neurons(self) -> int:
        return sum(layer.size for layer in self.layers)

    @property
    def weights(self) -> int:
        return sum(layer.weights for layer in self.layers)

    @property
    def synapses(self) -> int:
        return sum(layer.synapses for layer in self.layers)

    @property
    def nonzero_weights(self) -> int:
        return sum(layer.nonzero_weights for layer in self.layers)

    @property
    def delay_steps(self) -> int:
        """The most that axonal delays can hold an event back."""
        return sum(int(layer.delay.max()) for layer in self.layers)

    @property
    def is_graded(self) -> bool:
        """Whether it has only `Graded` neurons, and so is a CNN in integers."""
        return all(isinstance(layer.neuron, Graded) for layer in self.layers)

    @property
    def has_flat_output(self) -> bool:
        """Whether one layer gives the answer, and is no map."""
        return len(self.output_indices) == 1 and self.output_layer.size == self.output_layer.shape[0]

    @property
    def outputs(self) -> int:
        """How many numbers the readout gives for a sample."""
        return self.interface.readout.groups or len(self.interface.readout.order) or self.output_neurons

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(f"{layer.kind}{index}" for index, layer in enumerate(self.layers))

    @cached_property
    def lags(self) -> tuple[int, ...]:
        """The step of Lava's clock at which each window opens: one per projection on the longest path."""
        lags = {INPUT: 0}
        for index in range(len(self.layers)):
            lags[index] = max((lags[p.source] + 1 for p in self.feedforward(index)), default=0)
        return tuple(lags.values())[1:]

    @cached_property
    def pace(self) -> int:
        """The ticks of Lava's clock in one step. A loop is gone round in a step, at a tick per projection."""
        lags = self.lags
        return max([1, *(lags[p.source] + 1 - lag for i, lag in enumerate(lags) for p in self.feedback(i))])

    def warm_up(self, index: int) -> int:
        """The steps that a layer has run on its bias alone when its window opens."""
        return 0 if self.layers[index].neuron.is_resettable else self.lags[index]

    @property
    def depth(self) -> int:
        """The steps that the pipeline adds to a sample's latency."""
        return max(self.lags)

    def fan_out(self, source: int) -> np.ndarray:
        """The synaptic ops that one event of each neuron of `source` causes, over all its targets."""
        shape = self.shape_of(source)
        fan_outs = [p.fan_out.reshape(shape) for p in self.readers(source)] or [np.zeros(shape, np.int64)]
        return sum(fan_outs[1:], fan_outs[0].copy("K"))


def layers_by_phrase(applying: Iterable[tuple[int, str]]) -> dict[str, str]:
    """From each source and a phrase that applies to it: each phrase once, with its `layers_text`."""
    found: dict[str, list[int]] = {}
    for source, phrase in applying:
        found.setdefault(phrase, []).append(source)
    return {phrase: layers_text(sources) for phrase, sources in found.items()}


def layers_text(sources: list[int], named: int = 4) -> str:
    """For a message, as in "the input and layers 0, 1, 2, 3 and 5 more"."""
    layers = [source for source in sources if source != INPUT]
    listed = ", ".join(map(str, layers[:named]))
    if len(layers) > named:
        listed += f" and {len(layers) - named:,} more"
    parts = ["the input"] * (INPUT in sources) + [f"layer{'s' * (len(layers) > 1)} {listed}"] * bool(layers)
    return " and ".join(parts)
