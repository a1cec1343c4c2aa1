"""The sigma-delta target, as stock netx loads it: even 8-bit weights with no exponent, and 24-bit states.

A weight of 64 passes an event on at its size, so weights that fill 8 bits multiply the signal by more than
24 bits have room for, and those that keep its size have only two or three bits. Compensated rounding makes up
for most of that. Where it is not enough, and at every pooling, a relay layer scales the signal down first.
"""

import math
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from toolchain import engine
from toolchain.conversion.graph import Graph, Link, Stage
from toolchain.conversion.least_squares import MOST_FAN_IN, Places, refitted, rounded
from toolchain.network import INPUT, STATE_SHIFT, Layer, Network, Projection, SigmaDelta, as_grid

UNITY = 2**STATE_SHIFT  # sigma per unit of an event, and events per unit of a bias, threshold or host's input
WEIGHT_STEP, MOST_WEIGHT = 2, 254
PEAK_EVENT = 2**14  # on the calibration data: half of a 16-bit message, an eighth of a 24-bit sigma
TOLERANCE = 0.03  # of a layer's rounding error, over its spread
SHRINKINGS = (1, 4, 16)  # tried in turn: a small signal suffers more from the bits that each event drops


@dataclass
class _Chain:
    """The layers so far, what each has sent on the calibration samples, and the worth of a unit of it."""

    inputs: Tensor
    layers: list[Layer] = field(default_factory=list)
    sent: dict[int, Tensor] = field(default_factory=dict)
    units: dict[int, Tensor] = field(default_factory=dict)

    def add(self, layer: Layer, sigma: Tensor, unit: Tensor) -> int:
        self.layers.append(layer)
        index, sent = len(self.layers) - 1, sigma.div_(UNITY).floor_()
        # Before its window a layer answers to the biases, and each of those events drops bits too.
        real = total_sent(
            self.layers, self.inputs[:1, ..., None].int().numpy().reshape(1, *self.layers[0].shape, 1)
        )
        self.sent[index], self.units[index] = (
            sent.add_(torch.from_numpy(real).view_as(sent[0]) - sent[0]),
            unit,
        )
        return index

    def copy(self) -> "_Chain":
        return _Chain(self.inputs, [*self.layers], {**self.sent}, {**self.units})


def total_sent(layers: list[Layer] | tuple[Layer, ...], inputs: np.ndarray, steps: int = 1) -> np.ndarray:
    """The sum of the last layer's events, before its window too: its activation as others see it."""
    shape = layers[-1].shape
    copying = Projection(len(layers) - 1, shape, np.ones((shape[0], 1, 1, 1)), groups=shape[0])
    meter = Layer(as_grid(shape), SigmaDelta(role="output"), (copying,))
    return engine.Stepper(Network(layers[0].shape, (*layers, meter))).run(inputs, steps, stream=False)[0][-1][
        ..., -1
    ]


def sigma_delta_layers(
    graph: Graph, values: dict[int, Tensor], inputs: Tensor, threshold: float
) -> tuple[list[Layer], dict[int, tuple[int, Tensor]], Tensor]:
    """The layers; each stage's layer and unit; and the bias that the readout adds, as its neurons cannot.

    The graph reads the host's integers, `inputs`. `threshold` is the least change sent, over the peak.
    """
    chain, mantissa = _Chain(inputs), round(threshold * PEAK_EVENT / UNITY)
    unit = torch.full(graph.input_shape[:1], 1 / UNITY)
    places = {
        INPUT: (chain.add(Layer(graph.input_shape, SigmaDelta(role="input")), inputs * UNITY**2, unit), unit)
    }
    for index, stage in enumerate(graph.stages):
        is_last, spots = stage is graph.stages[-1], Places(len(inputs), stage)
        wanted, before = spots.of(stage(values)), chain
        for shrinking in SHRINKINGS:
            chain = before.copy()
            links = tuple(
                _relayed(replace(link, source=places[link.source][0]), chain, shrinking)
                for link in stage.links
            )
            fitted, _ = refitted(replace(stage, links=links).reading(chain.units), chain.sent, wanted, spots)
            whole, gains, sigma, error = _quantised(fitted, chain.sent, spots, is_last)
            if error <= TOLERANCE:
                break
        projections = tuple(link.projection(chain.layers[link.source].shape) for link in whole.links)
        if is_last:
            chain.layers.append(Layer(stage.shape, SigmaDelta(role="output"), projections))
            places[index] = len(chain.layers) - 1, 1 / gains
            break
        layer = Layer(stage.shape, SigmaDelta(mantissa, whole.whole_bias()), projections)
        places[index] = chain.add(layer, sigma.relu_(), UNITY / gains), UNITY / gains
        chain.sent = {
            places[s][0]: chain.sent[places[s][0]] for s in graph.sources_after(index) & places.keys()
        }
    del places[INPUT]
    return chain.layers, places, whole.bias * UNITY**2 / gains[:, None, None]


def _relayed(link: Link, chain: _Chain, shrinking: int) -> Link:
    """The link from a new layer that does its pooling, and has a peak so many times below the greatest."""
    if link.source == 0:  # a relay is a ReLU, and the input may be negative
        return link
    source, peak = link.source, PEAK_EVENT / shrinking
    while link.pooled(chain.sent[source]).max() * link.area * WEIGHT_STEP > PEAK_EVENT * UNITY:
        source = _relay(chain, source, (1, 1), PEAK_EVENT * UNITY / (link.area * WEIGHT_STEP))
    if link.area > 1 or (shrinking > 1 and chain.sent[source].max() > 2 * peak):
        source = _relay(chain, source, link.pool, min(peak, PEAK_EVENT / SHRINKINGS[1]))
    return replace(link, source=source, pool=(1, 1))


def _relay(chain: _Chain, source: int, pool: tuple[int, int], peak: float) -> int:
    shape, sent, area = chain.layers[source].shape, chain.sent[source], math.prod(pool)
    # Stock netx has no conv after a dense layer.
    ones, groups = (torch.eye(shape[0]), 1) if len(shape) == 1 else (torch.ones(shape[0], 1, *pool), shape[0])
    link = Link(source, ones, pool, groups=groups)
    sums = link(sent)
    steps = peak * UNITY / (WEIGHT_STEP * sums.amax((0, 2, 3)).clamp(min=sums.max().item() / 2 or 1))
    weights = (steps.floor() * WEIGHT_STEP).clamp(WEIGHT_STEP, MOST_WEIGHT)
    projection = link.scaled_outputs(weights).projection(shape)
    layer = Layer(projection.output_shape, SigmaDelta(), (projection,))
    return chain.add(
        layer, sums.mul_(weights[:, None, None]).relu_(), chain.units[source] * UNITY / (weights * area)
    )


def _quantised(
    stage: Stage, sent: dict[int, Tensor], spots: Places, is_last: bool
) -> tuple[Stage, Tensor, Tensor, float]:
    """The stage in integers, each channel's sigma per unit of the CNN, sigma plus bias, and the error."""
    exact = stage(sent)
    peaks = (exact.abs().amax((0, 2, 3))).maximum((exact - stage.bias).abs().amax((0, 2, 3)))
    gains = PEAK_EVENT * UNITY / peaks.clamp(min=peaks.median().item() / 4 or 1)
    for link in stage.links:
        gains = gains.minimum(MOST_WEIGHT * link.area / link.weight.flatten(1).abs().amax(1))
    gains = gains.min().expand_as(gains) if is_last else gains
    stage, exact = stage.scaled(gains), exact.mul_(gains[:, None, None])
    bias = stage.bias / UNITY**2
    lost = (bias - bias.round()).mean((1, 2)) * UNITY**2 * (not is_last) / len(stage.links)
    links, sigma = [], torch.zeros(())
    for link in stage.links:
        link = replace(link, weight=link.weight / link.area)
        if link.weight[0].numel() <= MOST_FAN_IN:
            link = rounded(
                link, spots.patches(link, sent[link.source], stage.grid[2]) * link.area, _even, lost
            )
        links.append(replace(link, weight=_even(link.weight)))
        sigma = sigma + links[-1](sent[link.source]) * link.area
    bias = bias + (exact - sigma - stage.bias).mean((0, 2, 3))[:, None, None] / UNITY**2
    bias = bias if is_last else bias.round()
    sigma = sigma + bias * UNITY**2
    exact = spots.of(exact)
    error = (spots.of(sigma) - exact).square().mean() / exact.var(1, correction=0).mean().clamp(min=1)
    return replace(stage, links=tuple(links), bias=bias), gains, sigma, error.sqrt().item()


def _even(weight: Tensor) -> Tensor:
    return (torch.round(weight / WEIGHT_STEP) * WEIGHT_STEP).clamp(-MOST_WEIGHT, MOST_WEIGHT)
