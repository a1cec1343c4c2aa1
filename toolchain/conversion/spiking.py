"""From a graph in units of thresholds to layers of integrate-and-fire neurons with 8-bit weights."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from toolchain.conversion.calibration import Spiking
from toolchain.conversion.graph import Graph, Link, Stage
from toolchain.network import FULL_DECAY, INPUT, STATE_BITS, STATE_SHIFT, Cuba, Layer, Neuron

MOST_WEIGHT, MOST_BIAS = 127, 4095  # 8 and 13 bits
MOST_STATE = 2 ** (STATE_BITS - 1 - STATE_SHIFT) - 1  # in a weight's units
EXPONENTS = -STATE_SHIFT, 6  # below, a state would drop bits of a weight


def spiking_layers(
    graph: Graph, inputs: Tensor, spiking: Spiking, integrates: bool
) -> tuple[list[Layer], Tensor]:
    """The layers, and the worth of one unit of each output channel's voltage.

    `inputs` are the input's mean events in a step. A readout that `integrates` keeps its voltage from step to
    step; otherwise it gives each step's input.
    """
    rates, layers = {INPUT: inputs}, []
    for index, stage in enumerate(graph.stages):
        is_last = stage is graph.stages[-1]
        currents = stage(rates)
        peaks = currents.abs().amax((0, 2, 3))
        rates[index] = currents.clamp_(0, 1)
        # Inhibition piles up over the window. Beyond 64 steps it may as well saturate: that neuron is silent.
        piling = (
            spiking.steps
            if is_last and integrates
            else 1
            if is_last or spiking.floor
            else min(spiking.steps, 64)
        )
        reach = (peaks.max() if is_last else peaks.clamp(min=1)) * max(2 * piling, 16)
        gains, exponents = _gains(stage, (MOST_STATE / reach.clamp(min=1e-12)).expand(len(peaks)))
        gains = gains if is_last else gains.floor().clamp(min=1)
        stage = stage.scaled(gains)
        bias = stage.whole_bias()
        neuron: Neuron
        if is_last:
            neuron = Cuba(voltage_decay=0 if integrates else FULL_DECAY, bias=bias, output="voltage")
        else:
            neuron = spiking.neuron(gains.numpy(), bias)
        projections = tuple(
            _rounded(link, exponent).projection(graph.shape_of(link.source), exponent)
            for link, exponent in zip(stage.links, exponents, strict=True)
        )
        layers.append(Layer(stage.shape, neuron, projections))
    return layers, 1 / (gains * 2**STATE_SHIFT)


def _gains(stage: Stage, most: Tensor) -> tuple[Tensor, list[int]]:
    """A factor for each channel, up to `most`, and an exponent for each link, so that weights fill 8 bits."""
    gains, exponents = most, []
    for link in stage.links:
        largest = link.weight.flatten(1).abs().amax(1) / link.area
        alive = (largest * most)[largest > 0]
        exponent = math.floor(math.log2(alive.median() / MOST_WEIGHT)) if len(alive) else 0
        exponents.append(int(np.clip(exponent + (len(stage.links) > 1), *EXPONENTS)))
        gains = gains.minimum(MOST_WEIGHT * 2.0 ** exponents[-1] / largest)
    return gains.minimum(MOST_BIAS / stage.bias.abs().amax((1, 2))), exponents


def _rounded(link: Link, exponent: int) -> Link:
    weight = torch.round(link.weight / (link.area * 2.0**exponent))
    return replace(link, weight=weight.clamp(-MOST_WEIGHT, MOST_WEIGHT))
