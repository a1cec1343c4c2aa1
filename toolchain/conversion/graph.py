"""A CNN in floating point, in the form of a spiking network: stages of neurons, each fed by links.

Batch norm is folded in, and pooling belongs to the link that follows it. Every value is a batch of grids:
(samples, channels, height, width).
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from toolchain.network import INPUT, Projection, Shape, as_grid
from toolchain.network.projection import Pair
from toolchain.network.shapes import Grid


@dataclass(frozen=True, eq=False)
class Link:
    """A `Projection` with real weights, whose `pool` averages."""

    source: int
    weight: Tensor
    stride: Pair = (1, 1)
    padding: Pair = (0, 0)
    dilation: Pair = (1, 1)
    groups: int = 1
    pool: Pair = (1, 1)

    @classmethod
    def identity(cls, source: int, channels: int) -> "Link":
        return cls(source, torch.ones(channels, 1, 1, 1), groups=channels)

    @property
    def is_diagonal(self) -> bool:
        """Whether, after pooling, it only multiplies each channel by a number."""
        is_local = self.weight.shape[1:] == (1, 1, 1) and (self.stride, self.padding) == ((1, 1), (0, 0))
        return is_local and self.groups == len(self.weight)

    @property
    def area(self) -> int:
        return math.prod(self.pool)

    def pooled(self, values: Tensor) -> Tensor:
        return values if self.area == 1 else functional.avg_pool2d(values, self.pool)

    def __call__(self, values: Tensor) -> Tensor:
        values, geometry = self.pooled(values), (self.stride, self.padding, self.dilation, self.groups)
        if self.weight.ndim == 2:
            return functional.linear(values.flatten(1), self.weight)[..., None, None]
        return functional.conv2d(values, self.weight, None, *geometry)

    def scaled_outputs(self, factors: Tensor) -> "Link":
        return replace(self, weight=self.weight * factors.reshape(-1, *[1] * (self.weight.ndim - 1)))

    def scaled_inputs(self, factors: Tensor) -> "Link":
        """With each of the source's channels multiplied by its factor."""
        factors = factors.reshape(self.groups, 1, -1, 1)
        grouped = self.weight.reshape(self.groups, len(self.weight) // self.groups, factors.shape[2], -1)
        return replace(self, weight=(grouped * factors).reshape(self.weight.shape))

    def projection(self, source_shape: Shape, exponent: int = 0) -> Projection:
        """For whole weights, which count once for each neuron that is pooled."""
        geometry = self.stride, self.padding, self.dilation, self.groups, self.pool
        return Projection(self.source, source_shape, self.weight.numpy(), *geometry, exponent)


@dataclass(frozen=True, eq=False)
class Stage:
    """The sum of its links and its bias, through a ReLU unless it is the last."""

    links: tuple[Link, ...]
    bias: Tensor  # (channels, 1, 1), or the whole grid where it differs from place to place
    grid: Grid
    name: str = ""

    @property
    def shape(self) -> Shape:
        return self.grid[:1] if all(link.weight.ndim == 2 for link in self.links) else self.grid

    def __call__(self, values: Mapping[int, Tensor]) -> Tensor:
        """The sum before the ReLU, from the values of its sources."""
        return sum((link(values[link.source]) for link in self.links), self.bias)

    def whole_bias(self) -> np.ndarray:
        """Rounded, in a shape that a `Layer` takes."""
        bias = self.bias.round()
        return (bias.flatten() if bias.shape[1:] == (1, 1) else bias.expand(self.grid)).numpy()

    def reading(self, units: Mapping[int, Tensor]) -> "Stage":
        """For sources that send their values in these units, one for each channel."""
        links = (
            link.scaled_inputs(units[link.source]) if link.source in units else link for link in self.links
        )
        return replace(self, links=tuple(links))

    def scaled(self, factors: Tensor) -> "Stage":
        links = tuple(link.scaled_outputs(factors) for link in self.links)
        return replace(self, links=links, bias=self.bias * factors.reshape(-1, 1, 1))


@dataclass(frozen=True, eq=False)
class Graph:
    input_shape: Shape
    mean: Tensor  # (channels, 1, 1), as `std` is: the stages read (sample - mean) / std
    std: Tensor
    stages: tuple[Stage, ...]

    def shape_of(self, source: int) -> Shape:
        return self.input_shape if source == INPUT else self.stages[source].shape

    def normalised(self, samples: Tensor) -> Tensor:
        return (samples.reshape(-1, *as_grid(self.input_shape)) - self.mean) / self.std

    def values(self, samples: Tensor) -> dict[int, Tensor]:
        """The normalised input, and the output of every stage."""
        values = {INPUT: self.normalised(samples)}
        for index, stage in enumerate(self.stages):
            values[index] = stage(values) if stage is self.stages[-1] else stage(values).relu_()
        return values

    def __call__(self, samples: Tensor) -> Tensor:
        return self.values(samples)[len(self.stages) - 1].flatten(1)

    def with_input(self, gain: Tensor, offset: Tensor) -> "Graph":
        """The same stages reading x, where they read gain x + offset before. Both are (channels, 1, 1)."""
        offsets = offset.expand(1, *as_grid(self.input_shape))
        stages = []
        for stage in self.stages:
            bias = sum((link(offsets)[0] for link in stage.links if link.source == INPUT), stage.bias)
            links = tuple(link.scaled_inputs(gain) if link.source == INPUT else link for link in stage.links)
            stages.append(replace(stage, links=links, bias=narrowed(bias)))
        return replace(self, stages=tuple(stages))

    def sources_after(self, index: int) -> set[int]:
        """The sources that the stages after this one still read."""
        return {link.source for stage in self.stages[index + 1 :] for link in stage.links}


def narrowed(values: Tensor) -> Tensor:
    """One number for each channel of a grid, if that says it all."""
    corner = values[:, :1, :1]
    return corner if torch.allclose(values, corner, atol=1e-6) else values
