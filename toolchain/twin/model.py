"""The twin of a whole network, and what it answers to a batch."""

from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from toolchain.activity import Inputs
from toolchain.network import INPUT, Graded, Head, Network, as_grid
from toolchain.network.readout import by_channel, kind_of
from toolchain.support.errors import InputError
from toolchain.twin.arithmetic import SURROGATE_WIDTH, Narrow, Real, TooWide, Wide, through
from toolchain.twin.layers import Frame, TwinLayer
from toolchain.twin.sums import exact_sums, weigh

_FUNCTIONS: dict[Any, Any] = {None: lambda x: x, "sigmoid": torch.sigmoid, "softmax": lambda x: x.softmax(1)}


class Twin(nn.Module):
    """Unless it is `exact`, states are not rounded, wrapped or clipped, and a warm-up is cut to one step."""

    def __init__(
        self, network: Network, exact: bool = True, surrogate_width: float = SURROGATE_WIDTH
    ) -> None:
        super().__init__()
        self.network, self.exact, self.surrogate_width = network, exact, surrogate_width
        self.layers: Any = nn.ModuleList(TwinLayer(network, index) for index in range(len(network.layers)))

    def to_network(self) -> Network:
        return replace(self.network, layers=tuple(layer.to_layer() for layer in self.layers))

    def forward(self, inputs: Tensor | np.ndarray, steps: int | None = None) -> "Response":
        """Run each sample from rest, on the engine's input: integers as (samples, *shape, steps or 1)."""
        network, device = self.network, self.layers[0].delay.device
        given = torch.as_tensor(inputs, dtype=torch.float32, device=device).unbind(-1)
        steps = Inputs.of(inputs, steps).steps  # type: ignore[arg-type]
        if given[0].shape[1:] != network.input_shape or len(given) not in (1, steps):
            raise InputError(f"the input's shape should be (samples, *{network.input_shape}, {steps} or 1)")
        silence = {i: given[0].new_zeros(1, *network.shape_of(i)) for i in range(INPUT, len(self.layers))}
        frames = [silence.copy() for _ in range(network.depth)]  # before the window, all samples are alike
        frames += [{INPUT: given[step % len(given)]} for step in range(steps)]
        response = Response(self, frames[network.depth :], {})
        with exact_sums(device) if self.exact else nullcontext():
            for block in network.blocks:
                try:
                    self._run(block, frames, response, (Narrow if self.exact else Real)(self.surrogate_width))
                except TooWide:
                    self._run(block, frames, response, Wide(self.surrogate_width))
        return response

    def _run(self, block: range, frames: list[Frame], response: "Response", chip: Real) -> None:
        """Add those layers' outputs to the frames: all at once if that is possible, or a step at a time."""
        samples, steps, index = len(frames[-1][INPUT]), len(response.frames), block.start
        if len(block) == 1 and not isinstance(chip, Wide):
            spikes = self.layers[index].fused(chip, response.joined, samples, steps)
            if spikes is not None:
                response.fused[index] = spikes
                for frame, step in zip(
                    response.frames, spikes.split(samples) if steps > 1 else [spikes], strict=True
                ):
                    frame[index] = step
                return
        running = []
        latest: Frame = {}
        for layer in self.layers[block.start : block.stop]:
            start = self.network.depth - (layer.warm_up if self.exact else min(layer.warm_up, 1))
            running.append((layer.index, start, layer.runner(chip)(frames[start:], latest)))
        for step, frame in enumerate(frames):
            for index, start, outputs in running:
                if step >= start:
                    frame[index] = next(outputs)


@dataclass(frozen=True)
class Response:
    """Everything here has a gradient."""

    twin: Twin
    frames: list[Frame]
    fused: Frame  # of the layers that ran all steps at once, as `joined` gives them

    def joined(self, source: int) -> Tensor:
        """What it sent as (steps x samples, *shape), or for one step if all are the same."""
        if source in self.fused:
            return self.fused[source]
        steps = [frame[source] for frame in self.frames]
        return steps[0] if all(step is steps[0] for step in steps) else torch.cat(steps)

    def trace(self, layer: int) -> Tensor:
        """A layer's output as (samples, *shape, steps)."""
        return torch.stack([frame[layer] for frame in self.frames]).movedim(0, -1)

    def outputs(self) -> Tensor:
        """(samples, outputs) through the model's readout. A softmax readout gives its expected counts."""
        network = self.twin.network
        readout = network.interface.readout
        if readout.first_step >= len(self.frames):
            raise InputError(f"the model reads its output from step {readout.first_step} on: run more steps")
        joined = torch.cat([self._read(head) for head in network.heads], 1)
        picked = joined[:, list(readout.order) or slice(None)]
        grouped = picked.unflatten(1, (network.outputs, -1)).mean(2)
        scale, offset = (joined.new_tensor(values)[:, None] for values in (readout.scale, readout.offset))
        values = scale * grouped + offset
        return (values.softmax(1) if readout.kind == "softmax" else values).sum(-1)

    def _read(self, head: Head) -> Tensor:
        """(samples, neurons, 1), or with every step for a softmax readout."""
        network = self.twin.network
        kind, window = kind_of(network, head), self.trace(head.layer).double()
        window = window.reshape(*window.shape[:2], -1, len(self.frames))[
            ..., network.interface.readout.first_step :
        ]
        if kind == "softmax":
            return window.flatten(1, 2)
        values = window[..., -1] if kind == "last" else window.sum(-1) if kind == "sum" else window.mean(-1)
        scale, offset = (values.new_tensor(by_channel(n, values.shape[1])) for n in (head.scale, head.offset))
        return _FUNCTIONS[head.function](values * scale + offset).flatten(1)[..., None]

    def events(self, source: int) -> Tensor:
        """How many events each neuron of a layer, or of the input, sent for the whole batch."""
        neuron = None if source == INPUT else self.twin.network.layers[source].neuron
        sends, has_any_scale = neuron.sends if neuron else "graded", type(neuron) is Graded
        sent = self.joined(source)
        repeats = len(self.frames) * len(self.frames[0][INPUT]) // len(sent)
        counts = (sent if sends == "binary" else _is_nonzero(sent, has_any_scale)).movedim(
            1, -1
        )  # as it lies in memory
        total = counts.flatten(1).sum(0).reshape(counts.shape[1:]).movedim(-1, 0)
        return total.double() * (repeats * (sends != "readout"))

    def synops(self) -> Tensor:
        """A sample's mean synaptic ops: the events times the non-zero weights that each meets."""
        total = self.frames[0][INPUT].new_zeros((), dtype=torch.float64)
        for part in (part for layer in self.twin.layers for part in layer.projections):
            p = part.projection
            events = self.events(p.source).reshape(1, *as_grid(p.source_shape))
            # The output channels of a group are added up first, which leaves little to multiply.
            synapses = _is_nonzero(part.whole(), True).unflatten(0, (p.groups, -1)).sum(1)
            total = total + weigh(p, events, synapses.double()).sum()
        return total / len(self.frames[0][INPUT])


def _is_nonzero(values: Tensor, has_any_scale: bool) -> Tensor:
    """1 or 0. Its gradient is that of the magnitude, in units of the mean magnitude that is not zero.

    Where any scale would do as well, it leaves out the part that only shrinks all values alike.
    """
    signs = values.detach().sign()
    if not (values.requires_grad and torch.is_grad_enabled()):
        return signs.abs_()
    nonzero, flat = signs.abs(), values.detach()
    size, power = torch.linalg.vector_norm(flat, 1).item(), torch.linalg.vector_norm(flat).item() ** 2
    slope = signs.sub_(flat, alpha=has_any_scale * size / (power or 1)).mul_(nonzero.sum() / (size or 1))
    return through(values * slope, lambda _: nonzero)
