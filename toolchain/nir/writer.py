"""From a Network to a NIR graph, whose metadata lets our reader restore every integer."""

import io
from functools import partial
from inspect import signature
from pathlib import Path
from typing import Any

import nir
import numpy as np

from toolchain.network import FULL_DECAY, INPUT, Cuba, Layer, Network, Projection, Subtractive
from toolchain.network.geometry import ungrouped
from toolchain.netx.schema import additions_for
from toolchain.nir.reader import OWN_SCALE, VARIANT_FLAGS
from toolchain.nir.rules import check_time_step
from toolchain.support.errors import InputError
from toolchain.support.files import write_whole

DEFAULT_DT = 1e-4  # what snnTorch's importer assumes
_NO_DECAY = 1e-6  # stands for a decay of 0, as a time constant must be finite


def write(network: Network, path: Path | str, dt: float | None = None) -> None:
    """Write a .nir file whose time constants are for steps of `dt` seconds."""
    dt = DEFAULT_DT if dt is None else dt
    check_time_step(dt)
    if "type_check" not in signature(nir.NIRGraph).parameters:
        raise InputError(
            'this needs a newer nir than Sinabs allows: run pip install "nir>=1.0.7", in an environment of '
            "its own if you use Sinabs"
        )
    for name, layer in zip(network.names, network.layers, strict=True):
        if lacking := _lacking(layer):
            raise InputError(f"layer {name} cannot be written as NIR, which has no {lacking}")
    if network.output_indices != (len(network.layers) - 1,):
        raise InputError("the network cannot be written as NIR: only the last layer can be its output")
    builder, image = _Builder(network, dt), io.BytesIO()
    metadata = {"dt": dt, "toolchain": additions_for(network.interface).tree()}
    nir.write(image, nir.NIRGraph(builder.nodes, builder.edges, metadata=metadata, type_check=False))
    write_whole(path, image.getbuffer())


def _lacking(layer: Layer) -> str | None:
    neuron: Any = layer.neuron
    if type(neuron) not in _RESETS:
        return neuron.family
    if not all(projection.evenly_padded().is_plain for projection in layer.projections):
        return "upsampling, cropping, concatenation or split of channels"
    if neuron.sends == "signed" or neuron.event_bits:
        return "graded or signed spikes"
    if neuron.current_bias.any() and (neuron.current_bias.ndim > 1 or not layer.projections):
        return "bias on a current other than one for each channel of its synapses"
    return "rounding of a normalised current" if getattr(neuron, "norm_exp", 0) else None


def _has_plain_bias(layer: Layer) -> bool:
    """Whether the bias can join the weights, where more tools read it than as a resting voltage."""
    neuron: Any = layer.neuron
    fits = bool(layer.projections) and neuron.bias.ndim < 2 and (neuron.current_decay == FULL_DECAY).all()
    return fits or not neuron.bias.any()


def _synapse_bias(layer: Layer) -> Any:
    neuron: Any = layer.neuron
    bias = neuron.bias if neuron.bias.any() and _has_plain_bias(layer) else neuron.current_bias
    return bias if bias.any() else 0


def _is_leaky(layer: Layer) -> bool:
    neuron: Any = layer.neuron
    return bool(
        neuron.voltage_decay.any() or (neuron.current_decay < FULL_DECAY).any() or not _has_plain_bias(layer)
    )


class _Builder:
    def __init__(self, network: Network, dt: float) -> None:
        self.network, self.dt = network, dt
        self.nodes: dict[str, Any] = {"input": nir.Input(np.array(network.input_shape))}
        self.edges: list[tuple[str, str]] = []
        outputs = {INPUT: "input"}
        for index, (name, layer) in enumerate(zip(network.names, network.layers, strict=True)):
            self.nodes[name] = self.neurons(layer)
            if len(network.blocks) < len(network.layers):  # NIR leaves open which edge closes a loop
                self.nodes[name].metadata["layer"] = index
            if not layer.projections:
                scale = nir.Scale(np.full(layer.shape, 1 / OWN_SCALE))
                self.edges.append((self.after("input", f"{name}_scale", scale), name))
            for number, projection in enumerate(layer.projections):
                is_loop = projection in network.feedback(index)
                source = network.names[projection.source] if is_loop else outputs[projection.source]
                bias = _synapse_bias(layer) if number == 0 else 0
                self.edges.append((self.synapses(source, f"{name}_{number}", projection, bias), name))
            delay = nir.Delay(layer.spread(layer.delay) * dt)
            outputs[index] = self.after(name, f"{name}_delay", delay) if layer.delay.any() else name
        self.after(outputs[network.output_index], "output", nir.Output(np.array(network.output_layer.shape)))

    def after(self, source: str, name: str, node: Any) -> str:
        self.nodes[name] = node
        self.edges.append((source, name))
        return name

    def synapses(self, last: str, name: str, projection: Projection, bias: Any) -> str:
        grid, projection = projection.pooled_grid, projection.evenly_padded()
        weight = projection.weight * 2.0**projection.exponent / OWN_SCALE
        bias = np.broadcast_to(bias, len(weight)) / OWN_SCALE
        metadata = {"exponent": projection.exponent} if projection.exponent else {}
        if projection.pool != (1, 1):
            pool = np.array(projection.pool)
            last = self.after(last, f"{name}_pool", nir.SumPool2d(pool, pool, np.zeros(2, int)))
        if not projection.is_dense:
            # The nir package's check of shapes knows no groups.
            geometry = projection.stride, projection.padding, projection.dilation
            node = nir.Conv2d(
                grid[1:], ungrouped(weight, projection.groups), *geometry, 1, bias, metadata=metadata
            )
            return self.after(last, f"{name}_weights", node)
        if len(projection.source_shape) > 1:
            last = self.after(last, f"{name}_flatten", nir.Flatten({"input": np.array(grid)}, 0, -1))
        dense = partial(nir.Affine, bias=bias) if bias.any() else nir.Linear
        return self.after(last, f"{name}_weights", dense(weight, metadata=metadata))

    def neurons(self, layer: Layer) -> Any:
        neuron: Any = layer.neuron
        current, voltage = (
            np.maximum(layer.spread(decay), _NO_DECAY) / FULL_DECAY
            for decay in (neuron.current_decay, neuron.voltage_decay)
        )
        keys: dict[str, Any] = {"metadata": _metadata(layer)}
        if not neuron.is_readout:
            keys["v_threshold"] = layer.spread(neuron.threshold) / OWN_SCALE
        if not _is_leaky(layer):
            r = np.full(layer.shape, 1 / self.dt if any(map(_is_leaky, self.network.layers)) else 1.0)
            return (nir.I if neuron.is_readout else nir.IF)(r=r, **keys)
        drift = layer.spread(neuron.bias) / OWN_SCALE * (not _has_plain_bias(layer))
        keys |= {"r": 1 / voltage, "v_leak": drift / voltage}
        if (current == 1).all():
            return (nir.LI if neuron.is_readout else nir.LIF)(tau=self.dt / voltage, **keys)
        keys |= {"tau_mem": self.dt / voltage, "tau_syn": self.dt / current, "w_in": 1 / current}
        return (nir.CubaLI if neuron.is_readout else nir.CubaLIF)(**keys)


def _metadata(layer: Layer) -> dict[str, Any]:
    metadata: dict[str, Any] = {} if layer.projections else {"driven_by_host": True}
    return metadata if layer.neuron.is_readout else metadata | _RESETS[type(layer.neuron)](layer.neuron)


def _subtraction(neuron: Subtractive) -> dict[str, Any]:
    flags = {flag: getattr(neuron, flag) for flag in VARIANT_FLAGS}
    reset = {"reset": "subtract" if neuron.reset == "late" else "subtract-now", "rule": neuron.reset}
    return flags | reset | {"initial": neuron.initial.tolist()}


# The neurons that NIR can hold, each with the metadata that says how it resets.
_RESETS: dict[type, Any] = {
    Cuba: lambda neuron: {"reset": "zero", "rule": "pause" if neuron.pauses else "zero"},
    Subtractive: _subtraction,
}
