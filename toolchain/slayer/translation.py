"""A traced SLAYER model as a Network."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch

from toolchain.network import (
    INPUT,
    Head,
    Interface,
    Layer,
    Network,
    Neuron,
    Projection,
    Readout,
    Shape,
    SigmaDelta,
)
from toolchain.network.preprocessing import Operation, preprocessed
from toolchain.network.shapes import as_grid, shape_text
from toolchain.netx.synapses import after_average
from toolchain.slayer import blocks, synapses
from toolchain.slayer.host import followed_by
from toolchain.slayer.modules import at_rest, kind_of
from toolchain.slayer.resonators import parts_of
from toolchain.slayer.wiring import Call, Part, Wiring
from toolchain.support.errors import InputError, within


@dataclass(frozen=True)
class _Signal:
    """What a call gives out."""

    layer: int
    shape: Shape  # of that layer
    unit: float  # the integer that stands for 1.0
    channels: int  # as SLAYER counts them
    averages: int | None = None


class Translation:
    """The model's `network`, and copies of its blocks: `rounded` as the chip holds them, and `unrounded`."""

    def __init__(
        self,
        wiring: Wiring,
        interface: Interface | None,
        input_scale: float | None,
        dropped_bits: int = 0,
    ) -> None:
        """Sigma-delta events lose `dropped_bits` of their fraction, and their sums gain that much range."""
        self.wiring, self.dropped_bits = wiring, dropped_bits
        input_shape, interface = wiring.input_shape, interface or Interface()
        traced = torch.nn.ModuleList(call.block for call in wiring.calls)
        self.rounded, self.unrounded = at_rest(traced), at_rest(traced)
        self.encoding = interface.encoding
        self._encode(input_shape, input_scale)
        self.layers: list[Layer] = []
        self.units: dict[str, float] = {}  # of each block that became a layer, by name
        self.changes: dict[str, list[str]] = {}  # what was rounded, and in which blocks
        self.signals = {INPUT: _Signal(INPUT, input_shape, self.input_unit, input_shape[0])}
        for index, call in enumerate(self.wiring.calls):
            with within(f"block {call.name} ({kind_of(call.block)})"):
                self.signals[index] = self._add(replace(call, block=self.rounded[index]))
        readout, steps = self._readout(interface.readout), interface.steps or self.wiring.steps
        interface = replace(interface, steps=steps, encoding=self.encoding, readout=readout)
        self.network = Network(input_shape, tuple(self.layers), interface)

    @property
    def notes(self) -> list[str]:
        notes = [f"{', '.join(dict.fromkeys(names))}: {change}." for change, names in self.changes.items()]
        if self.wiring.shifts:
            notes.append("Compared with delay_shift=False: the steps that it adds count as pipeline depth.")
        if self.dropped_bits:
            exponent = SigmaDelta.spike_exp - self.dropped_bits
            notes.append(f"The spike exponent is lowered to {exponent}, to keep sigma-delta sums in 24 bits.")
        if self.encoded:
            functions = ", ".join(operation.function for operation in self.encoded)
            notes.append(f"The file's encoding holds the preprocessing: {functions}.")
        outputs = ", ".join(self.wiring.calls[index].name for index in self.wiring.outputs)
        if len(self.wiring.outputs) > 1:
            notes.append(f"The outputs are joined in this order: {outputs}.")
        if self.wiring.left_to_host:
            notes.append(f"Left to the host, after {outputs}: {', '.join(self.wiring.left_to_host)}.")
        return notes

    def _note(self, call: Call, change: str) -> None:
        self.changes.setdefault(change, []).append(call.name)

    def _encode(self, shape: Shape, scale: float | None) -> None:
        """Settle the part of the preprocessing that is `encoded`, and the host's integers for its result.

        An `encoded` 1.0 is sent as `input_scale`, and a 1.0 that a block reads as `input_unit`.
        """
        first, operations = self.wiring.calls[0].block, self.wiring.preprocessing
        scale = scale or (self.encoding.scale if self.encoding.is_graded else None)
        gain = _gain_of(operations, scale) if scale and kind_of(first) != "Input" else None
        self.encoded = () if gain else operations
        if self.encoded and self.encoding.kind in ("rate", "delta"):
            functions = ", ".join(operation.function for operation in operations)
            raise InputError(
                f"the model's preprocessing ({functions}) cannot follow {self.encoding.kind} encoding"
            )
        self.input_scale = scale or _default_scale(first, operations, shape, self.dropped_bits)
        self.input_unit = self.input_scale / (gain or 1)
        is_scaled = self.encoding.kind == "raw" and (self.input_scale != 1 or kind_of(first) == "Input")
        kind: Any = "direct" if is_scaled else self.encoding.kind
        self.encoding = replace(self.encoding, kind=kind, scale=self.input_scale)
        if self.encoded:
            self.encoding = followed_by(self.encoding, self.encoded, shape)

    def _readout(self, given: Readout) -> Readout:
        outputs = [self.signals[index] for index in self.wiring.outputs]
        if len(outputs) > 1 and any(output.averages for output in outputs):
            raise InputError(
                "an Average block can end a model only if it has one output: average on the host"
            )
        # Outputs keep the units that they have with no bits dropped.
        gains = [
            2.0 ** (self.dropped_bits * self.layers[each.layer].neuron.codes_changes) for each in outputs
        ]
        if [output.layer for output in outputs] == [len(self.layers) - 1]:
            given = replace(given, scale=tuple(gains[0] * scale for scale in given.scale))
        elif not given.heads:
            heads = (Head(output.layer, (gain,)) for output, gain in zip(outputs, gains, strict=True))
            given = replace(given, heads=tuple(heads))
        return replace(given, groups=outputs[0].averages or given.groups)

    def _add(self, call: Call) -> _Signal:
        block, kind = call.block, kind_of(call.block)
        if kind not in blocks.KINDS:
            raise InputError(f"it is not supported; these blocks are: {', '.join(blocks.KINDS)}")
        first = self.signals[call.parts[0].source]
        is_whole = call.parts[0].channels == range(first.channels) and len(call.parts) == 1
        if kind in ("Input", "Average") and not is_whole:
            raise InputError(
                "it reads a sum, a slice or a concatenation, which only a block with weights can"
            )
        if kind == "Average":
            return replace(first, channels=block.num_outputs, averages=block.num_outputs)
        neuron, gain = blocks.neuron_of(block, kind, partial(self._note, call))
        if neuron.codes_changes:
            neuron = blocks.with_fewer_bits(block, neuron, self.dropped_bits)
        shape = call.shape if _is_spatial(call) else (math.prod(call.shape),)
        unit = blocks.output_unit(block, neuron)
        own = _Signal(len(self.layers), first.shape if kind == "Input" else shape, unit, call.shape[0])
        self.signals[index := len(self.signals) - 1] = own
        if kind == "Input":
            self.encoding = blocks.encoding_of(block, self.encoding, partial(self._note, call))
        projections = [
            replace(projection, exponent=projection.exponent + gain, port=port)
            for synapse, parts, read_shape in _synapses(call, index)
            for port, real in enumerate(parts_of(synapse))
            for projection in self._projections(call, real, parts, read_shape, neuron)
        ]
        delay = 0 if block.delay is None else block.delay.delay.detach().floor().numpy()
        layer = Layer(own.shape, neuron, tuple(projections), delay)
        if kind == "Dense" and (image := self._image_read_from(index, layer)):
            layer, own = synapses.as_image(layer, image), replace(own, shape=image)
        self.layers.append(layer)
        self.units[call.name] = own.unit
        return own

    def _image_read_from(self, index: int, layer: Layer) -> Shape | None:
        """The shape in which a later conv reads a dense layer, as in a decoder, if the layer can take it."""
        if any(math.prod(projection.source_shape[1:]) > 1 for projection in layer.projections):
            return None
        for call in self.wiring.calls:
            is_image = math.prod(call.read_shape) == layer.size != call.read_shape[0]
            if is_image and _is_spatial(call) and Part(index, range(layer.size), 0) in call.parts:
                return call.read_shape
        return None

    def _projections(
        self, call: Call, synapse: Any, parts: tuple[Part, ...], read_shape: Shape, neuron: Neuron
    ) -> list[Projection]:
        weight, unit = synapses.weights_of(synapse, call.block.neuron, partial(self._note, call))
        whole, projections = synapses.projection_of(synapse, weight, read_shape), []
        for part in parts:
            source = self.signals[part.source]
            shape = (source.averages,) if source.averages else source.shape
            unread = part.channels.start, source.channels - part.channels.stop
            is_reshaped = not whole.is_dense and as_grid(shape)[1:] != as_grid(read_shape)[1:]
            if is_reshaped or (any(unread) and (source.averages or source.channels != shape[0])):
                raise InputError(
                    f"it reads values of shape {shape_text(shape)} as {shape_text(read_shape)}, "
                    "which NetX cannot hold"
                )
            projection = synapses.share_of(whole, part.start, source.layer, shape, unread)
            if source.averages:
                projection = after_average(projection, source.shape)
            exponent = synapses.exponent_of(blocks.drive_unit(call.block, neuron) / (unit * source.unit))
            projections.append(replace(projection, exponent=projection.exponent + exponent))
        return projections


def _is_spatial(call: Call) -> bool:
    return synapses.is_spatial(getattr(call.block, "synapse", None))


def _synapses(call: Call, index: int) -> list[tuple[Any, tuple[Part, ...], Shape]]:
    """Each of the block's synapses, with what it reads and the shape of that."""
    block, kind = call.block, kind_of(call.block)
    if kind != "Recurrent":
        return [] if kind == "Input" else [(block.synapse, call.parts, call.read_shape)]
    loop = (Part(index, range(call.shape[0]), 0),)
    return [(block.input_synapse, call.parts, call.read_shape), (block.recurrent_synapse, loop, call.shape)]


def _gain_of(operations: tuple[Operation, ...], scale: float) -> float | None:
    """The factor that the preprocessing amounts to, if the weights' exponent can hold it at this scale."""
    match operations:
        case (Operation("multiply", (gain,)), Operation("rint")) if gain == scale:  # as the host does
            return gain
        case (Operation("multiply" | "divide" as function, (number,)),) if number > 0:
            gain = number if function == "multiply" else 1 / number
            return gain if math.log2(gain / scale).is_integer() else None
    return None


def _default_scale(first: Any, operations: tuple[Operation, ...], shape: Shape, dropped_bits: int) -> float:
    """Whole numbers count as they are. Fractions, and what sigma-delta blocks read, are graded events."""
    counts = preprocessed(np.broadcast_to(np.arange(4.0), (1, *shape, 4)), operations)
    neuron = getattr(first, "neuron", None)
    if hasattr(neuron, "delta"):
        return first.neuron.s_scale >> dropped_bits
    return neuron.s_scale if neuron and (counts % 1).any() else 1
