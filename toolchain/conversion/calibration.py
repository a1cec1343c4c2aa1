"""Thresholds and biases, chosen stage by stage on the real spikes of the stages before.

The result is a graph in units of thresholds: every threshold is 1, and a hidden value is a firing rate.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from toolchain import engine
from toolchain.activity import Progress
from toolchain.conversion.graph import Graph, Stage
from toolchain.network import INPUT, Layer, Network, Subtractive

RESOLUTION = 1024  # the threshold of the neurons that calibration runs
MOST_CURRENT = 100  # thresholds, which 24 bits still hold
PROBES = 4096  # places in each channel that its threshold and bias are fitted on
CHUNK_VALUES = 2**21
CANDIDATES = (
    1.2,
    1.0,
    0.85,
    0.7,
    0.6,
    0.5,
    0.4,
    0.3,
    0.22,
    0.15,
)  # thresholds, as shares of a channel's peak
CORRECTIONS = 3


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

    def spikes(self, currents: Tensor) -> Tensor:
        """The engine's answer to currents in thresholds, both as (samples, steps, channels, height, width)."""
        whole = currents.clamp(-MOST_CURRENT, MOST_CURRENT).mul_(RESOLUTION).round_().movedim(1, -1)
        whole = whole.to(torch.int32, memory_format=torch.contiguous_format)
        shape = tuple(currents.shape[2:])
        network = Network(shape, (Layer(shape, self.neuron(np.array(RESOLUTION))),))
        return (
            torch.from_numpy(engine.trace(network, whole.numpy(), self.steps)[0])
            .movedim(-1, 1)
            .to(torch.int8)
        )

    def rates(self, currents: Tensor) -> Tensor:
        """The firing rates over the steps that are read, for currents as (steps, channels, places)."""
        spikes = self.spikes(currents[None, ..., None])[0, self.first_step :, ..., 0]
        return spikes.sum(0) / len(spikes)


@dataclass(frozen=True)
class Probe:
    """What a stage gets and what it should give, at a sample of its places."""

    currents: Tensor  # (steps, channels, places); one step if they are held
    wanted: Tensor  # (channels, places): the CNN's activations
    peaks: Tensor  # (channels,): the CNN's greatest activation anywhere
    peak_current: float


Tuner = Callable[[Probe, Spiking], tuple[Tensor, Tensor]]
"""Gives each channel's threshold and the change to its bias."""


def closest_rates(probe: Probe, spiking: Spiking) -> tuple[Tensor, Tensor]:
    """For each channel the threshold whose rates come closest to the CNN, and the bias that ends the mean error."""
    # A channel that is all but silent here may not be on other data.
    peaks = probe.peaks.maximum(probe.peaks.mean() / 10).clamp(min=1e-12)
    candidates = torch.tensor(CANDIDATES)[:, None] * peaks
    errors = [
        (spiking.rates(probe.currents / t) * t - probe.wanted).square().mean(1) for t in candidates[..., None]
    ]
    threshold = candidates.gather(0, torch.stack(errors).argmin(0, keepdim=True)).T
    shift = torch.zeros_like(threshold)
    for _ in range(CORRECTIONS):
        shift += (probe.wanted - spiking.rates((probe.currents + shift) / threshold) * threshold).mean(
            1, True
        )
    return threshold.flatten(), shift.flatten()


def greatest_current(probe: Probe, spiking: Spiking) -> tuple[Tensor, Tensor]:
    """Threshold balancing (Sengupta et al.): the most that spikes bring any of a layer's neurons in one step."""
    return torch.full_like(probe.peaks, max(probe.peak_current, 0) or 1), torch.zeros_like(probe.peaks)


def normalise_weights(graph: Graph, values: dict[int, Tensor]) -> tuple[Graph, dict[int, Tensor]]:
    """The paper's Eq. 9: a layer's greatest activation becomes one spike a step. This needs no spikes."""
    *hidden, last = graph.stages
    peaks = {i: torch.full(stage.grid[:1], values[i].max().item() or 1.0) for i, stage in enumerate(hidden)}
    stages = (stage.reading(peaks).scaled(1 / peaks[index]) for index, stage in enumerate(hidden))
    return replace(graph, stages=(*stages, last.reading(peaks))), peaks


def calibrate(
    graph: Graph, values: dict[int, Tensor], events: Tensor, spiking: Spiking, tune: Tuner, progress: Progress
) -> tuple[Graph, dict[int, Tensor]]:
    """The graph and its thresholds, from the CNN's `values`, and the input's `events` as (samples, steps or 1, channels, height, width)."""
    sent, thresholds, stages = {INPUT: events}, dict[int, Tensor](), []
    generator = torch.Generator().manual_seed(0)
    for index, stage in enumerate(graph.stages[:-1]):
        stage = stage.reading(thresholds)
        thresholds[index], shift = tune(_probe(stage, sent, values[index], spiking, generator), spiking)
        stage = replace(stage, bias=stage.bias + shift[:, None, None]).scaled(1 / thresholds[index])
        sent[index] = torch.cat([spiking.spikes(currents) for _, currents in _currents(stage, sent, spiking)])
        sent = {source: sent[source] for source in graph.sources_after(index) if source in sent}
        stages.append(stage)
        progress(1)
    last = graph.stages[-1].reading(thresholds)
    if tune is closest_rates:
        outputs = torch.cat(
            [currents[:, -spiking.levels :].mean(1) for _, currents in _currents(last, sent, spiking)]
        )
        last = replace(last, bias=last.bias + (values[len(stages)] - outputs).mean((0, 2, 3))[:, None, None])
    return replace(graph, stages=(*stages, last)), thresholds


def _currents(stage: Stage, sent: dict[int, Tensor], spiking: Spiking) -> Iterator[tuple[slice, Tensor]]:
    """A few samples at a time, so that they stay in the cache."""
    sources = {link.source: sent[link.source] for link in stage.links}
    size = max(int(np.prod(stage.grid)), *(events[0, 0].numel() for events in sources.values()))
    count = max(CHUNK_VALUES // (size * spiking.steps), 1)
    for start in range(0, len(sent[stage.links[0].source]), count):
        chosen, total = slice(start, start + count), stage.bias
        for link in stage.links:
            events = sources[link.source][chosen]
            total = total + link(events.flatten(0, 1).float()).unflatten(0, events.shape[:2])
        yield chosen, total


def _probe(
    stage: Stage, sent: dict[int, Tensor], wanted: Tensor, spiking: Spiking, generator: torch.Generator
) -> Probe:
    places = stage.grid[1] * stage.grid[2]
    currents, targets, peak = [], [], 0.0
    for chosen, chunk in _currents(stage, sent, spiking):
        picked = torch.rand(len(chunk), places, generator=generator).argsort(1)[
            :, : PROBES // len(wanted) + 1
        ]
        samples = torch.arange(len(chunk))[:, None]
        currents.append(chunk.flatten(3)[samples, :, :, picked].flatten(0, 1))
        targets.append(wanted[chosen].flatten(2)[samples, :, picked].flatten(0, 1))
        peak = max(peak, chunk.amax().item())
    return Probe(torch.cat(currents).movedim(0, -1), torch.cat(targets).T, wanted.amax((0, 2, 3)), peak)
