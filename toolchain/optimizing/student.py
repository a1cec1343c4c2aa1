"""Training a network's twin toward the original's answers, with a price on its events."""

import math
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import torch

from toolchain.floating import Quantiser
from toolchain.network import Graded, Layer, Network
from toolchain.optimizing.descent import Descent
from toolchain.optimizing.goal import Goal
from toolchain.optimizing.lessons import Batch
from toolchain.optimizing.survey import Sent
from toolchain.optimizing.weights import bias_for_input, is_wiring, step_for
from toolchain.twin import Twin
from toolchain.twin.sums import in_fast_layout

# The share by which a neuron's weights move in a step. Spikes make a gradient noisier.
RATE, SPIKING_RATE = 0.005, 0.0012
# In thresholds. A trained neuron's input spreads over several, so SLAYER's narrower one leaves most untaught.
SURROGATE_WIDTH = 0.7
EVENT_PRICE = 1  # the share by which the misfit may grow, for each share of the bill that is saved
WARM_UP, PRICED_EVERY, MISFIT_MEMORY, WEIGHT_MEMORY = 8, 4, 50, 200  # steps


def twin_of(network: Network, quantiser: Quantiser, device: torch.device) -> Twin:
    """With a bias for each channel, and weights that the chip can store."""
    network = replace(network, layers=tuple(map(_with_own_biases, network.layers)))
    twin, most = Twin(network, exact=False, surrogate_width=SURROGATE_WIDTH), quantiser.most_weight
    for layer in twin.layers:
        layer.threshold.requires_grad_(layer.layer.neuron.sends in ("binary", "signed"))
        for part in layer.projections:
            part.step = step_for(layer.layer, part.projection, part.projection.weight, most)
            part.bounds = -most * part.step, most * part.step
            part.weight.data = in_fast_layout(part.weight.data)
            part.weight.requires_grad_(not is_wiring(part.projection))
    return twin.to(device)


def _with_own_biases(layer: Layer) -> Layer:
    neuron: Any = layer.neuron
    if neuron.bias.ndim or not bias_for_input(layer) or all(map(is_wiring, layer.projections)):
        return layer
    return replace(layer, neuron=replace(neuron, bias=np.full(layer.shape[0], neuron.bias)))


class Student:
    def __init__(
        self,
        twin: Twin,
        densities: list[float],
        sent: dict[int, Sent],
        goal: Goal,
        quantiser: Quantiser,
        bill: float,
    ) -> None:
        """`bill` is the network's whole cost, counted in synaptic ops."""
        self._twin, self._goal, self._bill, remaining = twin, goal, bill, iter(densities)
        self._descents = {
            index: Descent(layer, [*islice(remaining, len(layer.projections))], sent, quantiser)
            for index, layer in enumerate(twin.layers)
            if layer.projections
        }
        self._means = {name: values.detach().clone() for name, values in twin.named_parameters()}
        self._steps, self._misfit, self._least_misfit = 0, 0.0, math.inf

    def learn(self, batch: Batch, pace: float) -> None:
        """`pace` is the share of the full rate."""
        (inputs, targets), steps = batch, self._twin.network.interface.steps
        response = self._twin(inputs, steps)
        outputs = response.outputs()
        loss = self._goal.misfit(outputs, targets.to(outputs.device))
        self._steps += 1
        self._misfit += (loss.item() - self._misfit) / min(self._steps, MISFIT_MEMORY)
        if self._steps >= MISFIT_MEMORY / 2:
            self._least_misfit = min(self._least_misfit, self._misfit)
        if self._steps % PRICED_EVERY == 0:  # its gradient is slow to find, and changes slowly
            price = PRICED_EVERY * EVENT_PRICE * min(self._misfit, self._least_misfit)
            loss = loss + price * response.synops() / self._bill
        self._twin.zero_grad()
        loss.backward()
        rate = pace * (RATE if steps == 1 else SPIKING_RATE) * min(self._steps / WARM_UP, 1)
        for index, descent in self._descents.items():
            descent.step(rate)
            neuron = self._twin.network.layers[index].neuron
            if self._steps % PRICED_EVERY == 0 and type(neuron) is Graded and not neuron.is_readout:
                descent.keep_in_range(response.joined(index), 2 * rate)
        for name, values in self._twin.named_parameters():
            self._means[name].lerp_(values.detach(), 1 / min(1 + self._steps / 3, WEIGHT_MEMORY))

    @property
    def has_diverged(self) -> bool:
        return not self._misfit <= 2 * self._least_misfit

    @torch.no_grad()
    def network(self) -> Network:
        """From a running mean of the weights, which scores better than the latest ones."""
        latest = {name: values.clone() for name, values in self._twin.named_parameters()}
        self._twin.load_state_dict(self._means)
        network = self._twin.to_network()
        self._twin.load_state_dict(latest)
        return network
