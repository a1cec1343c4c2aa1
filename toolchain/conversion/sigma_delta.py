"""The sigma-delta target, within what stock netx loads: even 8-bit weights with no exponent, and 24-bit states.

A weight of 64 passes an event on at its size, so weights that fill 8 bits multiply the signal by far more than
24 bits have room for. Two things make up for that. Weights are rounded so that each error is offset by the
weights still to come (GPTQ: Frantar et al. 2022). Where that is not enough, and at every pooling, a relay layer
with a single small weight a neuron scales the signal down again.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from toolchain.activity import Progress
from toolchain.conversion.graph import Graph, Link, Stage
from toolchain.network import INPUT, STATE_SHIFT, Layer, Shape, SigmaDelta

UNITY = 2**STATE_SHIFT  # sigma per unit of an event, and events per unit of a bias, threshold or host's input
WEIGHT_STEP, MOST_WEIGHT = 2, 254
PEAK_EVENT = 2**14  # on the calibration data: half of a 16-bit message, an eighth of a 24-bit sigma
TOLERANCE = 0.03  # of a layer's rounding error, over its spread
MOST_COMPENSATED = 2400  # weights a neuron: the work grows with the cube
PATCHES = 8192
DAMPING = 0.01


@dataclass(frozen=True)
class _Signal:
    """A layer's events on the calibration samples, and the worth of one unit in each channel."""

    layer: int
    shape: Shape
    events: Tensor
    unit: Tensor
    can_relay: bool = True  # a relay is a ReLU, so negative values cannot pass


def sigma_delta_layers(
    graph: Graph, inputs: Tensor, threshold: float, progress: Progress
) -> tuple[list[Layer], dict[int, tuple[int, Tensor]], Tensor]:
    """The layers; each stage's layer and unit; and the bias that the readout must add, as its neurons have none.

    The graph reads the host's integers, `inputs`. `threshold` is the least change sent, as a share of a peak.
    """
    mantissa = round(threshold * PEAK_EVENT / UNITY)
    layers = [Layer(graph.input_shape, SigmaDelta(role="input"))]
    unit = torch.full(graph.input_shape[:1], 1 / UNITY)
    signals = {INPUT: _Signal(0, graph.input_shape, inputs * UNITY, unit, can_relay=False)}
    places = {}
    for index, stage in enumerate(graph.stages):
        is_last = stage is graph.stages[-1]
        pairs = [_pooled(link, signals[link.source], layers) for link in stage.links]
        whole, gains, sigma, error = _quantised(stage, pairs, is_last)
        if error > TOLERANCE:
            pairs = [(link, _relay(signal, (1, 1), layers)) for link, signal in pairs]
            whole, gains, sigma, _ = _quantised(stage, pairs, is_last)
        projections = tuple(
            replace(link, source=signal.layer).projection(signal.shape)
            for link, (_, signal) in zip(whole.links, pairs, strict=True)
        )
        neuron = SigmaDelta(role="output") if is_last else SigmaDelta(mantissa, whole.whole_bias())
        layers.append(Layer(stage.shape, neuron, projections))
        places[index] = len(layers) - 1, 1 / gains if is_last else UNITY / gains
        signals[index] = _Signal(
            len(layers) - 1, stage.shape, sigma.relu_().div_(UNITY).floor_(), UNITY / gains
        )
        signals = {source: signals[source] for source in graph.sources_after(index) if source in signals}
        progress(1)
    return layers, places, whole.bias * UNITY**2 / gains[:, None, None]


def _pooled(link: Link, signal: _Signal, layers: list[Layer]) -> tuple[Link, _Signal]:
    if link.area == 1 or not signal.can_relay:
        return link, signal
    while link.pooled(signal.events).max() * link.area * WEIGHT_STEP > PEAK_EVENT * UNITY:
        signal = _relay(signal, (1, 1), layers, always=True)
    return replace(link, pool=(1, 1)), _relay(signal, link.pool, layers, always=True)


def _relay(signal: _Signal, pool: tuple[int, int], layers: list[Layer], always: bool = False) -> _Signal:
    """Add a layer that pools, and scales down as far as weights can. Pointless for a signal that is small already."""
    if not always and (not signal.can_relay or signal.events.max() < PEAK_EVENT / 4):
        return signal
    channels = signal.shape[0]
    is_flat = len(signal.shape) == 1
    weight = torch.eye(channels) if is_flat else torch.ones(channels, 1, *pool)
    link = Link(signal.layer, weight * WEIGHT_STEP, pool, groups=1 if is_flat else channels)
    projection = link.projection(signal.shape)
    layers.append(Layer(projection.output_shape, SigmaDelta(), (projection,)))
    unit = signal.unit * UNITY / (WEIGHT_STEP * pool[0] * pool[1])
    return _Signal(len(layers) - 1, projection.output_shape, link(signal.events).div_(UNITY).floor_(), unit)


def _quantised(
    stage: Stage, pairs: list[tuple[Link, _Signal]], is_last: bool
) -> tuple[Stage, Tensor, Tensor, float]:
    """The stage in whole numbers, each channel's sigma per unit of the CNN, sigma with its bias, and the error."""
    links = [link.scaled_inputs(signal.unit) for link, signal in pairs]
    summed = sum(link(signal.events) for link, (_, signal) in zip(links, pairs, strict=True))
    peaks = (summed.abs().amax((0, 2, 3)) + stage.bias.abs().amax((1, 2))).clamp(min=1e-12)
    gains = PEAK_EVENT * UNITY / peaks.maximum(peaks.median() / 4)
    for link in links:
        gains = gains.minimum(MOST_WEIGHT * link.area / link.weight.flatten(1).abs().amax(1))
    gains = gains.min().expand_as(gains) if is_last else gains
    exact = (summed + stage.bias) * gains[:, None, None]
    bias = stage.bias * gains[:, None, None] / UNITY**2
    lost = torch.zeros(len(gains)) if is_last else (bias - bias.round()).mean((1, 2)) * UNITY**2
    whole, sigma = [], torch.zeros(())
    for link, (_, signal) in zip(links, pairs, strict=True):
        whole.append(_rounded(link.scaled_outputs(gains / link.area), signal.events, lost / len(links)))
        sigma = sigma + whole[-1](signal.events) * link.area
    left = (exact - sigma).mean((0, 2, 3))[:, None, None] / UNITY**2 - bias.mean((1, 2), keepdim=True)
    bias = bias + left if is_last else (bias + left).round()
    sigma = sigma + bias * UNITY**2
    error = (
        ((sigma - exact).square().mean() / exact.var((0, 2, 3), correction=0).mean().clamp(min=1))
        .sqrt()
        .item()
    )
    return replace(stage, links=tuple(whole), bias=bias), gains, sigma, error


def _rounded(link: Link, events: Tensor, lost: Tensor) -> Link:
    """Even weights whose output on these events is close to the link's own plus `lost`."""
    weight = link.weight.reshape(link.groups, len(link.weight) // link.groups, -1)
    if weight.shape[2] > MOST_COMPENSATED:
        return replace(link, weight=_even(link.weight))
    patches = functional.pad(_patches(link, events) * link.area, (1, 0), value=PEAK_EVENT / 16)
    products = (patches.mT @ patches).double()
    products += torch.eye(products.shape[1]) * DAMPING * products.diagonal(dim1=1, dim2=2).mean()
    spread = torch.linalg.cholesky(torch.cholesky_inverse(torch.linalg.cholesky(products)), upper=True)
    spread = (spread / spread.diagonal(dim1=1, dim2=2)[..., None]).float()
    # The first column is a constant input, whose weight is what the bias lost, and rounds to nothing.
    weight = torch.cat([lost.reshape(link.groups, -1, 1) / (PEAK_EVENT / 16), weight], dim=2)
    for column in range(weight.shape[2]):
        kept = _even(weight[..., column]) * (column > 0)
        weight[..., column:] -= (weight[..., column] - kept)[..., None] * spread[:, None, column, column:]
        weight[..., column] = kept
    return replace(link, weight=weight[..., 1:].reshape(link.weight.shape))


def _even(weight: Tensor) -> Tensor:
    return (torch.round(weight / WEIGHT_STEP) * WEIGHT_STEP).clamp(-MOST_WEIGHT, MOST_WEIGHT)


def _patches(link: Link, events: Tensor) -> Tensor:
    """What a neuron sees, at a spread of places, as (groups, places, weights a neuron)."""
    pooled = link.pooled(events)
    if link.weight.ndim == 2:
        return pooled.flatten(1)[None]
    generator, rows = np.random.default_rng(0), []
    for sample in pooled:
        seen = functional.unfold(
            sample[None], link.weight.shape[2:], link.dilation, link.padding, link.stride
        )[0]
        rows.append(seen[:, generator.permutation(seen.shape[1])[: PATCHES // len(pooled) + 1]])
    return torch.cat(rows, dim=1).unflatten(0, (link.groups, -1)).mT
