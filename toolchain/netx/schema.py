"""The keys of a NetX file, for the reader and the writer alike. Fields bear the file's names.

    layer/0, layer/1, ...     a `LayerRecord` each, in order
    layer/N/neuron            a `toolchain.netx.neurons.NeuronRecord`
    simulation                `SimulationRecord`
    toolchain                 `Additions`: ours, and ignored by stock netx

Keys marked "ours" are additions too. Stock netx ignores keys that it does not know, and stops only at an
unknown neuron type. So a layer that it would run differently has _X after its neuron's type (CUBA_X,
SDNN_X), or a type that is ours altogether (SUBTRACTIVE).
"""

import json
from dataclasses import asdict, replace
from typing import Any, TypeVar

import numpy as np
from pydantic import Json, SerializeAsAny, ValidationError, field_validator, model_serializer, model_validator

from toolchain.network import Interface
from toolchain.network.interface import MAYBE_SEEN
from toolchain.netx import neurons
from toolchain.netx.records import Array, Integer, Number, Pair, Record, Sizes
from toolchain.support.errors import InputError, within
from toolchain.support.hdf5 import Tree
from toolchain.support.limits import check_limit
from toolchain.support.settings import describe

VERSION = 1
SPATIAL_TYPES = "conv", "convT", "pool", "unpool"
AnyNeuron = SerializeAsAny[neurons.NeuronRecord]


class ProjectionRecord(Record):
    """Dense, or with a stride a convolution. Arrays are in SLAYER's order: channels, height, width."""

    weight: Array
    stride: Pair | None = None
    padding: Pair | None = None
    dilation: Pair | None = None
    groups: Integer | None = None
    source: Integer | None = None  # ours: counts the layers with neurons; -1 is the input. Default: the last
    exponent: Integer | None = None  # ours: where it is not the one that SLAYER's number formats imply
    pool: Pair | None = None  # ours: the keys above spell out a sum pooling of this size, then synapses
    pooledDilation: Pair | None = None  # ours: the dilation of those synapses
    zeroTaps: Array | None = None  # ours: the kernel's border that stands for uneven padding, by axis and end
    extraPadding: Pair | None = None  # ours, as are the next four: the fields of a `Projection`
    spacing: Pair | None = None  # with this, the pooling is not spelt out
    unread: Pair | None = None
    unfed: Pair | None = None
    port: Integer | None = None
    sourceShape: Sizes | None = None  # ours: for a source that comes later, which also has an `exponent`


class Shaped(Record):
    type: str
    shape: Sizes


class Reshape(Shaped):
    """`flatten` and `average`, which have no neurons."""


class Input(Shaped):
    neuron: AnyNeuron | None = None
    weight: Number | None = None  # the host multiplies by this, and adds `bias`
    bias: Number | None = None
    neuronBias: Array | None = None  # ours
    delay: Array | None = None  # ours


class Weighted(Shaped, ProjectionRecord):
    """`dense`, `dense_rec` (once `recurrent`), and the `SPATIAL_TYPES`."""

    neuron: AnyNeuron | None = None
    bias: Array | None = None
    delay: Array | None = None
    weightImag: Array | None = None  # stored as weight/imag, and then `weight` is weight/real
    weight_rec: Array | None = None
    recWeight: Array | None = None  # its older name
    inFeatures: Integer | None = None  # these five repeat the weight's shape
    outFeatures: Integer | None = None
    inChannels: Integer | None = None
    outChannels: Integer | None = None
    kernelSize: Pair | None = None
    layerShape: Sizes | None = None  # ours: where the layer has other axes of size one than its type implies
    projection: dict[str, ProjectionRecord] | None = None  # ours: further sources, numbered from 1

    @model_validator(mode="before")
    @classmethod
    def _from_complex(cls, tree: Tree) -> Tree:
        parts = tree.get("weight")
        if isinstance(parts, dict) and parts.keys() == {"real", "imag"}:
            return {**tree, "weight": parts["real"], "weightImag": parts["imag"]}
        return tree

    @model_serializer(mode="wrap")
    def _to_complex(self, dump: Any) -> Tree:
        tree = dump(self)
        if self.weightImag is not None:
            tree["weight"] = {"real": tree["weight"], "imag": tree.pop("weightImag")}
        return tree


LayerRecord = Input | Reshape | Weighted


class SimulationRecord(Record):
    Ts: Number = 1
    tSample: Integer | None = None


class Additions(Record):
    version: Integer
    interface: Json[Interface]
    origin: str | None = None  # in words, what was assumed in making the network

    @field_validator("interface")
    @classmethod
    def _without_false_claim(cls, interface: Interface) -> Interface:
        """Release 0.1.0 called samples held-out that only calibration had not seen."""
        if interface.cnn is None:
            return interface
        measured_on = interface.cnn.measured_on.replace("held-out samples", MAYBE_SEEN)
        return replace(interface, cnn=replace(interface.cnn, measured_on=measured_on))


class NetFile(Record):
    layer: dict[str, LayerRecord]
    simulation: SimulationRecord | None = None
    toolchain: Additions | None = None


_LAYERS: dict[str, type[LayerRecord]] = {
    "input": Input,
    **dict.fromkeys(("flatten", "average"), Reshape),
    **dict.fromkeys(("dense", "dense_rec", "recurrent", *SPATIAL_TYPES), Weighted),
}
R = TypeVar("R", bound=Record)


def parse(tree: Tree) -> NetFile:
    """The file's records. Whatever the schema lacks is refused by name."""
    layers = tree.get("layer")
    if "toolchain" in tree:  # first, as a newer version may have keys that this one lacks
        tree = {**tree, "toolchain": parse_additions(tree["toolchain"])}
    if not isinstance(layers, dict) or not layers:
        raise InputError("it holds no layers, so it is not a NetX file")
    check_limit("it", len(layers), "layers")
    names = [str(index) for index in range(len(layers))]
    if strays := sorted(set(layers) - set(names), key=str):
        raise InputError(f"its layers are not numbered 0 to {names[-1]}: one is named {strays[0]!r}")
    return _validated(NetFile, {**tree, "layer": {name: _layer(name, layers[name]) for name in names}})


def parse_additions(tree: Any) -> Additions:
    version = np.asarray(tree.get("version") if isinstance(tree, dict) else None)
    if version.dtype.kind in "iuf" and (version > VERSION).any():
        raise InputError(
            f"it has format version {version}, and this snn-toolchain reads up to {VERSION}: upgrade"
        )
    return _validated(Additions, tree, "toolchain")


def additions_for(interface: Interface, origin: str = "") -> Additions:
    text: Any = json.dumps(asdict(interface), default=np.generic.item)
    return Additions(version=VERSION, interface=text, origin=origin or None)


def _layer(name: str, tree: Any) -> LayerRecord:
    with within(f"layer/{name}"):
        record = _record_for("layer", tree, _LAYERS)
        if "neuron" in tree:
            neuron = _record_for("neuron", tree["neuron"], neurons.BY_TYPE)
            tree = {**tree, "neuron": _validated(neuron, tree["neuron"], "neuron")}
        return _validated(record, tree)


def _record_for(what: str, tree: Any, records: dict[str, type[R]]) -> type[R]:
    kind = tree.get("type") if isinstance(tree, dict) else None
    if not isinstance(kind, str):
        raise InputError(f"the {what} has no type" + " (SLAYER exports a KWTA block so)" * (what == "layer"))
    if kind not in records:
        raise InputError(f"{what} type {kind!r} is not supported; these are: {', '.join(records)}")
    return records[kind]


def _validated(record: type[R], tree: Tree, *group: str) -> R:
    try:
        return record.model_validate(tree)
    except ValidationError as error:
        raise InputError(describe(error, "/", group)) from None
