"""Folding a CNN's linear operations into links, so that only its ReLUs become neurons.

A value on its way to a ReLU is a `Stage` that is not yet in the graph. Each operation gives a new one.
"""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from toolchain.conversion.graph import Link, Stage, narrowed
from toolchain.network import INPUT
from toolchain.network.projection import Pair
from toolchain.network.shapes import Grid


def output_of(source: int, grid: Grid) -> Stage:
    return Stage((Link.identity(source, grid[0]),), torch.zeros(grid[0], 1, 1), grid)


def shifted(value: Stage, offsets: Tensor) -> Stage:
    return replace(value, bias=narrowed(value.bias + offsets))


def added(first: Stage, second: Stage) -> Stage:
    return replace(shifted(first, second.bias), links=first.links + second.links)


def padded(link: Link, before: Pair, after: Pair) -> Link:
    """With more zero padding, which may be uneven: taps of zero then make up the difference."""
    padding = link.padding[0] + max(before[0], after[0]), link.padding[1] + max(before[1], after[1])
    if before == after:
        return replace(link, padding=padding)
    taps = [max(sides) - side for sides in zip(before[::-1], after[::-1], strict=True) for side in sides]
    return replace(link, weight=functional.pad(_spread(link, (1, 1)), taps), padding=padding, dilation=(1, 1))


def _spread(link: Link, window: Pair) -> Tensor:
    """The undilated kernel that gives the sum of a window of the link's outputs."""
    weight = link.weight.flatten(0, 1)[:, None]
    for taps, stride in (torch.ones(1, 1, 1, 1), link.dilation), (torch.ones(1, 1, *window), (1, 1)):
        weight = functional.conv_transpose2d(weight, taps, stride=stride, dilation=link.stride)
    return weight.reshape(*link.weight.shape[:2], *weight.shape[2:])


class Builder:
    """The stages so far, and the operations that may have to add one."""

    def __init__(self) -> None:
        self.stages: list[Stage] = []

    def relu(self, value: Stage) -> Stage:
        if _is_never_negative(value) and all(link.is_diagonal for link in value.links):
            return value
        self.stages.append(value)
        return output_of(len(self.stages) - 1, value.grid)

    def weighted(self, value: Stage, weights: Link, name: str) -> Stage:
        """Apply a conv or a dense layer."""
        if all(link.weight.ndim == 2 for link in (weights, *value.links)):
            links = [replace(link, weight=weights.weight @ link.weight) for link in value.links]
        else:
            value = self._diagonal(value)
            links = [
                replace(weights.scaled_inputs(link.weight), source=link.source, pool=link.pool)
                for link in value.links
            ]
        return _through(value, weights, links, name)

    def pooled(self, value: Stage, window: Pair, stride: Pair, padding: Pair, name: str) -> Stage:
        """Apply average pooling, in which padding counts as zeros."""
        channels, area = value.grid[0], window[0] * window[1]
        pooling = Link(INPUT, torch.ones(channels, 1, *window) / area, stride, padding, groups=channels)
        if value.grid[1:] == window == (1, 1):
            return value
        if padding != (0, 0):
            return self.weighted(value, pooling, name)
        links = []
        for link in value.links:
            if link.is_diagonal and stride == window:
                links.append(replace(link, pool=_product(link.pool, window)))
            else:
                weight, step = _spread(link, window) / area, _product(link.stride, stride)
                links.append(replace(link, weight=weight, stride=step, dilation=(1, 1)))
        return _through(value, pooling, links, value.name or name)

    def _diagonal(self, value: Stage) -> Stage:
        """Two kernels in a row need neurons between them. With no ReLU there, x = relu(x) - relu(-x)."""
        if all(link.is_diagonal for link in value.links):
            return value
        if _is_never_negative(value):
            return self.relu(value)
        minus = -torch.ones(value.grid[0])
        negative = replace(value.scaled(minus), name=f"{value.name} (negative)")
        return added(self.relu(value), self.relu(negative).scaled(minus))


def _through(value: Stage, operation: Link, links: list[Link], name: str) -> Stage:
    bias = operation(value.bias.expand(1, *value.grid))[0]
    channels, height, width = bias.shape
    return Stage(tuple(links), narrowed(bias), (channels, height, width), name)


def _is_never_negative(value: Stage) -> bool:
    return bool(value.bias.min() >= 0) and all(
        link.source != INPUT and link.weight.min() >= 0 for link in value.links
    )


def _product(first: Pair, second: Pair) -> Pair:
    return first[0] * second[0], first[1] * second[1]
