"""A network in the torch simulators, in floating point and counting nothing.

Each peer gets every advantage that a careful user would give it: no gradients, channels last, a held
input's first layer computed once, and a simpler neuron wherever ours has more than it can express.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import snntorch
import torch
from spikingjelly.activation_based import neuron as jelly
from torch import Tensor
from torch.nn import functional

from toolchain.lava_bridge.compat import import_slayer
from toolchain.network import FULL_DECAY, INPUT, Cuba, Layer, Network, Projection, SigmaDelta

Step = Callable[[Tensor], Tensor]
Simulator = Callable[[Tensor, int], Tensor]
"""Takes (samples, *shape, steps or 1) and the steps. Gives the last layer's output, summed over time."""


def _tensor(values: np.ndarray) -> Tensor:
    return torch.tensor(values, dtype=torch.float32)


def _per_channel(layer: Layer, values: np.ndarray) -> np.ndarray:
    return layer.spread(values).reshape(layer.shape[0], -1).mean(axis=1)


def _unit(layer: Layer) -> np.ndarray:
    """Per channel, what 1.0 stands for. It is the threshold, since peers have one threshold a layer."""
    if isinstance(layer.neuron, SigmaDelta) or layer.neuron.is_readout:
        return np.full(layer.shape[0], 64.0)
    return _per_channel(layer, layer.neuron.threshold) + 1 / 128  # firing strictly above it


def _weight(layer: Layer, projection: Projection) -> Tensor:
    scale = 2.0**projection.exponent / _unit(layer)
    return _tensor((projection.weight.T * scale).T).contiguous()


def _bias(layer: Layer) -> Tensor:
    return _tensor(_per_channel(layer, layer.neuron.bias) / _unit(layer))


def _kept(layer: Layer) -> tuple[float, float]:
    """The shares of the current and of the voltage that outlast a step."""
    assert not isinstance(layer.neuron, SigmaDelta)
    return (
        1 - layer.neuron.current_decay.mean() / FULL_DECAY,
        1 - layer.neuron.voltage_decay.mean() / FULL_DECAY,
    )


def _snntorch_neurons(layer: Layer) -> Step:
    current, voltage = _kept(layer)
    reset = "zero" if isinstance(layer.neuron, Cuba) else "subtract"
    model = partial(snntorch.Synaptic, current) if current else snntorch.Leaky
    neurons = model(voltage, reset_mechanism=reset).eval()
    return lambda drive: neurons(drive)[0]


def _jelly_neurons(layer: Layer) -> Step:
    current, voltage = _kept(layer)
    reset = 0.0 if isinstance(layer.neuron, Cuba) else None
    if current:
        return jelly.CUBALIFNode(current, voltage, 1.0, reset).eval()
    if voltage == 1:
        return jelly.IFNode(1.0, reset).eval()
    return jelly.LIFNode(max(1 / (1 - voltage), 1.001), False, 1.0, reset).eval()


def _readout(layer: Layer) -> Step:
    kept, states = _kept(layer), [0.0, 0.0]

    def step(drive: Tensor) -> Tensor:
        for index, share in enumerate(kept):
            drive = states[index] = share * states[index] + drive  # type: ignore[call-overload]
        return drive

    return step


def _synapses(layer: Layer, projection: Projection) -> Step:
    weight = _weight(layer, projection)
    bias = _bias(layer) if projection is layer.projections[0] and layer.neuron.bias.any() else None
    if not projection.is_dense:
        weight = weight.contiguous(memory_format=torch.channels_last)

    def step(events: Tensor) -> Tensor:
        if projection.pool != (1, 1):
            events = functional.avg_pool2d(events, projection.pool, divisor_override=1)
        if projection.is_dense:
            return functional.linear(events.flatten(1), weight, bias)
        geometry = projection.stride, projection.padding, projection.dilation, projection.groups
        return functional.conv2d(events, weight, bias, *geometry)

    return step


def _stepwise(neurons_of: Callable[[Layer], Step], network: Network) -> Simulator | None:
    """A step at a time through all layers. Neither library has per-neuron delays, so both are spared them."""
    if any(isinstance(layer.neuron, SigmaDelta) for layer in network.layers):
        return None
    synapses = [[(p.source, _synapses(layer, p)) for p in layer.projections] for layer in network.layers]
    if not synapses[0]:
        synapses[0] = [(INPUT, partial(torch.mul, other=1 / _unit(network.layers[0]).mean()))]

    def simulate(inputs: Tensor, steps: int) -> Tensor:
        layers = [(_readout if layer.neuron.is_readout else neurons_of)(layer) for layer in network.layers]
        frames = inputs.movedim(-1, 0)
        layout = torch.channels_last if frames.ndim == 5 else torch.contiguous_format
        events: dict[int, Tensor] = {}
        drives: dict[int, Tensor] = {}
        total = torch.zeros(())
        for step in range(steps):
            if step < len(frames):
                events[INPUT] = frames[step].contiguous(memory_format=layout)
            for index, neurons in enumerate(layers):
                if index > 0 or step < len(frames) or len(synapses[0]) > 1:
                    first, *others = (
                        weigh(events[source]) for source, weigh in synapses[index] if source in events
                    )
                    drives[index] = sum(others, first)
                events[index] = neurons(drives[index])
            total = total + events[len(layers) - 1]
        return total

    return simulate


def _slayer_layer(layer: Layer, index: int) -> Callable[[dict[int, Tensor], int], Tensor]:
    slayer, neuron = import_slayer(), layer.neuron
    forward = [(p, _slayer_synapses(layer, p)) for p in layer.projections if p.source != index]
    loops = [_slayer_synapses(layer, p) for p in layer.projections if p.source == index]
    bias = _bias(layer).reshape(-1, *[1] * len(layer.shape)) if neuron.bias.any() else None
    delay = _tensor(_per_channel(layer, layer.delay)) if layer.delay.any() else None

    def run(events: dict[int, Tensor], steps: int) -> Tensor:
        parts = [weigh(_slayer_pooled(events[p.source], p)) for p, weigh in forward]
        drive = sum(parts[1:], parts[0]) if parts else events[INPUT] / _unit(layer).mean()
        drive = drive.expand(*drive.shape[:-1], steps)
        if isinstance(neuron, SigmaDelta):
            level = drive if neuron.role == "input" else slayer.dendrite.Sigma()(drive)
            if neuron.role == "relu":
                level = functional.relu(level if bias is None else level + bias)
            output = (
                level if neuron.is_readout else slayer.axon.Delta(neuron.threshold.mean() / 64, 4096)(level)
            )
        else:
            drive = drive if bias is None else drive + bias
            decays = (1 - share for share in _kept(layer))
            neurons = slayer.neuron.cuba.Neuron(1.0, *decays, persistent_state=bool(loops))
            if loops:
                output = slayer.utils.recurrent.custom_recurrent(drive, neurons, loops[0])
            else:
                output = neurons.dynamics(drive)[1] if neuron.is_readout else neurons(drive)
        if delay is None:
            return output
        axons = slayer.axon.Delay()
        axons.delay.data, axons.init = delay, True
        return axons(output)

    return run


def _slayer_pooled(events: Tensor, projection: Projection) -> Tensor:
    if projection.pool != (1, 1):
        events = functional.avg_pool3d(events, (*projection.pool, 1), divisor_override=1)
    return events.flatten(1, -2) if projection.is_dense else events


def _slayer_synapses(layer: Layer, projection: Projection) -> torch.nn.Module:
    synapse, (outputs, inputs, *kernel) = import_slayer().synapse, projection.weight.shape
    geometry = projection.stride, projection.padding, projection.dilation, projection.groups
    if projection.is_dense:
        module = synapse.Dense(inputs, outputs)
    else:
        module = synapse.Conv(inputs * projection.groups, outputs, kernel, *geometry)
    module.weight.data = _weight(layer, projection).reshape(module.weight.shape)
    module.pre_hook_fx = lambda weight: weight  # they are quantised already
    return module


def _slayer(network: Network) -> Simulator:
    """A layer at a time over all steps, as SLAYER's blocks run."""
    layers = [_slayer_layer(layer, index) for index, layer in enumerate(network.layers)]
    first = network.layers[0]
    fed_events = bool(first.projections) and isinstance(first.neuron, SigmaDelta)

    def simulate(inputs: Tensor, steps: int) -> Tensor:
        events = {INPUT: inputs / 4096 if fed_events else inputs}
        for index, layer in enumerate(layers):
            events[index] = layer(events, steps)
        return events[len(layers) - 1].sum(dim=-1)

    return simulate


PEERS: dict[str, Callable[[Network], Simulator | None]] = {
    "SLAYER": _slayer,
    "SpikingJelly": partial(_stepwise, _jelly_neurons),
    "snnTorch": partial(_stepwise, _snntorch_neurons),
}
