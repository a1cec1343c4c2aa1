"""One step of a whole network as a torch module, written by hand for `torch.compile` and for JAX.

It has every advantage that a careful user would give it: frozen weights, channels last, states updated in
place and only where they outlast a step, and a held input weighted once. It counts nothing, and is spared
delays, negative spikes, a graded neuron's threshold and the order of a stream's frames.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from bench.benchmarks.floats import bias_of, floats, kept, per_channel, unit, weight_of
from toolchain.network import INPUT, Cuba, Graded, Layer, Network, Projection, Shape, SigmaDelta, Subtractive
from toolchain.twin.sums import in_fast_layout, weigh

States = dict[str, Any]


@contextmanager
def compiling(module: nn.Module) -> Iterator[Callable]:
    """The module under inductor, with no Python between its kernels."""
    from torch._inductor import config

    torch.compiler.reset()
    with config.patch({"freezing": True, "cpp_wrapper": True}):
        yield torch.compile(module, fullgraph=True, dynamic=False)


def _constant(values: Tensor) -> nn.Parameter:
    """Inductor freezes only what a module owns."""
    return nn.Parameter(in_fast_layout(values), requires_grad=False)


def _current_kept(layer: Layer) -> float:
    """A current that starts at the bias, and is topped up with the rest of it, saves an addition."""
    return kept(layer)[0] if "current" in layer.neuron.states else 0


class Synapses(nn.Module):
    def __init__(self, layer: Layer, projection: Projection) -> None:
        super().__init__()
        self.projection, self.source = projection, projection.source
        self.weight = _constant(weight_of(layer, projection))
        has_bias = projection is layer.projections[0] and layer.neuron.bias.any()
        self.bias = _constant(bias_of(layer) * (1 - _current_kept(layer))) if has_bias else None
        is_pointwise = projection.weight.shape[1:] == (1, 1, 1) and projection.pooled_grid == layer.shape
        self.only_pools = is_pointwise and projection.groups == layer.shape[0] and not has_bias

    def forward(self, events: Tensor) -> Tensor:
        if self.only_pools:  # a product fuses with its neighbours, where a conv would not
            sums = nn.functional.avg_pool2d(events, self.projection.pool, divisor_override=1)
            return sums * self.weight[:, 0]
        return weigh(self.projection, events, self.weight, self.bias)


class _Neurons(nn.Module):
    """Takes a step's input and its states, and gives its output and its next states.

    `arrays` is torch or jax.numpy. `start` has each state's value at rest, as one number or one a channel.
    """

    def __init__(self, layer: Layer) -> None:
        super().__init__()
        self.is_readout = layer.neuron.is_readout
        self.start: States = {}


class _Spiking(_Neurons):
    def __init__(self, layer: Layer) -> None:
        super().__init__(layer)
        self.current_kept, self.voltage_kept = kept(layer)
        self.subtracts = isinstance(layer.neuron, Subtractive)
        if self.current_kept:
            self.start["current"] = bias_of(layer)
        if self.voltage_kept or self.subtracts:
            initial = layer.neuron.parameters.get("initial", np.zeros(()))
            self.start["voltage"] = floats(per_channel(layer, initial) / unit(layer))

    def forward(self, drive: Any, states: States, arrays: ModuleType) -> tuple[Any, States]:
        current = drive + self.current_kept * states["current"] if "current" in states else drive
        voltage = current + states["voltage"] if "voltage" in states else current
        output, left = voltage, self.voltage_kept * voltage
        if not self.is_readout:
            output = arrays.where(voltage >= 1, arrays.ones_like(voltage), 0)
            left = left - output if self.subtracts else arrays.where(voltage >= 1, 0, left)
        return output, {name: {"current": current, "voltage": left}[name] for name in self.start}


class _SigmaDelta(_Neurons):
    """It sends the sum of its changes so far, which saves it a residue and its readers a sigma."""

    def __init__(self, layer: Layer) -> None:
        super().__init__(layer)
        self.rectifies = bool(layer.projections) and not self.is_readout
        self.threshold = float(layer.neuron.threshold.mean() / 64)
        if self.threshold and not self.is_readout:
            self.start["level"] = torch.zeros(1)

    def forward(self, drive: Any, states: States, arrays: ModuleType) -> tuple[Any, States]:
        level = _relu(drive) if self.rectifies else drive
        if not self.start:
            return level, {}
        level = arrays.where(abs(level - states["level"]) >= self.threshold, level, states["level"])
        return level, {"level": level}


class _Graded(_Neurons):
    def __init__(self, layer: Layer) -> None:
        super().__init__(layer)
        self.rectifies = isinstance(layer.neuron, Graded) and layer.neuron.output == "relu"

    def forward(self, drive: Any, states: States, arrays: ModuleType) -> tuple[Any, States]:
        return (_relu(drive) if self.rectifies else drive), {}


def _relu(values: Any) -> Any:
    """Inductor fuses a conv with `relu`, and not with `clip`."""
    return values.relu() if isinstance(values, Tensor) else values.clip(0)


_NEURONS = {Cuba: _Spiking, Subtractive: _Spiking, SigmaDelta: _SigmaDelta, Graded: _Graded}


class Step(nn.Module):
    """With `is_held`, a step takes what `hold` made of the input, and otherwise the input itself."""

    def __init__(self, network: Network, is_held: bool) -> None:
        super().__init__()
        layers, self.output = network.layers, network.output_index
        neurons: list[Any] = [layer.neuron.entry_in(_NEURONS, "the benchmark")(layer) for layer in layers]
        self.neurons = nn.ModuleList(neurons)
        self.synapses: Any = nn.ModuleList(
            nn.ModuleList(Synapses(layer, p) for p in layer.projections) for layer in layers
        )
        self.looped = sorted({p.source for index in range(len(layers)) for p in network.feedback(index)})
        self.weighs_once = is_held and len(layers[0].projections) == len(network.readers(INPUT)) == 1
        self.input_scale = float(1 / unit(layers[0]).mean())
        # Each layer's states, and last the sum of the outputs.
        self.shapes = [layer.shape for layer in (*layers, network.output_layer)]
        self.start = [*(dict(each.start) for each in neurons), {"total": torch.zeros(1)}]
        for index in self.looped:
            self.start[index]["sent"] = torch.zeros(1)

    def hold(self, frame: Any, synapses: Any) -> Any:
        return synapses[0][0](frame) if self.weighs_once else frame

    def advance(self, frame: Any, states: list[States], synapses: Any, arrays: ModuleType) -> list[States]:
        """The next states. `synapses` has a function for each of `self.synapses`, on those `arrays`."""
        events, after = {INPUT: frame} | {index: states[index]["sent"] for index in self.looped}, []
        for index, neurons in enumerate(self.neurons):
            if index == 0 and self.weighs_once:
                parts = [frame]
            else:
                sources = (own.source for own in self.synapses[index])
                parts = [weighed(events[s]) for s, weighed in zip(sources, synapses[index], strict=True)]
            drive = sum(parts[1:], parts[0]) if parts else self.input_scale * frame
            events[index], own = neurons(drive, states[index], arrays)
            after.append(own | ({"sent": events[index]} if index in self.looped else {}))
        return [*after, {"total": states[-1]["total"] + events[self.output]}]

    def forward(self, frame: Tensor, states: list[States]) -> None:
        for old, new in zip(states, self.advance(frame, states, self.synapses, torch), strict=True):
            for name in old:
                old[name].copy_(new[name])

    def simulate(self, frames: list[Tensor], steps: int, step: Callable) -> Tensor:
        """The output summed over time, from one frame or one a step. `step` is `self`, compiled or not."""
        frames = [self.hold(frame, self.synapses) for frame in frames]
        states = [
            {name: _filled(frames[0], shape, value) for name, value in start.items()}
            for start, shape in zip(self.start, self.shapes, strict=True)
        ]
        for now in range(steps):
            step(frames[now % len(frames)], states)
        return states[-1]["total"]


def _filled(frame: Tensor, shape: Shape, per_channel: Tensor) -> Tensor:
    """A state for each sample of `frame`, with its channels last."""
    state = torch.empty(len(frame), *shape[1:], shape[0], dtype=frame.dtype)
    return state.copy_(per_channel).movedim(-1, 1)
