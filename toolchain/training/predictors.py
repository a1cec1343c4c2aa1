"""Models with the host's share of the work around them: encoding samples, and reading an answer out."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from toolchain.errors import InputError
from toolchain.network import Encoding, Interface, Network, Readout, Shape
from toolchain.slayer.translation import Translation
from toolchain.slayer.wiring import kind_of
from toolchain.training.twins import SpikingTwin

RATE_SPAN = 8.0  # of an answer, as a spiking output goes from silent to firing at every step


def standardised(samples: Tensor, encoding: Encoding) -> Tensor:
    return (
        samples
        if encoding.std == (1,) and encoding.mean == (0,)
        else (samples - encoding.mean[0]) / encoding.std[0]
    )


class CnnPredictor(nn.Module):
    """Samples with a time axis reach the CNN as their mean over it."""

    def __init__(self, cnn: nn.Sequential, encoding: Encoding) -> None:
        super().__init__()
        self.cnn, self.encoding = cnn.to(memory_format=torch.channels_last), encoding  # type: ignore[call-overload]

    def inputs(self, samples: Tensor) -> Tensor:
        values = standardised(samples if samples.ndim in (2, 4) else samples.mean(-1), self.encoding)
        return values.contiguous(memory_format=torch.channels_last) if values.ndim == 4 else values

    def forward(self, samples: Tensor) -> Tensor:
        return self.cnn(self.inputs(samples))

    @torch.no_grad()
    def input_density(self, samples: Tensor) -> tuple[float, ...]:
        """For each layer with weights, the share of its inputs that are not zero."""
        values, shares = self.inputs(samples), []
        for layer in self.cnn:
            shares += (
                [] if isinstance(layer, nn.Flatten) else [values.count_nonzero().item() / values.numel()]
            )
            values = layer(values)
        return tuple(shares)


class SnnPredictor(nn.Module):
    """A SLAYER model, set up in place to compute what its export will.

    The answer is gain x (the last voltage, or the spike count) / steps + a learnt offset. After a call,
    `spike_rate` holds the mean output of all spiking neurons per step.
    """

    def __init__(self, model: nn.Module, shape: Shape, outputs: int, steps: int, encoding: Encoding) -> None:
        super().__init__()
        self.model, self.steps, self.encoding = _as_on_chip(model), steps, encoding
        self.input_scale = encoding.scale if encoding.kind == "direct" else 1
        translation = Translation(model, shape, Interface(steps, encoding), self.input_scale)
        self.untrained: Network = translation.network
        self.output_unit = list(translation.units.values())[-1]
        self.reads_voltage = self.untrained.layers[-1].neuron.is_readout
        self.gain = 1.0 if self.reads_voltage else RATE_SPAN
        self.offset = nn.Parameter(torch.full((outputs,), 0.0 if self.reads_voltage else -RATE_SPAN / 2))
        self.spike_rate = torch.zeros(())
        # SLAYER gives per-neuron decays, delays and running means their shapes in the first forward pass.
        with torch.no_grad():
            given = self._run(torch.zeros(2, *shape, steps))[0].shape[1:]
        if given != (outputs, steps) or self.untrained.outputs != outputs:
            raise InputError(
                f"the model gives {tuple(given)} for a sample, and the data needs ({outputs}, {steps}): "
                "the last block's outputs, then steps"
            )

    def inputs(self, samples: Tensor) -> Tensor:
        """`toolchain.data.encode` over `input_scale`, with fresh noise. A held input has a time axis of 1."""
        values = samples[..., None] if samples.ndim in (2, 4) else samples[..., : self.steps]
        values = standardised(values, self.encoding)
        if self.encoding.kind == "rate":
            return torch.bernoulli(values.clamp(0, 1).expand(*values.shape[:-1], self.steps))
        return (values * self.input_scale).round() / self.input_scale

    def forward(self, samples: Tensor) -> Tensor:
        trace, sent = self._run(self.inputs(samples))
        self.spike_rate = sum(spikes.sum() for spikes in sent) / max(sum(map(torch.numel, sent)), 1)  # type: ignore[assignment]
        return (
            self.gain / self.steps * (trace[..., -1] if self.reads_voltage else trace.sum(-1)) + self.offset
        )

    def _run(self, inputs: Tensor) -> tuple[Tensor, list[Tensor]]:
        if isinstance(self.model, SpikingTwin) and inputs.is_cpu:
            return self.model.run_fast(inputs, self.steps)
        sent: list[Tensor] = []
        blocks: list[Any] = [block for block in self.model.modules() if kind_of(block)]
        hooks = [
            block.neuron.register_forward_hook(lambda _, __, events: sent.append(events.abs()))
            for block in blocks
            if getattr(block, "neuron", None)
        ]
        trace = self.model(inputs.expand(*inputs.shape[:-1], self.steps).contiguous())
        for hook in hooks:
            hook.remove()
        return trace[0] if isinstance(trace, tuple) else trace, sent

    def readout(self, mean: np.ndarray, std: np.ndarray) -> Readout:
        """For the chip's integers, and for answers that were standardised with this mean and std."""
        return replace(
            self.untrained.interface.readout,
            scale=tuple((std * self.gain / self.steps / self.output_unit).tolist()),
            offset=tuple((std * self.offset.detach().numpy() + mean).tolist()),
        )


def _as_on_chip(model: nn.Module) -> nn.Module:
    """Each sample starts from rest, layers add no step of their own, and weights have 8 bits."""
    block: Any
    for block in filter(kind_of, model.modules()):
        block.delay_shift = False
        if neuron := getattr(block, "neuron", None):
            neuron.persistent_state = False
            for synapse in block.children():
                if isinstance(synapse, nn.Conv3d) and synapse.pre_hook_fx is None:
                    synapse.pre_hook_fx = neuron.quantize_8bit
    return model
