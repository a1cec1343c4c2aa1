"""Export a SLAYER model, and check the file against it.

This avoids the faults of SLAYER's own exporter, and of loading a state dict. SLAYER:

- writes stale weights for an `Affine` block with weight norm;
- drops the bias of an `Affine` block with a batch norm, and a sigma-delta neuron's `set_bias`;
- writes a `Recurrent` block's bias on the voltage, or none, where it trained one on the current. Ours stays
  on the current, which is beyond stock netx unless `current_decay` is 1;
- drops the batch norms of a resonate-and-fire block, and fails on its `Conv` and `Pool`;
- silently cuts a fractional sigma-delta threshold, which we round and report;
- writes `Pool` and `Affine(dynamics=False)` in a form that stock netx refuses or misreads;
- draws the delays and per-neuron decays of a fresh model anew, in place of the saved ones.

The host rounds and clips as an `Input` block does, which is exact for spikes or if the block's weight is a
multiple of 1/2. SLAYER runs with `delay_shift=False`, since that shift only imitates the pipeline.
"""

from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn

from toolchain import netx
from toolchain.agreement import Agreement, Disagreement, probe, probe_steps, write_checked
from toolchain.network import Interface, Network, Shape, SigmaDelta
from toolchain.slayer.checking import agreement_with, sums_overflow
from toolchain.slayer.modules import kind_of
from toolchain.slayer.resonators import parts_of
from toolchain.slayer.translation import Translation
from toolchain.slayer.wiring import wiring_of
from toolchain.support.errors import InputError


def to_network(
    model: nn.Module,
    input_shape: Shape | None = None,
    *,
    interface: Interface | None = None,
    input_scale: float | None = None,
) -> Network:
    """The model's network, with no file and no check. The arguments are those of `export`."""
    return Translation(wiring_of(model, input_shape or _input_shape(model)), interface, input_scale).network


def export(
    model: nn.Module,
    path: Path | str,
    input_shape: Shape | None = None,
    *,
    inputs: Any = None,
    interface: Interface | None = None,
    input_scale: float | None = None,
    steps: int | None = None,
) -> Agreement:
    """Write the model as NetX, if the engine gives SLAYER's events from that file. The model stays as it is.

    `inputs` are what its forward takes, as (samples, *shape, steps) or without steps; by default random
    ones. `interface` is recorded in the file.
    `input_scale` is the host's integer for an input of 1.0, a power of two: by default
    the scale of a direct encoding, or else the one that the first block's neurons expect. The file's encoding
    records it.

    A neuron class of your own takes part through a method `toolchain_neuron()`, which returns a
    `Cuba` or a `Subtractive` in units of 1 / its `w_scale`.
    """
    if inputs is not None:
        inputs = torch.as_tensor(inputs).detach().cpu().float().numpy()
        inputs = inputs if inputs.ndim % 2 else inputs[..., None]
    shape = input_shape or (_input_shape(model) if inputs is None else inputs.shape[1:-1])
    translated = partial(Translation, wiring_of(model, shape), interface, input_scale)
    translation = translated()
    given = probe(translation.network, steps) if inputs is None else inputs
    if given.shape[-1] == 1:
        given = given.repeat(steps or probe_steps(translation.network), axis=-1)
    try:
        return _write(translation, path, given)
    except Disagreement:
        if not sums_overflow(translation, given):
            raise
    most = SigmaDelta.spike_exp
    enough = next((bits for bits in range(1, most) if not sums_overflow(translated(bits), given)), most)
    return _write(translated(min(enough + 1, most)), path, given)  # with a bit to spare, for other data


def _write(translation: Translation, path: Path | str, inputs: Any) -> Agreement:
    write = partial(netx.write, translation.network)
    return write_checked(path, write, lambda file: agreement_with(netx.read(file), translation, inputs))


def input_shape_of(model: nn.Module) -> Shape | None:
    """What the model tells of its input: an attribute, an Input block that has run, or dense synapses."""
    block: Any
    for block in model.modules():
        if shape := getattr(block, "input_shape", None):
            return tuple(shape)
        if kind_of(block) not in (None, "Input"):
            synapse, *_ = parts_of(getattr(block, "synapse", None) or getattr(block, "input_synapse", None))
            if kind_of(block) in ("Dense", "Recurrent", "Affine", "Output") and hasattr(synapse, "weight"):
                size = tuple(synapse.weight.shape[1:4])
                return size[:1] if size[1:] == (1, 1) else size
            break
    return None


def _input_shape(model: nn.Module) -> Shape:
    if shape := input_shape_of(model):
        return shape
    raise InputError("the model does not tell the shape of its input: give --input-shape C,H,W or --data")
