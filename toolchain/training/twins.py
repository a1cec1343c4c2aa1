"""The built-in SLAYER architecture: a CNN, and a LIF network of the same layers that starts from its weights."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from toolchain.network import FULL_DECAY, Shape
from toolchain.training.lif import Bias, SubtractiveNeuron, learn_decay, slayer
from toolchain.training.lif_kernels import fire

# SLAYER's weights span 256 / scale each way, in 8 bits. The first layer needs range, the others fine steps.
FIRST_SCALE, SCALE = 32, 256
FIRST_DECAY = 0.05
SURROGATE_WIDTH = 0.25  # in thresholds
FULL_RATE_QUANTILE = 0.8  # of a channel's positive activations


def strided_cnn(
    shape: Shape, outputs: int, channels: Sequence[int] = (16, 32, 48, 64), hidden: Sequence[int] = (256,)
) -> nn.Sequential:
    """3x3 convs that each halve an image, then dense layers. Batch norm folds into weights and biases."""
    layers: list[nn.Module] = []
    for size in channels if len(shape) > 1 else ():
        conv = nn.Conv2d(shape[0], size, 3, stride=2, padding=1, bias=False)
        layers.append(nn.Sequential(conv, nn.BatchNorm2d(size), nn.ReLU(True)))
        shape = size, (shape[1] + 1) // 2, (shape[2] + 1) // 2
    layers += [nn.Flatten()] if len(shape) > 1 else []
    features = torch.Size(shape).numel()
    for size in hidden:
        layers.append(
            nn.Sequential(nn.Linear(features, size, bias=False), nn.BatchNorm1d(size), nn.ReLU(True))
        )
        features = size
    return nn.Sequential(*layers, nn.Linear(features, outputs))


class SpikingTwin(nn.Module):
    """SLAYER blocks shaped like a `strided_cnn`. The last has no reset, and its output is its voltage.

    The first layer weights the host's integers, `input_scale` times the input, so its threshold is that high.
    """

    def __init__(self, cnn: nn.Sequential, input_scale: float, subtracts: bool) -> None:
        super().__init__()
        self.input_scale = input_scale
        self.blocks = nn.ModuleList()
        cuba, threshold, scale = slayer.block.cuba, input_scale, FIRST_SCALE
        for layer in cnn[:-1]:
            if isinstance(layer, nn.Flatten):
                self.blocks.append(cuba.Flatten())
                continue
            outputs, inputs = layer[0].weight.shape[:2]
            neuron = _neuron(threshold, scale) | {"norm": partial(Bias, outputs, threshold, scale)}
            kind = (
                partial(cuba.Conv, kernel_size=3, stride=2, padding=1)
                if layer[0].weight.ndim > 2
                else cuba.Dense
            )
            self.blocks.append(block := kind(neuron, inputs, outputs, delay_shift=False))
            if subtracts:
                block.neuron = SubtractiveNeuron(**neuron)
            threshold, scale = 1.0, SCALE
        self.blocks.append(cuba.Affine(_neuron(threshold, scale), cnn[-1].in_features, cnn[-1].out_features))
        for block in self.blocks:
            if hasattr(block, "neuron"):
                learn_decay(block.neuron)

    def forward(self, events: Tensor) -> Tensor:
        events = events * self.input_scale
        for block in self.blocks:
            events = block(events)
        return events

    def run_fast(self, events: Tensor, steps: int) -> tuple[Tensor, list[Tensor]]:
        """What `forward` gives, and each layer's spikes with time first, several times sooner on a CPU.

        Steps join the batch of a 2-D conv, and a held input (a time axis of 1) is weighted only once.
        """
        samples, sent = len(events), []
        events = events.movedim(-1, 0).flatten(0, 1) * self.input_scale
        for block in self.blocks[:-1]:
            if not hasattr(block, "neuron"):
                events = events.flatten(1)
                continue
            norm = block.neuron.norm
            current = _weighted(block.synapse, events, norm.bias / norm.scale).movedim(1, -1)
            sent.append(fire(block.neuron, current.reshape(len(current) // samples, -1), steps))
            events = sent[-1].reshape(-1, *current.shape[1:]).movedim(-1, 1)
        last = self.blocks[-1]
        current = _weighted(last.synapse, events).reshape(steps, samples, -1).movedim(0, -1)
        return last.neuron.dynamics(current)[1], sent

    @torch.no_grad()
    def start_from(self, cnn: nn.Sequential, samples: Tensor, steps: int) -> None:
        """Take the CNN's weights, scaled so that each channel's high activations fire at every step."""
        full_rate = torch.ones(samples.shape[1])
        for layer, block in zip(cnn[:-1], self.blocks, strict=False):
            samples = layer(samples)
            if isinstance(layer, nn.Flatten):
                full_rate = full_rate.repeat_interleave(samples.shape[1] // len(full_rate))
                continue
            synapse, norm, _ = layer
            active = samples.transpose(0, 1).flatten(1)
            high = (
                torch.where(active > 0, active, torch.nan)
                .nanquantile(FULL_RATE_QUANTILE, dim=1)
                .nan_to_num(1)
            )
            gain = norm.weight / (norm.running_var + norm.eps).sqrt()
            weight = synapse.weight.reshape(len(gain), len(full_rate), -1) * full_rate[:, None]
            block.synapse.weight.copy_((weight * (gain / high)[:, None, None]).reshape(block.synapse.shape))
            # Half a spike over the window rounds the count, where the threshold alone would floor it.
            block.neuron.norm.thresholds.copy_((norm.bias - gain * norm.running_mean) / high + 0.5 / steps)
            full_rate = high
        readout = self.blocks[-1].synapse
        readout.weight.copy_((cnn[-1].weight * full_rate).reshape(readout.shape))


def _neuron(threshold: float, scale: int) -> dict[str, Any]:
    return {
        "threshold": threshold,
        "scale": scale,
        "current_decay": 1,  # no current is kept, which makes CUBA a plain LIF
        "voltage_decay": FIRST_DECAY,
        "tau_grad": SURROGATE_WIDTH / slayer.neuron.cuba.TAU_RHO_MULT,
        "scale_grad": 1 / slayer.neuron.cuba.SCALE_RHO_MULT,
    }


def _weighted(synapse: Any, events: Tensor, bias: Tensor | None = None) -> Tensor:
    weight = synapse.pre_hook_fx(synapse.weight)[..., 0]
    if events.ndim == 2:
        return functional.linear(events, weight.flatten(1), bias)
    events = events.contiguous(memory_format=torch.channels_last)
    return functional.conv2d(events, weight, bias, synapse.stride[:2], synapse.padding[:2])
