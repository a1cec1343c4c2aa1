"""A layer's neurons as the kernel reads them: their form, their parameters, and their state at rest."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from toolchain.engine.dynamics import MODELS
from toolchain.engine.operation import Buffer
from toolchain.engine.packing import aligned, pack_neurons, whole
from toolchain.network import FULL_DECAY, STATE_BITS, STATE_SHIFT, Layer, Neuron, Shape
from toolchain.support.lanes import LANES, Number

NEVER = 2**31 - 1


@dataclass(frozen=True)
class Form:
    """What layers have in common if they share a compiled kernel. Without a model, it passes its input on."""

    model: type[Neuron] | None = None
    ports: int = 1
    parameters: tuple[str, ...] = ()
    states: tuple[str, ...] = ()  # those that outlast a step
    traits: tuple[tuple[str, Any], ...] = ()  # the neuron's options, and what follows from them
    rounding: str = "none"  # of the drive's fractions: "down", or "toward zero"


class Scales(NamedTuple):
    """A layer's powers of two, which may differ between layers of one form."""

    gained_bits: Number = 0  # from the summed input to the state's units
    dropped_bits: Number = 0
    wrapped_bits: Number = 0  # the high ones that Lava's conv loses of its sum
    norm_exp: Number = 0
    imag_norm_exp: Number = 0


class Table(NamedTuple):
    """Each vector of neurons has a row for its fan-out and for each parameter. Equal vectors share them."""

    rows: Buffer
    starts: Buffer


def exponent_of(layer: Layer) -> int:
    """The drive counts 2**exponent times."""
    return min((p.exponent for p in layer.projections), default=0)


def scales_of(layer: Layer) -> Scales:
    exponent, neuron = exponent_of(layer), layer.neuron
    shift, wraps = neuron.input_shift + exponent, len(layer.projections) == 1 and layer.kind == "conv"
    norms = {name: getattr(neuron, name) for name in neuron.options() if name in Scales._fields}
    return Scales(max(shift, 0), max(-shift, 0), (32 - STATE_BITS) * (wraps and exponent == 0), **norms)


def form_of(layer: Layer) -> Form:
    neuron, scales = layer.neuron, scales_of(layer)
    neuron.entry_in(MODELS, "the engine")
    # The kernel keeps a residue within its activation.
    states = tuple(name for name, lasts in neuron.states.items() if np.any(lasts) and name != "residue")
    traits = {name: getattr(neuron, name) for name, choices in neuron.options().items() if choices} | {
        "sends": neuron.sends,
        "has_threshold": neuron.has_threshold,
        "leaks": "voltage" in states and bool(neuron.parameters["voltage_decay"].any()),
        "normalises": scales.norm_exp != 0 and neuron.input_shift == STATE_SHIFT,  # others always do
    }
    rounding = "down" if neuron.rounds_each_projection else "toward zero" if scales.dropped_bits else "none"
    ports = len(neuron.ports) if layer.projections else 1
    return Form(type(neuron), ports, tuple(_rows(neuron)), states, tuple(traits.items()), rounding)


def _rows(neuron: Neuron) -> dict[str, np.ndarray]:
    """In the state's units. A decay becomes the share that is kept."""
    rows = {}
    for name, values in neuron.used_parameters.items():
        if name.endswith("_decay"):
            rows[name.replace("_decay", "_keep")] = FULL_DECAY - values
        elif name != "initial":
            rows[name] = values if name in neuron.FACTORS else values << neuron.parameter_shift
    return rows


def state_at_rest(layer: Layer, form: Form) -> np.ndarray:
    """As (vectors, states, lanes)."""
    state = np.zeros((whole(layer.size) // LANES, len(form.states), LANES), np.int32)
    if "initial" in layer.neuron.parameters:
        initial = layer.neuron.parameters["initial"] << layer.neuron.parameter_shift
        state[:, :1] = pack_neurons(layer.spread(initial))
    return state


def table_of(shape: Shape, fan_out: np.ndarray | None, layer: Layer | None) -> Table:
    rows = {} if layer is None else {name: layer.spread(row) for name, row in _rows(layer.neuron).items()}
    packed = pack_neurons(np.broadcast_to(0, shape) if fan_out is None else fan_out, *rows.values())
    if rows:  # the lanes beyond the last neuron must stay silent
        packed[-1, 1 + [*rows].index("threshold"), math.prod(shape) - (len(packed) - 1) * LANES :] = NEVER
    # Away from the borders, a conv's vectors repeat after two positions.
    period = math.lcm(2 * shape[0], LANES) // LANES
    is_new = np.ones(whole(len(packed), period), bool)
    is_new[period : len(packed)] = (packed[period:] != packed[:-period]).any(axis=(1, 2))
    own = np.where(is_new, np.cumsum(is_new) - 1, 0).reshape(-1, period)
    starts = np.maximum.accumulate(own).ravel()[: len(packed)] * packed[0].size
    return Table(aligned(packed[is_new[: len(packed)]]), starts.astype(np.int32))
