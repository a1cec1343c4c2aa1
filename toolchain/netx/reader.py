"""From a NetX file to a Network."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from toolchain.network import INPUT, Encoding, Interface, Layer, Network, Neuron, Projection, Shape
from toolchain.network.geometry import Axis
from toolchain.network.shapes import as_grid, checked_shape, integers, shape_text
from toolchain.netx import neurons, synapses
from toolchain.netx.neurons import STOCK_SPIKE_EXP, SigmaDeltaRecord
from toolchain.netx.schema import (
    SPATIAL_TYPES,
    Input,
    LayerRecord,
    NetFile,
    ProjectionRecord,
    Reshape,
    Weighted,
    parse,
)
from toolchain.netx.stock import Finding, findings_in
from toolchain.support import hdf5
from toolchain.support.errors import InputError, within
from toolchain.support.limits import check_limit


class InputShapeUnknown(InputError):
    """The file leaves its input's shape open, which the data may settle."""

    channels: int


@dataclass(frozen=True)
class Loaded:
    """All that one reading of a file tells. It also serves as the file's path."""

    path: Path
    network: Network
    warnings: tuple[str, ...]  # where the chip computes otherwise than SLAYER
    findings: list[Finding]  # what stock netx would refuse or run differently

    def __fspath__(self) -> str:
        return str(self.path)


def load(path: Path | str, spike_exp: int | None = None, input_shape: Shape | None = None) -> Loaded:
    """`spike_exp` and `input_shape` (channels, height, width) stand in for what a file may not record."""
    with within(path):
        file = parse(tree := hdf5.load(path))
        network = _to_network(file, spike_exp, input_shape)
    return Loaded(Path(path), network, _warnings(network, file), findings_in(network, file, tree["layer"]))


def read(path: Path | str, spike_exp: int | None = None, input_shape: Shape | None = None) -> Network:
    """The network that SLAYER computes for this file."""
    return load(path, spike_exp, input_shape).network


def stock_findings(
    path: Path | str, spike_exp: int | None = None, input_shape: Shape | None = None
) -> list[Finding]:
    return load(path, spike_exp, input_shape).findings


def _warnings(network: Network, file: NetFile) -> tuple[str, ...]:
    notes = (
        f"The bias of {network.names[index]} acts on its voltage, as on the chip. SLAYER feeds a recurrent "
        "block's batch norm back into its current, and so gives other spikes. To keep that bias on the "
        "current, export the SLAYER model with `bench export`."
        for index, layer in enumerate(network.layers)
        if network.feedback(index) and neurons.loop_feeds_norm_back(layer.neuron)
    )
    # A file of ours means its bias that way, unless it was made from one of SLAYER's and says so.
    return tuple(note for note in notes if not file.toolchain or note in (file.toolchain.origin or ""))


def _to_network(file: NetFile, spike_exp: int | None, input_shape: Shape | None) -> Network:
    chain, exponent = None, _spike_exp(file, spike_exp)
    for name, record in file.layer.items():
        with within(f"layer/{name} ({record.type})"):
            check_limit("it", math.prod(record.shape), "neurons")
            chain = chain or _Chain(_input_shape(file, input_shape), exponent)
            chain.add(record, is_first=name == "0")
    assert chain is not None
    return Network(chain.input_shape, tuple(chain.layers), _interface(file, chain))


def _spike_exp(file: NetFile, given: int | None) -> int:
    """For the neurons that record none. In a file of ours, those have the stock one."""
    if given is None:
        return STOCK_SPIKE_EXP
    if not file.toolchain:
        return given
    recorded = {
        STOCK_SPIKE_EXP if record.neuron.spikeExp is None else record.neuron.spikeExp
        for record in file.layer.values()
        if not isinstance(record, Reshape) and isinstance(record.neuron, SigmaDeltaRecord)
    }
    if recorded and given not in recorded:
        raise InputError(
            f"it was made for a spike exponent of {min(recorded)}, not {given}: leave out --spike-exp, "
            "which is for files from SLAYER's own exporter"
        )
    return STOCK_SPIKE_EXP


class _Chain:
    """The layers read so far."""

    def __init__(self, input_shape: Shape, spike_exp: int) -> None:
        self.input_shape, self.spike_exp = checked_shape(input_shape), spike_exp
        check_limit("its input", math.prod(input_shape), "neurons")
        self.layers: list[Layer] = []
        self.averages: int | None = None  # of an average layer that nothing has read yet

    def shape_of(self, source: int) -> Shape:
        return self.input_shape if source == INPUT else self.layers[source].shape

    def add(self, record: LayerRecord, is_first: bool) -> None:
        if isinstance(record, Weighted):
            self.layers.append(self.weighted(record))
            self.averages = None
        elif isinstance(record, Reshape):
            size = math.prod(record.shape)
            given = self.averages or math.prod(self.shape_of(len(self.layers) - 1))
            if given % size or (record.type == "flatten" and size != given):
                raise InputError(f"it gives {size:,} values, which does not fit the {given:,} before it")
            self.averages = size if record.type == "average" else self.averages
        elif not is_first:
            raise InputError("an input layer must come first")
        elif record.neuron:
            neuron = self.neuron(record, record.neuronBias, self.input_shape)
            self.layers.append(Layer(self.input_shape, neuron, delay=_delay(record, self.input_shape)))

    def neuron(self, record: Input | Weighted, bias: Any, shape: Shape) -> Neuron:
        shaped = {key: _per_neuron(value, shape) for key, value in record.neuron or ()}
        stored = record.neuron and record.neuron.model_copy(update=shaped)
        return neurons.from_record(stored, _per_neuron(bias, shape), record.type == "input", self.spike_exp)

    def weighted(self, record: Weighted) -> Layer:
        is_dense = record.type not in SPATIAL_TYPES
        shape = (math.prod(record.shape),) if is_dense else checked_shape(record.shape)
        shape = checked_shape(record.layerShape or shape)
        loop = record.recWeight if record.weight_rec is None else record.weight_rec
        if (loop is not None) != (record.type in ("dense_rec", "recurrent")):
            raise InputError(
                "weight_rec is missing" if loop is None else "only a dense_rec layer has a weight_rec"
            )
        if record.neuron is None and record.type != "dense":
            raise InputError("neuron is missing")
        neuron, gain = self.neuron(record, record.bias, shape), record.neuron.gain if record.neuron else 0
        others = list((record.projection or {}).values())
        if loop is not None:
            others.insert(0, ProjectionRecord(weight=loop, source=len(self.layers)))
        sources = [(record, is_dense), *((other, other.stride is None) for other in others)]
        if record.weightImag is not None:
            if record.type == "pool":
                raise InputError("a pool layer has no complex weights")
            sources.insert(1, (record.model_copy(update={"weight": record.weightImag, "port": 1}), is_dense))
        projections = (self.projection(*source, shape, neuron, gain) for source in sources)
        return Layer(shape, neuron, tuple(projections), _delay(record, shape))

    def projection(
        self, record: ProjectionRecord, is_dense: bool, shape: Shape, neuron: Neuron, gain: int
    ) -> Projection:
        index = len(self.layers)
        source = index - 1 if record.source is None else record.source
        if source < INPUT or (source > index and None in (record.sourceShape, record.exponent)):
            raise InputError(f"it reads layer {source}, which does not come before it")
        given = record.sourceShape or (shape if source == index else self.shape_of(source))
        if self.averages and record.source is None:
            averaged = synapses.from_record(record, is_dense, source, (self.averages,), shape[0])
            projection = synapses.after_average(averaged, given)
        elif isinstance(record, Weighted) and record.type in SPATIAL_TYPES:
            projection = synapses.SPATIAL[record.type](record, source, given)
        else:
            projection = synapses.from_record(record, is_dense, source, given, math.prod(shape))
        sender = [*(layer.neuron for layer in self.layers), neuron, None][min(source, index)]
        exponent = neurons.implied_exponent(sender, neuron) if record.exponent is None else record.exponent
        exponent += gain
        return replace(projection, exponent=projection.exponent + exponent) if exponent else projection


def _per_neuron(values: Any, shape: Shape) -> Any:
    """Older exporters give a dense layer's values trailing axes of one, and a conv's values none."""
    for fitting in shape[:1], shape:
        if isinstance(values, np.ndarray) and values.squeeze().shape == (math.prod(fitting),):
            return values.reshape(fitting)
    return values


def _delay(record: Input | Weighted, shape: Shape) -> Any:
    return 0 if record.delay is None else _per_neuron(record.delay, shape)


def _input_shape(file: NetFile, given: Shape | None) -> Shape:
    first = file.layer["0"]
    reader = next((record for record in file.layer.values() if isinstance(record, Weighted)), None)
    is_image = reader is None or reader.type in SPATIAL_TYPES
    if isinstance(first, Input):
        # Older exporters give a vector three axes, and in either order. Neurons keep the shape that SLAYER
        # would flatten.
        is_flattened = first.neuron and any(record.type == "flatten" for record in file.layer.values())
        if not (is_image or is_flattened or file.toolchain) and max(first.shape) == math.prod(first.shape):
            return (max(first.shape),)
        return (1, *first.shape) if len(first.shape) == 2 else first.shape
    if given:
        return given
    if first.type == "flatten":
        return (math.prod(first.shape),)
    if not isinstance(first, Weighted):
        raise InputError("the file does not record the shape of its input")
    if not is_image:
        rows = len(first.weight) if first.weight.ndim > 1 else math.prod(first.shape)
        return (max(1, first.weight.size // rows),)
    return _image_shape(first)


def _image_shape(first: Weighted) -> Shape:
    """The input of a file that starts with a spatial layer. A conv or pool tells it only up to the stride."""
    kernel, (channels, *output) = synapses.kernel_of(first.weight), as_grid(first.shape)
    geometry = first.stride or (1, 1), first.padding or (0, 0), first.dilation or (1, 1)
    axes = list(map(Axis, (1, 1), kernel.shape[2:], *geometry))
    if first.type in ("convT", "unpool"):  # its input is the output of the conv that it transposes
        integers("stride", geometry[0], 1, 2**20)
        sizes = (axis.outputs for axis in map(Axis, output, kernel.shape[2:], *geometry))
        return (channels if first.type == "unpool" else len(kernel), *sizes)
    channels = channels if first.type == "pool" else kernel.shape[1] * (first.groups or 1)
    shape = (channels, *map(Axis.fewest_sources, axes, output))
    if any(axis.stride > 1 for axis in axes):
        unknown = InputShapeUnknown(
            f"the file does not record the shape of its input, and several fit ({shape_text(shape)} is "
            "one): give it with --input-shape"
        )
        unknown.channels = channels
        raise unknown
    return shape


def _interface(file: NetFile, chain: _Chain) -> Interface:
    if file.simulation and file.simulation.Ts != 1:
        raise InputError(f"its sampling time (simulation/Ts) is {file.simulation.Ts:g}, and must be 1")
    steps = file.simulation.tSample if file.simulation else None
    interface = file.toolchain.interface if file.toolchain else Interface(steps, _encoding(file, chain))
    averages = chain.averages
    return replace(interface, readout=replace(interface.readout, groups=averages)) if averages else interface


def _encoding(file: NetFile, chain: _Chain) -> Encoding:
    """What makes the data mean what it means to SLAYER. Its scale is the host's integer for 1.0."""
    first, layers = file.layer["0"], chain.layers
    if isinstance(first, Input) and first.neuron:
        scale = 2**neurons.WEIGHT_BITS if first.weight is None else first.weight
        return Encoding("direct", scale, first.bias or 0.0)
    if layers and layers[0].neuron.codes_changes:  # it expects events in the units of its own
        return Encoding("direct", 2 ** layers[0].neuron.event_bits)
    return Encoding(scale=1)
