"""The float graph: a `Network` before rounding. Its values are (samples, channels, height, width)."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from toolchain.floating.dynamics import Dynamics, State
from toolchain.network import INPUT, Shape, as_grid
from toolchain.network.geometry import Axis, Connection
from toolchain.network.readout import FUNCTIONS
from toolchain.network.shapes import Grid

Arrays = dict[int, np.ndarray]
"""An array for each of several layers, by the layer's index or `INPUT`."""


@dataclass(frozen=True, eq=False)
class FloatProjection(Connection):
    @property
    def is_diagonal(self) -> bool:
        """Whether, after pooling, it only multiplies each channel by a number."""
        return self.is_pointwise and self.weight.shape[1] == 1 and self.groups == len(self.weight)

    @property
    def is_pointwise(self) -> bool:
        return not self.is_dense and all(map(is_idle, self.axes))

    @property
    def largest(self) -> np.ndarray:
        """The size of each output channel's largest weight."""
        return np.pad(np.abs(self.weight).reshape(len(self.weight), -1).max(axis=1), self.unfed)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        real = values.astype(np.result_type(values, self.weight), copy=False)
        return self.apply(real).reshape(-1, *self.output_grid)

    def padded_to_same_size(self) -> "FloatProjection":
        """As torch pads for "same": an odd zero goes at the end."""
        rows, columns = (axis.extent(1) - 1 for axis in self.axes)
        return replace(self, padding=(rows // 2, columns // 2), extra_padding=(rows % 2, columns % 2))

    def scaled_outputs(self, factors: Any) -> "FloatProjection":
        """With each of the target's channels multiplied by its factor, or all by one."""
        factors = np.reshape(factors, (-1, *[1] * (self.weight.ndim - 1)))
        return replace(
            self, weight=self.weight * (factors[self.fed_channels] if len(factors) > 1 else factors)
        )

    def scaled_inputs(self, factors: np.ndarray) -> "FloatProjection":
        """With each of the source's channels multiplied by its factor."""
        factors = factors[self.read_channels].reshape(self.groups, 1, -1, 1)
        grouped = self.weight.reshape(self.groups, len(self.weight) // self.groups, factors.shape[2], -1)
        return replace(self, weight=(grouped * factors).reshape(self.weight.shape))


def is_idle(axis: Axis) -> bool:
    """Whether each output reads the input at its own place, and no other."""
    return (axis.taps, axis.stride, axis.spacing, axis.margins) == (1, 1, 1, (0, 0))


def relu(sums: np.ndarray) -> np.ndarray:
    return np.maximum(sums, 0)


@dataclass(frozen=True, eq=False)
class FloatLayer:
    """The sum of its projections and its bias, through a CNN's `activation` or a neuron's `dynamics`."""

    shape: Shape
    projections: tuple[FloatProjection, ...]
    bias: np.ndarray  # (channels, 1, 1), or the whole grid where it differs within a channel
    name: str = ""
    activation: Callable[[np.ndarray], np.ndarray] = np.asarray
    dynamics: Dynamics | None = None
    delay: Any = 0  # the steps by which its output is held back, for all neurons or over the grid
    # The model's own convs and linear layers that it computes, each as a number of its own and its MACs.
    operations: frozenset[tuple[int, int]] = frozenset()

    @property
    def grid(self) -> Grid:
        return as_grid(self.shape)

    @property
    def is_signed(self) -> bool:
        return self.activation is not relu

    def __call__(self, values: Mapping[int, np.ndarray]) -> np.ndarray:
        """The sum, from the outputs of its sources."""
        return sum((projection(values[projection.source]) for projection in self.projections), self.bias)

    def reading(self, units: Arrays) -> "FloatLayer":
        """For sources that send their values in these units, one for each channel."""
        scaled = (p.scaled_inputs(units[p.source]) if p.source in units else p for p in self.projections)
        return replace(self, projections=tuple(scaled))

    def scaled(self, factors: Any) -> "FloatLayer":
        projections = tuple(projection.scaled_outputs(factors) for projection in self.projections)
        return replace(self, projections=projections, bias=self.bias * np.reshape(factors, (-1, 1, 1)))

    def shifted(self, offsets: Any) -> "FloatLayer":
        return replace(self, bias=narrowed(self.bias + offsets))


@dataclass(frozen=True, eq=False)
class Graph:
    """Layers in the order in which they are computed, each reading earlier ones or the input."""

    input_shape: Shape
    layers: tuple[FloatLayer, ...]
    mean: Any = 0.0  # (channels, 1, 1), as `std` is: the layers read (sample - mean) / std
    std: Any = 1.0
    output_count: int = 1  # the last so many layers are the outputs, and no layer reads them
    sigmoids: tuple[bool, ...] = (False,)  # for each output, whether the host applies a sigmoid
    order: np.ndarray | None = None  # indices into the joined outputs, where the model rearranges them
    curve_error: float = 0.0  # what piecewise linear activations change in the outputs, over their spread

    @property
    def outputs(self) -> range:
        return range(len(self.layers) - self.output_count, len(self.layers))

    @property
    def output_size(self) -> int:
        joined = sum(math.prod(self.layers[index].grid) for index in self.outputs)
        return joined if self.order is None else len(self.order)

    @property
    def macs(self) -> list[int]:
        """The model's own, by the first layer that computes them. Layers that lowering adds have none."""
        counted: set[tuple[int, int]] = set()
        by_layer = []
        for layer in self.layers:
            by_layer.append(sum(macs for _, macs in layer.operations - counted))
            counted |= layer.operations
        return by_layer

    def normalised(self, samples: np.ndarray) -> np.ndarray:
        return (samples.reshape(-1, *as_grid(self.input_shape)) - self.mean) / self.std

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        """The outputs as the model gives them, flattened and joined."""
        values = {INPUT: self.normalised(samples)}
        for index, layer in enumerate(self.layers):
            values[index] = layer.activation(layer(values))
            values = {
                kept: values[kept] for kept in values.keys() & {*self.sources_after(index), *self.outputs}
            }
        heads = (
            FUNCTIONS["sigmoid" if has_sigmoid else None](values[index])
            for index, has_sigmoid in zip(self.outputs, self.sigmoids, strict=True)
        )
        joined = np.concatenate([head.reshape(len(samples), -1) for head in heads], axis=1)
        return joined if self.order is None else joined[:, self.order]

    def trace(self, inputs: np.ndarray, ranges: Arrays | None = None) -> list[np.ndarray]:
        """As `engine.trace`, for layers with dynamics. `ranges` is the most that their states hold."""
        states = [State(layer.dynamics, ranges and ranges[index]) for index, layer in enumerate(self.layers)]
        traces = [np.zeros((len(inputs), *layer.grid, inputs.shape[-1] + 1)) for layer in self.layers]
        for step in range(inputs.shape[-1]):
            sent = {index: trace[..., step] for index, trace in enumerate(traces)}  # what loops carry
            sent[INPUT] = self.normalised(inputs[..., step])
            for index, (layer, trace) in enumerate(zip(self.layers, traces, strict=True)):
                trace[..., step + 1] = states[index].step(layer(sent))
                sent[index] = _held_back(trace, layer.delay, np.array([step]))[..., 0]
        steps = np.arange(inputs.shape[-1])
        return [
            _held_back(trace, layer.delay, steps).reshape(len(inputs), *layer.shape, -1)
            for layer, trace in zip(self.layers, traces, strict=True)
        ]

    def with_input(self, gain: np.ndarray, offset: np.ndarray) -> "Graph":
        """The same layers reading x, where they read gain x + offset before. Both are (channels, 1, 1)."""
        offsets = np.broadcast_to(offset, (1, *as_grid(self.input_shape)))
        layers = (
            layer.shifted(sum(p(offsets)[0] for p in layer.projections if p.source == INPUT))
            for layer in self.layers
        )
        return replace(self, layers=tuple(layer.reading({INPUT: gain}) for layer in layers))

    def sources_after(self, index: int) -> set[int]:
        """The sources that the layers after this one still read."""
        return {projection.source for layer in self.layers[index + 1 :] for projection in layer.projections}


def _held_back(trace: np.ndarray, delay: Any, steps: np.ndarray) -> np.ndarray:
    """What arrives at those steps, from a trace that starts with one step of silence."""
    earlier = np.maximum(steps + 1 - np.expand_dims(delay, -1), 0).astype(int)
    return np.take_along_axis(trace, np.broadcast_to(earlier, (*trace.shape[:-1], len(steps))), axis=-1)


def narrowed(values: np.ndarray) -> np.ndarray:
    """One number for each channel of a grid, if that says it all."""
    corner = values[:, :1, :1]
    slack = 1e-5 * np.abs(values).max(axis=(1, 2), keepdims=True).clip(np.abs(values).max() / 10)
    return corner if (np.abs(values - corner) <= slack).all() else values
