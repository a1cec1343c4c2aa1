"""Thresholds, weights and biases, fitted stage by stage to the real spikes of the stages before.

Each method gives a graph in units of thresholds, where every threshold is 1 and a hidden value is a firing
rate, and the thresholds in the CNN's units. Events are (samples, steps or 1, channels, height, width).
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from toolchain import engine
from toolchain.conversion.graph import Graph, Stage
from toolchain.conversion.least_squares import Places, refitted
from toolchain.network import INPUT, Layer, Network, Subtractive

RESOLUTION = 1024  # the threshold of the neurons that calibration runs
MOST_CURRENT = 100  # thresholds a step
CHUNK_VALUES = 2**20
CANDIDATES = torch.logspace(0.1, -1, 16)  # thresholds, as shares of a channel's peak
CORRECTIONS = 3

ByStage = dict[int, Tensor]


@dataclass(frozen=True)
class Spiking:
    """A kind of integrate-and-fire neuron, and the window that it runs for."""

    steps: int
    first_step: int = 0  # of those that are read
    initial: float = 0.5  # in thresholds
    signed: bool = False
    floor: bool = False

    @property
    def levels(self) -> int:
        return self.steps - self.first_step

    def neuron(self, threshold: np.ndarray, bias: np.ndarray | int = 0) -> Subtractive:
        initial = np.rint(threshold * self.initial)
        return Subtractive(
            threshold, bias=bias, initial=initial, inclusive=True, floor=self.floor, signed=self.signed
        )


def fit_to_spikes(graph: Graph, values: ByStage, events: Tensor, spiking: Spiking) -> tuple[Graph, ByStage]:
    """The default method, from the CNN's `values`. Those of the input are in the units of its events."""
    sent, rates, thresholds, stages = {INPUT: events}, {INPUT: events[:, 0]}, ByStage(), []
    for index, stage in enumerate(graph.stages):
        places = Places(len(events), stage)
        wanted = places.of(stage(values))
        stage, sums = refitted(stage.reading(thresholds), rates, wanted, places)
        if index < len(graph.stages) - 1:
            threshold, shift = _closest_levels(
                sums, wanted.relu(), values[index].amax((0, 2, 3)), spiking.levels
            )
            stage = replace(stage, bias=stage.bias + shift[..., None]).scaled(1 / threshold)
            thresholds[index], sent[index] = threshold.flatten(), _spikes(stage, sent, spiking)
            rates[index] = _rates(sent[index][:, spiking.first_step :])
        for source in sent.keys() - graph.sources_after(index):
            del sent[source], rates[source]
        stages.append(stage)
    return replace(graph, stages=tuple(stages)), thresholds


def _closest_levels(sums: Tensor, wanted: Tensor, peaks: Tensor, levels: int) -> tuple[Tensor, Tensor]:
    """Each channel's threshold whose levels lose least, and the shift of bias that ends its mean error."""

    def counted(values: Tensor, threshold: Tensor) -> Tensor:
        return (values * (levels / threshold)).round_().clamp_(0, levels).mul_(threshold / levels)

    # A channel that is all but silent here may not be on other data.
    candidates = CANDIDATES[:, None] * peaks.clamp(min=peaks.mean().item() / 10 or 1)
    errors = torch.stack([(counted(wanted, each[:, None]) - wanted).square_().mean(1) for each in candidates])
    threshold = candidates.gather(0, errors.argmin(0, keepdim=True)).T
    shift = torch.zeros_like(threshold)
    for _ in range(CORRECTIONS):
        shift += (wanted - counted(sums + shift, threshold)).mean(1, keepdim=True)
    return threshold, shift


def normalise_weights(graph: Graph, values: ByStage) -> tuple[Graph, ByStage]:
    """The paper's Eq. 9: a layer's greatest activation becomes one spike a step."""
    *hidden, last = graph.stages
    peaks = {i: torch.full(stage.grid[:1], values[i].max().item() or 1.0) for i, stage in enumerate(hidden)}
    stages = (stage.reading(peaks).scaled(1 / peaks[index]) for index, stage in enumerate(hidden))
    return replace(graph, stages=(*stages, last.reading(peaks))), peaks


def balance_thresholds(graph: Graph, events: Tensor, spiking: Spiking) -> tuple[Graph, ByStage]:
    """Sengupta et al.: a layer's threshold is the most that spikes bring any of its neurons in one step."""
    sent, thresholds, stages = {INPUT: events}, ByStage(), []
    for index, stage in enumerate(graph.stages[:-1]):
        stage = stage.reading(thresholds)
        peak = max(currents.max().item() for currents in _currents(stage, sent, spiking.steps))
        thresholds[index] = torch.full(stage.grid[:1], max(peak, 0) or 1.0)
        stages.append(stage.scaled(1 / thresholds[index]))
        sent[index] = _spikes(stages[-1], sent, spiking)
        sent = {source: sent[source] for source in graph.sources_after(index) & sent.keys()}
    return replace(graph, stages=(*stages, graph.stages[-1].reading(thresholds))), thresholds


def _spikes(stage: Stage, sent: ByStage, spiking: Spiking) -> Tensor:
    """The engine's neurons, driven by the stage's currents. Shaped as `events` are."""
    network = Network(stage.grid, (Layer(stage.grid, spiking.neuron(np.array(RESOLUTION))),))
    samples, (channels, height, width) = len(sent[stage.links[0].source]), stage.grid
    # Channels last in memory: the engine gives them so, and convs are fastest on them.
    spikes, done = (
        torch.empty((samples, spiking.steps, height, width, channels), dtype=torch.int8).movedim(-1, 2),
        0,
    )
    for currents in _currents(stage.scaled(torch.full((channels,), RESOLUTION)), sent, spiking.steps):
        whole = currents.clamp_(-MOST_CURRENT * RESOLUTION, MOST_CURRENT * RESOLUTION).round_().movedim(1, -1)
        whole = whole.to(torch.int32, memory_format=torch.contiguous_format)
        (trace,) = engine.trace(network, whole.numpy(), spiking.steps)
        spikes[done : done + len(trace)] = torch.from_numpy(trace).movedim(-1, 1)
        done += len(trace)
    return spikes


def _rates(spikes: Tensor) -> Tensor:
    count = torch.zeros_like(spikes[:, 0], dtype=torch.int32)
    for step in spikes.unbind(1):
        count += step
    return count / spikes.shape[1]


def _currents(stage: Stage, sent: ByStage, steps: int) -> Iterator[Tensor]:
    """A few samples at a time, so that they stay in the cache."""
    sources = [sent[link.source] for link in stage.links]
    count = max(
        CHUNK_VALUES // (max(math.prod(stage.grid), *(each[0, 0].numel() for each in sources)) * steps), 1
    )
    for parts in zip(*(events.split(count) for events in sources), strict=True):
        pairs = zip(stage.links, parts, strict=True)
        yield sum(
            (link(part.flatten(0, 1).float()).unflatten(0, part.shape[:2]) for link, part in pairs),
            stage.bias,
        )
