"""Changes to how a network codes its values in time."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from toolchain.floating import Quantiser
from toolchain.network import FULL_DECAY, INPUT, Graded, Layer, Network
from toolchain.optimizing.weights import most_bias, steps_of

SLIGHT_LEAK = 0.15  # the share of a voltage that is lost over a whole window
FULL_RATE = 256  # the graded event that stands for a spike in every step
READOUT_UNIT = 64  # takes a threshold's place in a readout


def with_steps(network: Network, steps: int) -> Network:
    """The readout weighs the same shares of the window as before. Its scales are left to be fitted."""
    interface, stretch = network.interface, steps / steps_of(network)
    for index in network.output_indices:
        neuron: Any = network.layers[index].neuron
        if neuron.is_voltage_readout:
            network = network.with_neurons(index, voltage_decay=_over(neuron.voltage_decay, 1 / stretch))
    readout = replace(interface.readout, first_step=int(interface.readout.first_step * stretch))
    return replace(network, interface=replace(interface, steps=steps, readout=readout))


def may_have_longer_steps(network: Network) -> bool:
    return network.interface.encoding.kind == "raw" and all(
        layer.neuron.is_current_based and not layer.delay.any() for layer in network.layers
    )


def with_longer_steps(network: Network, steps: int, quantiser: Quantiser) -> Network:
    """The same stretch of an event recording in fewer steps, with the same time constants."""
    interface, length = with_steps(network, steps).interface, steps_of(network) / steps
    layers = []
    for layer in network.layers:
        neuron: Any = layer.neuron
        decays = {name: _over(getattr(neuron, name), length) for name in ("voltage_decay", "current_decay")}
        charge = neuron.current_decay.clip(1).mean() / decays["current_decay"].clip(1).mean()  # of an event
        most = most_bias(layer, quantiser)
        neuron = replace(neuron, bias=np.rint(neuron.bias * length).clip(-most, most), **decays)
        layers.append(_for_input_times(replace(layer, neuron=neuron), charge))
    step_ms = math.floor(1000 * (interface.step_ms or 1) * length) / 1000
    return Network(network.input_shape, tuple(layers), replace(interface, step_ms=step_ms))


def for_fewer_input_events(network: Network, share: float) -> Network:
    """A step holds one spike however many events fall in it, so longer steps leave only a share of them."""
    layers = (
        _for_input_times(layer, share) if any(p.source == INPUT for p in layer.projections) else layer
        for layer in network.layers
    )
    return replace(network, layers=tuple(layers))


def _for_input_times(layer: Layer, factor: float) -> Layer:
    neuron: Any = layer.neuron
    threshold, bias = np.rint(neuron.threshold * factor), np.rint(neuron.bias * factor)
    return replace(layer, neuron=replace(neuron, threshold=threshold.clip(neuron.threshold > 0), bias=bias))


def _over(decay: np.ndarray, steps: float) -> np.ndarray:
    """The decay that takes as much in one step as this one does in so many."""
    return np.rint(FULL_DECAY * (1 - (1 - decay / FULL_DECAY) ** steps))


def without_slight_leaks(network: Network) -> Network:
    """A leak costs a read and a multiply in every update, however little it takes."""
    for index, layer in enumerate(network.layers):
        decay: Any = getattr(layer.neuron, "voltage_decay", None)
        if decay is not None and 0 < decay.max() * steps_of(network) < SLIGHT_LEAK * FULL_DECAY:
            network = network.with_neurons(index, voltage_decay=0)
    return network


def input_sent_once(network: Network) -> Network | None:
    """The same events, if the first layers can keep a held input's sum as a current that never decays."""
    interface, layers = network.interface, list(network.layers)
    readers = [i for i, layer in enumerate(layers) if any(p.source == INPUT for p in layer.projections)]
    if interface.encoding.kind != "direct" or interface.steps == 1 or not readers:
        return None
    for index in readers:
        neuron: Any = layers[index].neuron
        keeps_none = neuron.is_current_based and (neuron.current_decay == FULL_DECAY).all()
        if not keeps_none or any(p.source != INPUT for p in layers[index].projections):
            return None
        layers[index] = replace(layers[index], neuron=replace(neuron, current_decay=0))
    encoding = replace(interface.encoding, kind="delta")
    return Network(network.input_shape, tuple(layers), replace(interface, encoding=encoding))


def as_graded(network: Network, quantiser: Quantiser) -> Network | None:
    """One step, in which each neuron sends its firing rate. The readout's scales are left to be fitted."""
    interface, readout = network.interface, network.interface.readout
    is_plain = all(
        layer.neuron.is_current_based
        and not (layer.neuron.is_graded or layer.neuron.threshold.ndim > 1 or network.feedback(index))
        and layer.projections
        for index, layer in enumerate(network.layers)
    )
    if not is_plain or interface.encoding.kind != "direct" or readout.heads or readout.kind == "softmax":
        return None
    layers = (_graded(layer, i == network.output_index, quantiser) for i, layer in enumerate(network.layers))
    readout = replace(readout, kind="last", first_step=0)
    return Network(network.input_shape, tuple(layers), replace(interface, steps=1, readout=readout))


def _graded(layer: Layer, is_output: bool, quantiser: Quantiser) -> Layer:
    neuron: Any = layer.neuron
    threshold = np.broadcast_to(
        neuron.threshold if neuron.has_threshold else READOUT_UNIT, layer.shape[0]
    ).clip(1)
    held = FULL_DECAY / max(neuron.current_decay.mean(), FULL_DECAY / 16)  # a steady input builds up so
    projections = []
    for p in layer.projections:
        gain = held * 2.0**p.exponent * (FULL_RATE if p.source == INPUT else 1)
        real = (p.weight.T * gain / threshold[p.fed_channels]).T
        exponent = quantiser.exponent_for(np.abs(real).max() / quantiser.most_weight)
        projections.append(replace(p, weight=quantiser.rounded(real / 2.0**exponent), exponent=exponent))
    bias = np.rint(FULL_RATE * layer.spread(neuron.bias).T / threshold).T
    bias = bias if neuron.bias.ndim > 1 else bias.reshape(len(bias), -1)[:, 0]
    return Layer(
        layer.shape, Graded(bias=bias, output="readout" if is_output else "relu"), tuple(projections)
    )
