"""A layer's step down its gradient, at a rate that suits any scale of weights, events and misfit.

It is taken in units where each input has a mean of 0 and a spread of 1, and a neuron's weights a length of 1.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from toolchain.floating import Quantiser
from toolchain.network.neurons import MESSAGE_BITS
from toolchain.optimizing.survey import Sent, by_weight, centred_gradients
from toolchain.optimizing.weights import bias_for_input, gain_of, most_bias
from toolchain.twin.arithmetic import peak

MOMENTUM = 0.9
THRESHOLD_RATE = 0.3  # of the weights' rate
MOST_EVENT = 2 ** (MESSAGE_BITS - 1) // 3  # in a batch, which leaves room for rarer samples
MOST_EVENED = 512  # rows at a time, since the work grows with their square


class Descent:
    def __init__(
        self, layer: Any, densities: Sequence[float], sent: dict[int, Sent], quantiser: Quantiser
    ) -> None:
        """`layer` is a `TwinLayer`, with one of the `densities` for each projection."""
        self._layer, self._sent = layer, sent
        self._most_bias = most_bias(layer.layer, quantiser)
        self._most_threshold = max(quantiser.most_threshold, layer.threshold.max().item())
        every = layer.layer.projections
        kernels = [part.weight.detach().reshape(part.projection.kernel.shape) for part in layer.projections]
        spreads = [gain_of(p) * by_weight(p, sent[p.source].spread) for p in every]
        squares = kernels[0].new_zeros(layer.layer.shape[0])
        for p, kernel, spread in zip(every, kernels, spreads, strict=True):
            squares[p.fed_channels] += (kernel * spread).square().sum((1, 2, 3))
        self._lengths = squares.sqrt().clamp(min=squares.sqrt().median().item() / 4)
        self._units = [
            self._lengths[p.fed_channels, None, None, None] / spread * _in_use(kernel, density)
            for p, kernel, spread, density in zip(every, kernels, spreads, densities, strict=True)
        ]
        self._velocities = [torch.zeros_like(unit) for unit in self._units]
        self._by_bias, self._by_threshold = _Adam(), _Adam()

    @torch.no_grad()
    def step(self, rate: float) -> None:
        bias, threshold = self._layer.bias, self._layer.threshold
        added = self._move_weights(rate)
        if bias.ndim and bias.grad is not None:
            rows = bias.view(len(added), -1)
            shift = added + rate * self._lengths * self._by_bias(bias.grad.reshape(rows.shape).sum(1))
            rows.sub_(shift[:, None] * bias_for_input(self._layer.layer)).clamp_(
                -self._most_bias, self._most_bias
            )
        if threshold.grad is not None:
            threshold.mul_(1 - rate * THRESHOLD_RATE * self._by_threshold(threshold.grad))
            threshold.clamp_(max=self._most_threshold)

    @torch.no_grad()
    def keep_in_range(self, sent: Tensor, rate: float) -> None:
        """Nothing else holds a graded layer's scale, which would drift up until its events overflow."""
        if peak(sent) > MOST_EVENT:
            weights = (part.weight for part in self._layer.projections if part.weight.requires_grad)
            for values in (*weights, self._layer.bias):
                values.mul_(1 - rate)

    def _move_weights(self, rate: float) -> Tensor:
        """Gives what that adds to each channel's mean input."""
        parts, added = self._layer.projections, torch.zeros_like(self._lengths)
        gradients = centred_gradients(self._layer, self._sent)
        for part, gradient, unit, velocity in zip(
            parts, gradients, self._units, self._velocities, strict=True
        ):
            if part.weight.requires_grad:
                p, gradient = part.projection, gradient * unit
                velocity.lerp_(gradient, 1 - MOMENTUM)
                change = -rate * unit * _evened(gradient.lerp_(velocity, MOMENTUM), p.groups)
                part.weight.add_(change.reshape(part.weight.shape)).clamp_(*part.bounds)
                mean = by_weight(p, self._sent[p.source].mean)
                added[p.fed_channels] += (change * mean).sum((1, 2, 3)) * gain_of(p)
        return added


def _in_use(kernel: Tensor, density: float) -> Tensor:
    """The weights that are not zero, and as many others, drawn at random, as make up that share."""
    zeros = (kernel == 0).float().mean().item()
    return (kernel != 0) | (torch.rand_like(kernel) * zeros < density - (1 - zeros))


class _Adam:
    """A gradient's running mean, over its running size."""

    def __init__(self) -> None:
        self._mean: Any = 0
        self._square: Any = 0
        self._steps = 0

    def __call__(self, gradient: Tensor) -> Tensor:
        self._steps += 1
        self._mean = self._mean + (gradient - self._mean) * (1 - MOMENTUM)
        self._square = self._square + (gradient.square() - self._square) / min(self._steps, 100)
        return self._mean / (self._square.sqrt() + 1e-30)


def _evened(gradient: Tensor, groups: int) -> Tensor:
    """With its singular values drawn toward 1, by two Newton-Schulz steps of Muon (Jordan et al. 2024).

    torch's own Muon works in bfloat16, which many CPUs lack.
    """
    if groups == 1 and len(gradient) > MOST_EVENED:
        return torch.cat([_evened(rows, 1) for rows in gradient.split(MOST_EVENED)])
    matrices = gradient.reshape(groups, len(gradient) // groups, -1)
    is_tall = matrices.shape[1] > matrices.shape[2]
    wide = matrices.mT if is_tall else matrices
    gram = wide @ wide.mT
    size = gram.norm(dim=(1, 2), keepdim=True) + 1e-36
    first = _polynomial(gram := gram / size)
    evened = _polynomial(first @ gram @ first) @ first / size.sqrt() @ wide
    return (evened.mT if is_tall else evened).reshape(gradient.shape)


def _polynomial(gram: Tensor) -> Tensor:
    factor = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
    factor.diagonal(0, 1, 2).add_(3.4445)
    return factor
