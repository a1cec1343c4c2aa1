"""From a Network to a NetX file that stock netx either runs identically or stops at."""

from pathlib import Path
from typing import Any

import numpy as np

from toolchain.network import INPUT, Layer, Network, Projection
from toolchain.netx import neurons, synapses
from toolchain.netx.schema import (
    Input,
    LayerRecord,
    NetFile,
    ProjectionRecord,
    Reshape,
    SimulationRecord,
    Weighted,
    additions_for,
)
from toolchain.netx.stock import Finding, findings_in
from toolchain.support import hdf5


def write(network: Network, path: Path | str, origin: str = "", *, compress: bool = True) -> None:
    """`origin` is kept in the file: what was assumed in making the network."""
    hdf5.save(_to_records(network, origin).tree(), path, compress)


def findings_for(network: Network) -> list[Finding]:
    """Where stock netx would stop at the file that `write` makes."""
    return findings_in(network, _to_records(network))


def beyond_stock(network: Network) -> list[str]:
    """The same in words. Empty if stock netx runs the file."""
    return list(map(str, findings_for(network)))


def _to_records(network: Network, origin: str = "") -> NetFile:
    records: list[LayerRecord] = [_input(network)]
    for index, layer in enumerate(network.layers):
        if layer.projections:
            record = _weighted(network, index)
            if record.type != "conv" and len(records[-1].shape) > 1:
                records.append(Reshape(type="flatten", shape=(int(np.prod(records[-1].shape)), 1, 1)))
            records.append(record)
    interface = network.interface
    file = NetFile(
        layer={str(position): record for position, record in enumerate(records)},
        simulation=SimulationRecord(tSample=interface.steps) if interface.steps else None,
        toolchain=additions_for(interface, origin),
    )
    stored = [record.neuron for record in records if not isinstance(record, Reshape) and record.neuron]
    for index in {finding.layer for finding in findings_in(network, file)}:
        if network.layers[index].neuron.is_stock:  # a type that stock netx does not know makes it stop
            stored[index].mark_as_own()
    return file


def _input(network: Network) -> Input:
    first, encoding = network.layers[0], network.interface.encoding
    if first.projections:
        return Input(type="input", shape=network.input_shape)
    return Input(
        type="input",
        shape=network.input_shape,
        neuron=neurons.to_record(first.neuron, is_input=True),
        weight=encoding.scale,
        bias=encoding.offset,
        neuronBias=_per_channel(first, first.neuron.bias),
        delay=_per_channel(first, first.delay),
    )


def _weighted(network: Network, index: int) -> Weighted:
    layer = network.layers[index]
    first, *others = layer.projections
    if first in network.feedback(index) and all(p.is_dense for p in layer.projections):  # the loop goes last
        first, *others = *others, first
    keys, extras = _synapses(network, index, first), [_synapses(network, index, other) for other in others]
    weight = keys["weight"]
    if extras and _is_imaginary_part(extras[0], keys):
        keys["weightImag"] = extras.pop(0)["weight"]
    if not first.is_dense:
        keys |= {"type": "conv", "shape": layer.grid, "kernelSize": weight.shape[2:]}
        keys |= {"inChannels": first.pooled_grid[0], "outChannels": len(weight)}
    else:
        keys |= {"type": "dense", "shape": (layer.size,)}
        keys |= {"inFeatures": weight.shape[1], "outFeatures": len(weight)}
        if len(extras) == 1 and extras[0].keys() == {"weight", "source"} and extras[0]["source"] == index:
            keys |= {"type": "dense_rec", "weight_rec": extras.pop()["weight"]}
    return Weighted(
        layerShape=None if layer.shape == keys["shape"] else layer.shape,
        neuron=neurons.to_record(layer.neuron, is_input=False),
        bias=_per_channel(layer, layer.neuron.bias),
        delay=_per_channel(layer, layer.delay),
        projection={str(number): ProjectionRecord(**extra) for number, extra in enumerate(extras, 1)} or None,
        **keys,
    )


def _synapses(network: Network, index: int, projection: Projection) -> dict[str, Any]:
    keys, source = synapses.to_keys(projection), projection.source
    sender = None if source == INPUT else network.layers[source].neuron
    if source != index - 1:
        keys["source"] = source
    if source > index:
        keys["sourceShape"] = projection.source_shape
    if source > index or projection.exponent != neurons.implied_exponent(
        sender, network.layers[index].neuron
    ):
        keys["exponent"] = projection.exponent
    return keys


def _is_imaginary_part(keys: dict[str, Any], real: dict[str, Any]) -> bool:
    """Whether two projections differ in nothing but their weights and their port."""
    wanted = real | {"weight": keys["weight"], "port": 1}
    is_alike = keys.keys() == wanted.keys() and all(np.array_equal(keys[key], wanted[key]) for key in keys)
    return is_alike and "port" not in real and keys["weight"].shape == real["weight"].shape


def _per_channel(layer: Layer, values: np.ndarray) -> np.ndarray | None:
    """Stock netx wants a bias or a delay for each channel, and none where all are zero."""
    if not values.any():
        return None
    return values if values.ndim else np.full(layer.shape[0], values)
