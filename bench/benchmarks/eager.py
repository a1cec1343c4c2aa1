"""A network in the eager torch simulators, in floating point and counting nothing.

Each peer gets every advantage that a careful user would give it: no gradients, channels last, a held
input's first layer computed once, and a simpler neuron wherever ours has more than it can express.

So all three fire plain spikes in place of signed ones, and only SLAYER has delays and sigma-delta neurons.
"""

from collections.abc import Callable
from functools import partial

import snntorch
import torch
from spikingjelly.activation_based import neuron as jelly
from torch import Tensor
from torch.nn import functional

from bench.benchmarks.floats import bias_of, floats, kept, per_channel, unit, weight_of
from toolchain.lava_bridge.compat import import_slayer
from toolchain.network import INPUT, Cuba, Layer, Network, Projection, Subtractive
from toolchain.twin.sums import weigh

Step = Callable[[Tensor], Tensor]
Simulator = Callable[[Tensor, int], Tensor]
"""Takes (samples, *shape, steps or 1) and the steps. Gives the last layer's output, summed over time."""


def _snntorch_neurons(layer: Layer) -> Step:
    current, voltage = kept(layer)
    reset = layer.neuron.entry_in({Cuba: "zero", Subtractive: "subtract"}, "the benchmark")
    model = partial(snntorch.Synaptic, current) if current else snntorch.Leaky
    neurons = model(voltage, reset_mechanism=reset).eval()
    return lambda drive: neurons(drive)[0]


def _jelly_neurons(layer: Layer) -> Step:
    current, voltage = kept(layer)
    reset = layer.neuron.entry_in({Cuba: 0.0, Subtractive: None}, "the benchmark")
    if current:
        return jelly.CUBALIFNode(current, voltage, 1.0, reset).eval()
    if voltage == 1:
        return jelly.IFNode(1.0, reset).eval()
    return jelly.LIFNode(max(1 / (1 - voltage), 1.001), False, 1.0, reset).eval()


def _readout(layer: Layer) -> Step:
    shares, states = kept(layer), [0.0, 0.0]

    def step(drive: Tensor) -> Tensor:
        for index, share in enumerate(shares):
            drive = states[index] = share * states[index] + drive  # type: ignore[call-overload]
        return drive

    return step


def _synapses(layer: Layer, projection: Projection) -> Step:
    weight = weight_of(layer, projection)
    bias = bias_of(layer) if projection is layer.projections[0] and layer.neuron.bias.any() else None
    if not projection.is_dense:
        weight = weight.contiguous(memory_format=torch.channels_last)

    return partial(weigh, projection, weight=weight, bias=bias)


def _stepwise(neurons_of: Callable[[Layer], Step], network: Network) -> Simulator | None:
    """A step at a time through all layers. Neither library has per-neuron delays, so both are spared them."""
    if any(layer.neuron.codes_changes for layer in network.layers):
        return None
    synapses = [[(p.source, _synapses(layer, p)) for p in layer.projections] for layer in network.layers]
    if not synapses[0]:
        synapses[0] = [(INPUT, partial(torch.mul, other=1 / unit(network.layers[0]).mean()))]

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
                        weighed(events[source]) for source, weighed in synapses[index] if source in events
                    )
                    drives[index] = sum(others, first)
                events[index] = neurons(drives[index])
            total = total + events[len(layers) - 1]
        return total

    return simulate


def _slayer_layer(network: Network, index: int) -> Callable[[dict[int, Tensor], int], Tensor]:
    slayer, layer, neuron = import_slayer(), network.layers[index], network.layers[index].neuron
    forward = [(p, _slayer_synapses(layer, p)) for p in network.feedforward(index)]
    loops = [_slayer_synapses(layer, p) for p in network.feedback(index)]
    bias = bias_of(layer).reshape(-1, *[1] * len(layer.shape)) if neuron.bias.any() else None
    delay = floats(per_channel(layer, layer.delay)) if layer.delay.any() else None

    def run(events: dict[int, Tensor], steps: int) -> Tensor:
        parts = [weighed(_slayer_pooled(events[p.source], p)) for p, weighed in forward]
        drive = sum(parts[1:], parts[0]) if parts else events[INPUT] / unit(layer).mean()
        drive = drive.expand(*drive.shape[:-1], steps)
        if neuron.codes_changes:
            level = slayer.dendrite.Sigma()(drive) if neuron.ports else drive
            if neuron.ports and not neuron.is_readout:
                level = functional.relu(level if bias is None else level + bias)
            output = (
                level if neuron.is_readout else slayer.axon.Delta(neuron.threshold.mean() / 64, 4096)(level)
            )
        else:
            drive = drive if bias is None else drive + bias
            decays = (1 - share for share in kept(layer))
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
    module.weight.data = weight_of(layer, projection).reshape(module.weight.shape)
    module.pre_hook_fx = lambda weight: weight  # they are quantised already
    return module


def _slayer(network: Network) -> Simulator:
    """A layer at a time over all steps, as SLAYER's blocks run."""
    layers = [_slayer_layer(network, index) for index in range(len(network.layers))]
    first = network.layers[0]
    fed_events = bool(first.projections) and first.neuron.codes_changes

    def simulate(inputs: Tensor, steps: int) -> Tensor:
        events = {INPUT: inputs / 4096 if fed_events else inputs}
        for index, layer in enumerate(layers):
            events[index] = layer(events, steps)
        return events[len(layers) - 1].sum(dim=-1)

    return simulate


LIBRARIES: dict[str, Callable[[Network], Simulator | None]] = {
    "SLAYER": _slayer,
    "SpikingJelly": partial(_stepwise, _jelly_neurons),
    "snnTorch": partial(_stepwise, _snntorch_neurons),
}
