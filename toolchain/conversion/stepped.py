"""A graph with a stepped activation in place of each ReLU, to be fine-tuned for very few steps."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from toolchain.conversion.calibration import Spiking
from toolchain.conversion.graph import Graph, Stage
from toolchain.network import INPUT

START_QUANTILE = 0.95  # of a channel's positive activations: where its threshold starts


class _Step(torch.autograd.Function):
    """1 from a voltage of 1 on, with a triangle for a slope."""

    @staticmethod
    def forward(context: Any, voltage: Tensor) -> Tensor:
        context.save_for_backward(voltage)
        return voltage.floor().clamp_(0, 1)  # several times faster than a comparison

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return context.saved_tensors[0].sub(1).abs_().neg_().add_(1).clamp_(min=0).mul_(gradient)


def stepped(currents: Sequence[Tensor], spiking: Spiking) -> list[Tensor]:
    """The spikes of each step: what the engine's neuron does, in a form that has a gradient."""
    voltage: Any = spiking.initial
    count: Any = 0
    spikes = []
    for current in currents:
        voltage = voltage + current
        spike = _Step.apply(voltage)
        if spiking.signed:
            spike = spike - (1 - _Step.apply(voltage + 1)) * (count > 0)
            count = count + spike.detach()
        spikes.append(spike)
        voltage = voltage - spike.detach()
    return spikes


class SteppedGraph(nn.Module):
    """A graph whose activations are spikes, so that training meets their rounding and their timing.

    A batch norm before each activation stands for threshold and bias, and is folded away afterwards.
    """

    mean: Tensor
    std: Tensor
    weights: Any  # for each stage, a list of its links' weights
    norms: Any

    def __init__(self, graph: Graph, samples: Tensor, spiking: Spiking) -> None:
        super().__init__()
        self.spiking, self.synops_per_mac = spiking, torch.zeros(())
        self.weights, self.biases, self.norms = nn.ModuleList(), nn.ParameterList(), nn.ModuleList()
        values, thresholds, stages = graph.values(samples), dict[int, Tensor](), []
        for index, stage in enumerate(graph.stages):
            currents, stage = stage(values), stage.reading(thresholds)
            if index < len(graph.stages) - 1:
                spread, mean = torch.std_mean(currents, (0, 2, 3), correction=0)
                thresholds[index] = _start_threshold(values[index])
                self.norms.append(_norm(spread / thresholds[index], mean / thresholds[index]))
                # Batch norm makes a weight's size free, and Adam's steps suit that of a fresh layer.
                sizes = torch.cat([link.weight.flatten(1) for link in stage.links], dim=1).norm(dim=1)
                stage = stage.scaled(1 / sizes.clamp(min=sizes.median() / 10 + 1e-12))
            self.weights.append(nn.ParameterList(link.weight.clone() for link in stage.links))
            stages.append(stage)
        self.biases.append(stages[-1].bias.clone())
        self.graph = replace(graph, stages=tuple(stages))
        self.fan_outs, self.macs = _fan_outs(graph)
        self.register_buffer("mean", graph.mean)
        self.register_buffer("std", graph.std)

    def _stage(self, index: int) -> Stage:
        stage, weights = self.graph.stages[index], self.weights[index]
        links = tuple(replace(link, weight=weight) for link, weight in zip(stage.links, weights, strict=True))
        return replace(stage, links=links, bias=self.biases[0] if index == len(self.norms) else stage.bias)

    def forward(self, samples: Tensor) -> Tensor:
        steps, count = self.spiking.steps, len(samples)
        inputs = replace(self.graph, mean=self.mean, std=self.std).normalised(samples)
        sent, synops = {INPUT: inputs.contiguous(memory_format=torch.channels_last)}, torch.zeros(())
        for index, norm in enumerate(self.norms):
            currents = norm(self._sum(self._stage(index), sent, with_bias=False))
            by_step = currents.split(count) * (steps * count // len(currents))
            sent[index] = torch.cat(stepped(by_step, self.spiking))
            events = sent[index].abs() if self.spiking.signed else sent[index]
            synops = synops + events.sum().float() * self.fan_outs[index]
        self.synops_per_mac = synops / (count * self.macs)
        return (
            self._sum(self._stage(len(self.norms)), sent, True).unflatten(0, (-1, count)).mean(0).flatten(1)
        )

    def _sum(self, stage: Stage, sent: dict[int, Tensor], with_bias: bool) -> Tensor:
        """Held input is weighted once for all steps. Batch norm would cancel a bias that is even."""
        first, *parts = sorted((link(sent[link.source]) for link in stage.links), key=len, reverse=True)
        total = sum((part.repeat(len(first) // len(part), 1, 1, 1) for part in parts), first)
        return total + stage.bias.to(total) if with_bias or stage.bias.shape[1:] != (1, 1) else total

    @torch.no_grad()
    def folded(self) -> Graph:
        """The trained graph, in units of thresholds."""
        stages = []
        for index, norm in enumerate(self.norms):
            stage = self._stage(index)
            bias = stage.bias * (stage.bias.shape[1:] != (1, 1)) - norm.running_mean[:, None, None]
            stage = replace(stage, bias=bias).scaled(norm.weight / (norm.running_var + norm.eps).sqrt())
            stages.append(replace(stage, bias=stage.bias + norm.bias[:, None, None]))
        last = self._stage(len(stages))
        return replace(self.graph, stages=(*stages, last.scaled(torch.ones(last.grid[0]))))


def _start_threshold(activations: Tensor) -> Tensor:
    by_channel = activations.transpose(0, 1).flatten(1)
    by_channel = by_channel[:, :: by_channel.shape[1] // 20_000 * 2 + 1]
    thresholds = by_channel.where(by_channel > 0, torch.nan).nanquantile(START_QUANTILE, dim=1).nan_to_num()
    return thresholds.clamp(min=thresholds.mean().item() / 10 + 1e-12)


def _norm(spread: Tensor, mean: Tensor) -> nn.BatchNorm2d:
    norm = nn.BatchNorm2d(len(spread))
    norm.weight.data, norm.bias.data = spread, mean
    return norm


def _fan_outs(graph: Graph) -> tuple[dict[int, float], int]:
    """The synapses that a spike of each stage meets on average, and the CNN's MACs."""
    fan_outs, macs = dict.fromkeys(range(INPUT, len(graph.stages)), 0.0), 0
    for stage in graph.stages:
        for link in stage.links:
            synapses = math.prod(stage.grid) * link.weight[0].numel()
            fan_outs[link.source] += synapses * link.area / math.prod(graph.shape_of(link.source))
            macs += synapses
    return fan_outs, macs
