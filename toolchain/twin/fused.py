"""The twin's fast paths: plain LIF neurons with all steps in one pass on a CPU, and a CNN's layer."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from toolchain.network import Graded, Layer, Neuron, Subtractive, as_grid
from toolchain.support.compiling import cached_kernel
from toolchain.twin.arithmetic import Real, through
from toolchain.twin.sums import in_fast_layout, weigh

_BLOCK = 1024  # neurons whose state stays in the first-level cache

_kernel = cached_kernel(fastmath={"reassoc", "nsz"})


def is_relu(layer: Layer, p: Any) -> bool:
    """Whether it is a graded ReLU with one threshold, whose first projection can add the bias."""
    neuron, first = layer.neuron, layer.projections[:1]
    is_plain = type(neuron) is Graded and neuron.output == "relu" and neuron.bias.ndim < 2
    return is_plain and p.threshold.numel() == 1 and bool(first) and not any(first[0].unfed)


def relu(layer: Layer, p: Any, weights: list[Tensor], sent: dict[int, Tensor]) -> Tensor:
    """In real numbers. It works in place, since fresh memory takes a narrow layer longer than its sums."""
    total: Any = None
    bias = p.bias.flatten().expand(layer.shape[0])
    for projection, weight in zip(layer.projections, weights, strict=True):
        grids = in_fast_layout(sent[projection.source].reshape(-1, *as_grid(projection.source_shape)))
        sums = weigh(projection, grids, weight * 2.0**projection.exponent, bias if total is None else None)
        sums = sums if sums.shape[1:] == layer.shape else sums.reshape(-1, *layer.shape)
        total = sums if total is None else total + sums
    values, threshold = total.relu_(), p.threshold.item()
    return through(values, lambda v: torch.threshold(v, threshold, 0)) if threshold else values


def suits(neuron: Any, p: Any) -> bool:
    """Whether it has no option set and keeps no current, and the layer shares its threshold and its decay."""
    if not neuron.is_current_based or not isinstance(p.voltage_decay, float):
        return False
    plain = type(neuron)(1)
    names = *neuron.options(), *neuron.parameters.keys() - {"threshold", "bias", "voltage_decay"}
    return p.threshold.numel() == 1 and all(np.all(getattr(neuron, n) == getattr(plain, n)) for n in names)


def lif(neuron: Neuron, p: Any, drives: Tensor, samples: int, steps: int, chip: Real) -> Tensor:
    """Spikes as (steps x samples, *shape), from drives of that shape or held ones of (samples, *shape)."""
    currents = (drives + p.bias).movedim(1, -1)  # a conv's channels are last
    spikes, voltage = Lif.apply(
        currents.reshape(len(currents) // samples, -1),
        torch.tensor(p.voltage_decay),
        p.threshold,
        steps,
        1,
        type(neuron) is Subtractive,
        chip.surrogate_width,
    )
    chip.clipped(voltage)
    return spikes.reshape(-1, *currents.shape[1:]).movedim(-1, 1)


class Lif(torch.autograd.Function):
    """Spikes and voltages as (steps, neurons), for a current of that shape or a held one of (1, neurons)."""

    @staticmethod
    def forward(
        context: Any,
        current: Tensor,
        kept: Tensor,
        threshold: Tensor,
        steps: int,
        scale: int,
        subtracts: bool,
        surrogate_width: float,
    ) -> tuple[Tensor, Tensor]:
        voltage, spikes = torch.empty(steps, current.shape[1]), torch.empty(steps, current.shape[1])
        arrays = current.detach().float().contiguous().numpy(), voltage.numpy(), spikes.numpy()
        _forward(*arrays, kept.item(), threshold.item(), float(scale), subtracts)
        width = surrogate_width * max(threshold.item(), 1)
        context.constants = np.array([kept.item(), threshold.item(), width, subtracts], "f4")
        context.shape = current.shape
        context.save_for_backward(voltage, kept, threshold)
        context.set_materialize_grads(False)
        context.mark_non_differentiable(voltage)
        return spikes, voltage

    @staticmethod
    def backward(context: Any, by_spikes: Tensor, _: None) -> tuple[Tensor | None, ...]:
        voltage, kept, threshold = context.saved_tensors
        by_current = torch.zeros(context.shape)
        arrays = by_spikes.contiguous().numpy(), voltage.numpy(), by_current.numpy()
        by_kept, by_threshold = _backward(*arrays, *context.constants)
        return (
            by_current,
            torch.full_like(kept, by_kept),
            torch.full_like(threshold, by_threshold),
            *[None] * 4,
        )


@_kernel
def _forward(
    current: np.ndarray,
    voltage: np.ndarray,
    spikes: np.ndarray,
    kept: float,
    threshold: float,
    scale: float,
    subtracts: bool,
) -> None:
    """`scale` turns a voltage into the chip's integer. float64 holds its product with the decay exactly."""
    unit = 1 / scale
    for start in range(0, voltage.shape[1], _BLOCK):
        block = slice(start, start + _BLOCK)
        carried = np.zeros(_BLOCK)
        for step in range(len(voltage)):
            drive, volts, sent = (
                current[step % len(current), block],
                voltage[step, block],
                spikes[step, block],
            )
            for i in range(len(volts)):
                v = carried[i] + drive[i]
                fired, leaked = v > threshold, np.trunc(v * kept * scale) * unit
                carried[i] = (leaked - threshold if subtracts else 0.0) if fired else leaked
                volts[i], sent[i] = v, fired


@_kernel
def _backward(
    by_spikes: np.ndarray,
    voltage: np.ndarray,
    by_current: np.ndarray,
    kept: np.float32,
    threshold: np.float32,
    width: np.float32,
    subtracts: np.float32,
) -> tuple[float, float]:
    """Add up the current's gradient, and return those of `kept` and the threshold."""
    one, per_width, height = np.float32(1), np.float32(1 / (16 * width)), np.float32(1 / (2 * width))
    by_kept = by_threshold = 0.0
    for start in range(0, voltage.shape[1], _BLOCK):
        block = slice(start, start + _BLOCK)
        later = np.zeros(_BLOCK, np.float32)
        for step in range(len(voltage) - 1, -1, -1):
            given, volts = by_spikes[step, block], voltage[step, block]
            total, part, lost = by_current[step % len(by_current), block], np.float32(0), np.float32(0)
            for i in range(len(volts)):
                # exp(-16 x) from a short series, which unlike `exp` is vectorised. The cap avoids denormals.
                x = min(abs(volts[i] - threshold) * per_width, one)
                slope = (one / (one + x * (one + x * (np.float32(1 / 2) + x * np.float32(1 / 6))))) ** 16
                part += later[i] * volts[i]
                lost += given[i] * height * slope + subtracts * later[i] * np.float32(volts[i] > threshold)
                later[i] = kept * later[i] + given[i] * height * slope
                total[i] += later[i]
            by_kept, by_threshold = by_kept + float(part), by_threshold - float(lost)
    return by_kept, by_threshold
