"""A network in torch, twice: as the SNN that it is, and as the CNN of the same topology."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from toolchain.baseline.neurons import State, neurons_of
from toolchain.network import INPUT, Layer, Network, Projection, as_grid


class _Synapses(nn.Module):
    def __init__(self, projection: Projection, gain: float) -> None:
        super().__init__()
        self.projection = projection
        self.weight = nn.Parameter(torch.tensor(projection.weight).float() * gain, requires_grad=False)

    def forward(self, outputs: dict[int, Tensor]) -> Tensor:
        p = self.projection
        x = outputs[p.source].reshape(-1, *as_grid(p.source_shape))
        if p.pool != (1, 1):
            x = functional.avg_pool2d(x, p.pool, divisor_override=1)
        if p.is_dense:
            return functional.linear(x.flatten(1), self.weight)
        return functional.conv2d(x, self.weight, None, p.stride, p.padding, p.dilation, p.groups)


def _drive(layer: Layer, synapses: Any, outputs: dict[int, Tensor]) -> Tensor:
    first, *others = [part(outputs).reshape(-1, *layer.shape) for part in synapses] or [outputs[INPUT]]
    return sum(others, first)


class Cnn(nn.Module):
    """ReLUs in place of the neurons, and no recurrence. It does the work, but its answers mean nothing."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.layers = network.layers
        self.synapses = nn.ModuleList(
            nn.ModuleList(_Synapses(p, _unit_gain(p)) for p in layer.projections if p.source != index)
            for index, layer in enumerate(network.layers)
        )

    def forward(self, frames: Tensor) -> Tensor:
        outputs, last = {INPUT: frames}, len(self.layers) - 1
        for index, (layer, synapses) in enumerate(zip(self.layers, self.synapses, strict=True)):
            drive = _drive(layer, synapses, outputs)
            outputs[index] = drive.relu_() if layer.projections and index < last else drive
        return outputs[last]


def _unit_gain(projection: Projection) -> float:
    """Keeps activations near their size from layer to layer, since a GPU's power depends on its numbers."""
    row_norm = float(np.linalg.norm(projection.weight)) / math.sqrt(len(projection.weight))
    return math.sqrt(2) / (row_norm * math.prod(projection.pool)) if row_norm else 1.0


@dataclass
class _Memory:
    """What a layer keeps from step to step."""

    state: State
    past: Tensor  # its latest outputs, newest first: (longest delay + 1, samples, *shape)


class _SpikingLayer(nn.Module):
    def __init__(self, layer: Layer) -> None:
        super().__init__()
        self.layer, self.neurons, self.longest_delay = layer, neurons_of(layer), int(layer.delay.max())
        self.synapses = nn.ModuleList(_Synapses(p, 2.0**p.exponent) for p in layer.projections)
        self.delay = nn.Parameter(
            torch.tensor(layer.spread(layer.delay).astype(np.int64)), requires_grad=False
        )

    def at_rest(self, like: Tensor) -> _Memory:
        past = like.new_zeros(self.longest_delay + 1, len(like), *self.layer.shape)
        return _Memory(self.neurons.at_rest(past[0]), past)

    def forward(self, outputs: dict[int, Tensor], memory: _Memory) -> Tensor:
        output, memory.state = self.neurons(_drive(self.layer, self.synapses, outputs), memory.state)
        if not self.longest_delay:
            memory.past = output[None]
            return output
        memory.past = torch.cat([output[None], memory.past[:-1]])
        return memory.past.gather(0, self.delay.expand(1, *output.shape))[0]


class Snn(nn.Module):
    """Dense tensors, a step at a time, as snnTorch and SpikingJelly run a network."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.layers: Any = nn.ModuleList(map(_SpikingLayer, network.layers))

    def steps(self, inputs: Tensor, steps: int) -> Iterator[list[Tensor]]:
        """Every layer's output at each step, for inputs as (steps or 1, samples, *shape)."""
        memories = [layer.at_rest(inputs[0]) for layer in self.layers]
        for step in range(steps):
            outputs = {INPUT: inputs[step % len(inputs)]}
            for index, (layer, memory) in enumerate(zip(self.layers, memories, strict=True)):
                outputs[index] = memory.past[0]  # what a recurrent projection reads
                outputs[index] = layer(outputs, memory)
            yield list(outputs.values())[1:]

    def forward(self, inputs: Tensor, steps: int) -> Tensor:
        """The last layer's output, summed over the window."""
        return torch.stack([outputs[-1] for outputs in self.steps(inputs, steps)]).sum(dim=0)
