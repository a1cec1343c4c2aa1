"""One SLAYER block's neurons as integers.

These functions round the block that they are given in place, so that it then computes what the chip does.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from toolchain.lava_bridge.compat import import_slayer
from toolchain.network import (
    FULL_DECAY,
    STATE_SHIFT,
    Adaptive,
    Cuba,
    Encoding,
    Neuron,
    SigmaDelta,
)
from toolchain.netx.neurons import loop_feeds_norm_back
from toolchain.slayer import resonators
from toolchain.slayer.modules import IMAGE_KINDS
from toolchain.slayer.norms import norm_of
from toolchain.support.errors import InputError

KINDS = "Input", "Dense", *IMAGE_KINDS, "Recurrent", "Affine", "Output", "Average", "Flatten"
Note = Callable[[str], None]


def neuron_of(block: Any, kind: str, note: Note) -> tuple[Neuron, int]:
    """The block's neuron, and what it adds to the exponent of its weights."""
    neuron = block.neuron
    if kind == "Affine" and not block.dynamics:
        return Cuba(0, FULL_DECAY, FULL_DECAY, output="voltage"), 0
    if hasattr(neuron, "toolchain_neuron"):
        return _users_own(block, kind, note)
    for family, translate in _FAMILIES.items():
        if isinstance(neuron, getattr(import_slayer().neuron, family).Neuron):
            return translate(block, kind, note)
    family = type(neuron).__module__.rpartition(".")[2]
    raise InputError(f"its {family} neuron is not supported; these are: {', '.join(_FAMILIES)}")


def _users_own(block: Any, kind: str, note: Note) -> tuple[Neuron, int]:
    own = block.neuron.toolchain_neuron()
    if not getattr(own, "is_current_based", False):
        raise InputError(f"its toolchain_neuron() gives a {type(own).__name__}, not a Cuba or a Subtractive")
    bias, current_bias, norm_exp = _biases(block, kind, note)
    if norm_exp and "norm_exp" in own.options():
        own = replace(own, norm_exp=norm_exp)
    return replace(own, bias=own.bias + bias, current_bias=own.current_bias + current_bias), 0


def _cuba(block: Any, kind: str, note: Note) -> tuple[Neuron, int]:
    neuron, (bias, current_bias, norm_exp) = block.neuron, _biases(block, kind, note)
    decays = np.ravel(neuron.cx_current_decay), np.ravel(neuron.cx_voltage_decay)
    if kind == "Affine":
        return Cuba(0, *decays, bias, "voltage", norm_exp), 0
    output: Any = "graded" if neuron.graded_spike else "spike"
    cuba = Cuba(round(neuron.threshold * neuron.w_scale), *decays, bias, output, norm_exp, current_bias)
    if kind == "Recurrent" and loop_feeds_norm_back(cuba):
        raise InputError(
            "SLAYER feeds the scale of a recurrent block's WgtScaleBatchNorm back into its current, "
            "which is not supported: use MeanOnlyBatchNorm, or a current_decay of 1"
        )
    return cuba, 0


def _alif(block: Any, kind: str, note: Note) -> tuple[Neuron, int]:
    """Its batch norm acts on its input, so both kinds of bias are alike."""
    neuron, (*biases, norm_exp) = block.neuron, _biases(block, kind, note)
    states = "current", "voltage", "threshold", "refractory"
    decays = (np.ravel(getattr(neuron, f"cx_{state}_decay")) for state in states)
    values: list[Any] = [neuron.v_th_mant, neuron.v_th_step, *decays, sum(biases)]
    return replace(Adaptive(*values), graded=neuron.graded_spike, norm_exp=norm_exp), 0


def _biases(block: Any, kind: str, note: Note) -> tuple[Any, Any, int]:
    """The bias on the voltage, the bias on the current, and the batch norm's exponent."""
    bias, norm_exp = norm_of(getattr(block.neuron, "norm", None))
    # A Recurrent block runs step by step, and keeps its current as the batch norm leaves it.
    return (0, bias + _loop_bias(block, note), norm_exp) if kind == "Recurrent" else (bias, 0, norm_exp)


def _loop_bias(block: Any, note: Note) -> Any:
    """What a Recurrent block adds to its input, if its user has set that."""
    if block.bias is None:
        return 0
    block.bias = torch.as_tensor(block.bias)
    return _rounded(block.bias, block.neuron.w_scale, "bias", note).ravel()


def _sigma_delta(block: Any, kind: str, note: Note) -> tuple[Neuron, int]:
    neuron = block.neuron
    if kind == "Output":
        return SigmaDelta(role="output"), 0
    # SLAYER holds a threshold of 0 at one step of its state, which sends the same events.
    slack = 1 / neuron.delta.scale
    threshold = _rounded(neuron.delta.threshold, neuron.w_scale, "threshold", note, slack).ravel()
    if kind == "Input":
        return SigmaDelta(threshold, role="input"), 0
    values = torch.tensor([-100, -1, -0.01, 0, 0.01, 1, 100])
    if not torch.equal(neuron.activation(values.clone()), values.relu()):
        name = getattr(neuron.activation, "__name__", neuron.activation)
        raise InputError(f"sigma-delta activation {name} is not supported, only relu")
    bias, norm_exp = norm_of(neuron.norm)
    if norm_exp > 0:
        raise InputError("a sigma-delta neuron cannot divide by 2**weight_exp (WgtScaleBatchNorm)")
    bias = bias * 2**-norm_exp
    if neuron.bias_is_set:
        own = _rounded(neuron.bias, neuron.w_scale, "bias", note)
        own = own.ravel() if own.size == len(own) else np.broadcast_to(own, neuron.shape)
        bias = own + np.reshape(bias, (-1,) + (1,) * (own.ndim - 1))
    return SigmaDelta(threshold, bias), -norm_exp


_FAMILIES: dict[str, Callable[..., tuple[Neuron, int]]] = {  # by their names in slayer.neuron
    "cuba": _cuba,
    "alif": _alif,
    "sigma_delta": _sigma_delta,
}
_FAMILIES.update(dict.fromkeys(resonators.FAMILIES, resonators.resonator_of))


def encoding_of(block: Any, given: Encoding, note: Note) -> Encoding:
    """The encoding with an Input block's arithmetic, which the host does in its place."""
    if given.kind == "delta":
        raise InputError("it takes direct or rate encoding, and the interface says delta")
    quantise = block.pre_hook_fx
    scale = block.neuron.w_scale if block.weight is None else quantise(block.weight, descale=True).item()
    offset = 0.0 if block.bias is None else quantise(block.bias, descale=True).item()
    step = min(filter(None, quantise(0.5 ** torch.arange(24)).tolist()))
    low, high = quantise(torch.tensor([-1e9, 1e9])).tolist()
    if given.kind != "rate" and scale * step % 1:
        note(f"weighted input rounded to steps of 1/{block.neuron.w_scale}")
    kind: Any = "rate" if given.kind == "rate" else "direct"
    return replace(given, kind=kind, scale=scale, offset=offset, step=step, clip=(low, high))


def _rounded(values: torch.Tensor, scale: int, name: str, note: Note, slack: float = 0) -> np.ndarray:
    whole = (values.detach() * scale).round()
    if (whole / scale - values).abs().max() > slack:
        note(f"{name} rounded to steps of 1/{scale}")
    values.data = whole / scale
    return whole.numpy()


def with_fewer_bits(block: Any, neuron: Any, dropped: int) -> Neuron:
    """A sigma-delta neuron whose events have a shorter fraction, in SLAYER too."""
    block.neuron.delta.scale >>= dropped
    return replace(neuron, spike_exp=neuron.spike_exp - dropped)


def output_unit(block: Any, neuron: Neuron) -> int:
    """The integer that stands for an output of 1.0."""
    if neuron.is_readout:
        return block.neuron.w_scale << neuron.parameter_shift
    return block.neuron.w_scale << neuron.event_bits >> STATE_SHIFT if neuron.is_graded else 1


def drive_unit(block: Any, neuron: Neuron) -> int:
    """The integer that stands for a weighted sum of 1.0."""
    return block.neuron.w_scale << neuron.drive_bits
