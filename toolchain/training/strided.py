"""The built-in SLAYER architecture: a CNN, and a LIF network of the same layers that starts from it.

Each layer has a learnt bias for each channel and one learnt decay. The answer is the last layer's voltage at
the final step. Samples with one axis skip the convs. On a CPU the SNN trains through `run_fast`, whose
outputs the tests hold equal to those of SLAYER's blocks, and its gradients within 0.2%.

Direct encoding multiplies the first layer's voltage by the input scale. If on the validation data that could
pass 80% of the chip's 24 bits, the scale is lowered to fit, and the SNN is trained for one more epoch at a
tenth of the learning rate.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from toolchain.network import FULL_DECAY, STATE_BITS, Shape
from toolchain.training.channels import by_channel, gain_and_shift, positive_quantile
from toolchain.training.lif import Bias, SubtractiveNeuron, kept_share, learn_decay, slayer
from toolchain.twin.arithmetic import SURROGATE_WIDTH
from toolchain.twin.fused import Lif
from toolchain.twin.sums import in_fast_layout

# SLAYER's 8-bit weights span 256 / scale thresholds each way, in steps of 2 / scale. The first layer's scale
# is low so that its voltage, which the input's scale multiplies, stays within 24 bits.
FIRST_SCALE, CONV_SCALE, DENSE_SCALE = 16, 128, 256
FIRST_DECAY = 0.05
FULL_RATE_QUANTILE = 0.8  # of a channel's positive activations
MOST_DRIVE = 8  # in thresholds a step, when training starts


def strided_cnn(shape: Shape, outputs: int, channels: Sequence[int], hidden: Sequence[int]) -> nn.Sequential:
    """3x3 convs that each halve an image, then dense layers. Batch norm folds into weights and biases."""
    layers: list[nn.Module] = []
    if len(shape) > 1:
        for size in channels:
            conv = nn.Conv2d(shape[0], size, 3, stride=2, padding=1, bias=False)
            layers.append(nn.Sequential(conv, nn.BatchNorm2d(size), nn.ReLU(True)))
            shape = size, (shape[1] + 1) // 2, (shape[2] + 1) // 2
        layers.append(nn.Flatten())
    features = torch.Size(shape).numel()
    for size in hidden:
        dense = nn.Linear(features, size, bias=False)
        layers.append(nn.Sequential(dense, nn.BatchNorm1d(size), nn.ReLU(True)))
        features = size
    return nn.Sequential(*layers, nn.Linear(features, outputs))


class StridedSnn(nn.Module):
    """SLAYER blocks shaped like a `strided_cnn`. The last has no reset, and its output is its voltage.

    The first layer weights the host's integers, `input_scale` times the input, so its threshold is that high.
    """

    blocks: Any

    def __init__(self, cnn: Any, input_scale: float, subtracts: bool) -> None:
        super().__init__()
        self.input_scale, self.blocks, cuba = input_scale, nn.ModuleList(), slayer.block.cuba
        is_first = True
        for layer in cnn[:-1]:
            if isinstance(layer, nn.Flatten):
                self.blocks.append(cuba.Flatten())
                continue
            is_conv, (outputs, inputs) = isinstance(layer[0], nn.Conv2d), layer[0].weight.shape[:2]
            threshold, scale = 1.0, CONV_SCALE if is_conv else DENSE_SCALE
            if is_first:
                threshold, scale, is_first = input_scale, FIRST_SCALE, False
            neuron = _neuron(threshold, scale) | {"norm": partial(Bias, outputs, threshold, scale)}
            kind = partial(cuba.Conv, kernel_size=3, stride=2, padding=1) if is_conv else cuba.Dense
            self.blocks.append(block := kind(neuron, inputs, outputs, delay_shift=False))
            if subtracts:
                block.neuron = SubtractiveNeuron(**neuron)
            learn_decay(block.neuron)
        self.blocks.append(cuba.Affine(_neuron(1.0, DENSE_SCALE), cnn[-1].in_features, cnn[-1].out_features))
        learn_decay(self.blocks[-1].neuron)

    def forward(self, inputs: Tensor) -> Tensor:
        events = (inputs * self.input_scale).round()
        for block in self.blocks:
            events = block(events)
        return events

    def run_fast(self, inputs: Tensor, steps: int) -> tuple[Tensor, list[Tensor]]:
        """What `forward` gives, and each layer's spikes with time first, several times sooner on a CPU.

        Steps join the batch of a 2-D conv, and a held input (a time axis of 1) is weighted only once.
        """
        samples, sent = len(inputs), []
        events = (inputs.movedim(-1, 0).flatten(0, 1) * self.input_scale).round()
        for block in self.blocks[:-1]:
            if not hasattr(block, "neuron"):
                events = events.flatten(1)
                continue
            norm = block.neuron.norm
            current = _weighted(block.synapse, events, norm.bias / norm.scale).movedim(1, -1)
            sent.append(_spikes(block.neuron, current.reshape(len(current) // samples, -1), steps))
            events = sent[-1].reshape(-1, *current.shape[1:]).movedim(-1, 1)
        last = self.blocks[-1]
        current = _weighted(last.synapse, events).reshape(steps, samples, -1).movedim(0, -1)
        return last.neuron.dynamics(current)[1], sent

    @property
    def _first_layer(self) -> Any:
        """Without convs, a Flatten comes before it."""
        return next(block for block in self.blocks if hasattr(block, "neuron"))

    @torch.no_grad()
    def range_used(self, inputs: Tensor, steps: int) -> float:
        """The share of the chip's 24 bits that the first layer's voltage could reach on these inputs."""
        block = self._first_layer
        inputs = inputs if block is self.blocks[0] else self.blocks[0](inputs)
        drive = block.neuron.norm(block.synapse(inputs * self.input_scale)).abs().max()
        kept = (1 - block.neuron.voltage_decay / FULL_DECAY) ** torch.arange(steps)
        return float(drive * kept.sum() * block.neuron.s_scale) / 2 ** (STATE_BITS - 1)

    def set_input_scale(self, scale: int) -> None:
        neuron = self._first_layer.neuron
        neuron.tau_rho *= scale / self.input_scale
        self.input_scale = neuron._threshold = neuron.norm.threshold = scale

    @torch.no_grad()
    def start_from(self, cnn: Any, samples: Tensor, steps: int) -> None:
        """Take the CNN's weights, scaled so that each channel's high activations fire at every step."""
        full_rate = torch.ones(samples.shape[1])  # by channel, the activation that a rate of 1 stands for
        for layer, block in zip(cnn[:-1], self.blocks, strict=False):
            if isinstance(layer, nn.Flatten):
                samples = layer(samples)
                full_rate = full_rate.repeat_interleave(samples.shape[1] // len(full_rate))
                continue
            synapse, norm, _ = layer
            drive = norm(synapse(samples))
            rows, (gain, shift) = by_channel(drive), gain_and_shift(norm)
            least = (rows.abs().amax(dim=1) / MOST_DRIVE).clamp(min=1e-6)
            high = positive_quantile(rows, FULL_RATE_QUANTILE).maximum(least)
            weight = synapse.weight.reshape(len(gain), len(full_rate), -1) * full_rate[:, None]
            block.synapse.weight.copy_((weight * (gain / high)[:, None, None]).reshape(block.synapse.shape))
            # Half a spike over the window rounds the count, where the threshold alone would floor it.
            block.neuron.norm.thresholds.copy_(shift / high + 0.5 / steps)
            samples, full_rate = drive.relu(), high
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


def _spikes(neuron: Any, current: Tensor, steps: int) -> Tensor:
    threshold, subtracts = torch.tensor(float(neuron.threshold)), isinstance(neuron, SubtractiveNeuron)
    return Lif.apply(
        current, kept_share(neuron), threshold, steps, neuron.s_scale, subtracts, SURROGATE_WIDTH
    )[0]


def _weighted(synapse: Any, events: Tensor, bias: Tensor | None = None) -> Tensor:
    weight = synapse.pre_hook_fx(synapse.weight)[..., 0]
    if events.ndim == 2:
        return torch.nn.functional.linear(events.flatten(1), weight.flatten(1), bias)
    return torch.nn.functional.conv2d(in_fast_layout(events), weight, bias, stride=2, padding=1)
