"""One SLAYER synapse as a projection. The synapse is rounded in place, to compute what the chip does."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from toolchain.lava_bridge.compat import import_slayer
from toolchain.network import INPUT, Layer, Projection, Shape, as_grid
from toolchain.network.geometry import transposed
from toolchain.netx.schema import ProjectionRecord
from toolchain.netx.synapses import SPATIAL
from toolchain.slayer.blocks import Note
from toolchain.support.errors import InputError

# As a NetX file names them.
_TYPES = {"Conv": "conv", "ConvTranspose": "convT", "Pool": "pool", "Unpool": "unpool"}


def _type_of(synapse: Any) -> str | None:
    classes, real = import_slayer().synapse, getattr(synapse, "real", synapse)
    return next((kind for name, kind in _TYPES.items() if isinstance(real, getattr(classes, name))), None)


def is_spatial(synapse: Any) -> bool:
    return _type_of(synapse) is not None


def weights_of(synapse: Any, neuron: Any, note: Note) -> tuple[np.ndarray, float]:
    """The synapse's whole weights, and the one of them that stands for 1.0."""
    weight = synapse.weight.detach()  # after a forward pass, which refreshes it under weight norm
    if not weight.isfinite().all():
        raise InputError("its weights hold NaN or infinity")
    used = (synapse.pre_hook_fx(weight) if synapse.pre_hook_fx else weight).detach()
    units = (
        unit for unit in _weight_units(synapse, neuron) if torch.equal(used * unit, (used * unit).round())
    )
    if (unit := next(units, None)) is None:
        note("weights rounded to 8 bits, as it was trained without quantisation")
        used, unit = neuron.quantize_8bit(used), neuron.w_scale
    # The check may run in float64, where weight norm can put a weight on the other side of a rounding step.
    synapse.pre_hook_fx = lambda latest: used.to(latest.dtype).reshape(latest.shape)
    return (used * unit).round().numpy(), unit


def _weight_units(synapse: Any, neuron: Any) -> list[float]:
    """The scale of a quantiser of SLAYER's kind, which may be the user's own, and then the neuron's."""
    trial = torch.ones(1, 1, 1, 1, 1)
    try:
        return [float(synapse.pre_hook_fx(trial, descale=True) / synapse.pre_hook_fx(trial)), neuron.w_scale]
    except (TypeError, RuntimeError):
        return [neuron.w_scale]


def projection_of(synapse: Any, weight: np.ndarray, shape: Shape) -> Projection:
    """From all that the synapse reads, which has this shape."""
    if (kind := _type_of(synapse)) is None:
        return Projection(INPUT, shape, weight.reshape(len(weight), -1))
    geometry = {key: getattr(synapse, key) for key in ("stride", "padding", "dilation", "groups")}
    return SPATIAL[kind](ProjectionRecord(weight=weight, **geometry), INPUT, shape)


def share_of(whole: Projection, start: int, source: int, shape: Shape, unread: tuple[int, int]) -> Projection:
    """The weights of `whole` that read a source, whose channels lie from `start` on in its flat input."""
    channels, pixels = shape[0] - sum(unread), math.prod(shape[1:])
    own: Any = {"source": source, "source_shape": shape, "unread": unread}
    if whole.is_dense:
        return replace(whole, weight=whole.weight[:, start : start + channels * pixels], **own)
    return replace(whole, **whole.stretch(1, start // pixels, start // pixels + channels) | own)


def as_image(layer: Layer, shape: Shape) -> Layer:
    """A dense layer with its neurons in this shape. Its weights are then a transposed conv of one pixel."""

    def shaped(values: np.ndarray) -> np.ndarray:
        return values.reshape(shape) if values.ndim else values

    neuron = replace(
        layer.neuron, **{name: shaped(values) for name, values in layer.neuron.parameters.items()}
    )
    pixels = as_grid(shape)[1:]
    projections = (
        replace(p, **transposed(p.weight.T.reshape(-1, *shape), pixels)) for p in layer.projections
    )
    return Layer(shape, neuron, tuple(projections), shaped(layer.delay))


def exponent_of(ratio: float) -> int:
    if ratio <= 0 or not math.log2(ratio).is_integer():
        raise InputError(f"its scales differ from its input's by {ratio:g}, which is no power of two")
    return int(math.log2(ratio))
