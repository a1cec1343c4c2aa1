"""What the levers and the training both need to know of weights and biases, and how weights are rounded."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from toolchain.floating import Quantiser
from toolchain.network import FULL_DECAY, Layer, Network, Projection
from toolchain.network.shapes import shared_shift

STOCK_DENSE = 256  # stock netx changes any larger weight of a dense layer


def steps_of(network: Network) -> int:
    """A network in a search always records them."""
    assert network.interface.steps
    return network.interface.steps


def projections(network: Network) -> list[tuple[int, Projection]]:
    """Each with the layer that it feeds. Lists "by projection" are in this order."""
    return [(index, p) for index, layer in enumerate(network.layers) for p in layer.projections]


@dataclass(frozen=True)
class Draft:
    """A network, and by projection the share of the weights that training may use.

    That is more than those that are not zero, since a small weight rounds to zero without being dropped.
    """

    network: Network
    densities: list[float]
    kept: list[list[bool]] | None = None  # by layer, the channels that outlasted the last cut of channels

    @classmethod
    def of(cls, network: Network) -> "Draft":
        """A projection that is mostly zeros was made so on purpose."""
        shares = (p.nonzero_weights / p.weight.size for _, p in projections(network))
        return cls(network, [share if share <= 1 / 2 else 1 for share in shares])


def is_wiring(p: Projection) -> bool:
    """Whether it only adds and subtracts a channel's own values, as a pooling or a skip connection does."""
    sizes = np.abs(p.kernel).reshape(len(p.weight), -1)
    are_alike = (sizes == 0) | (sizes == sizes.max(axis=1, keepdims=True))
    return p.kernel.shape[1] == 1 < p.groups and bool(are_alike.all())


def gain_of(p: Projection) -> float:
    """What a weight of 1 adds to its neuron's input when every source sends 1."""
    return 2.0**p.exponent * p.pool[0] * p.pool[1]


def bias_for_input(layer: Layer) -> float:
    """The bias that does what a steady input of 1 does. Zero where none can stand in for it."""
    neuron: Any = layer.neuron
    if neuron.codes_changes or len(neuron.ports) != 1 or not layer.projections:
        return 0
    if neuron.is_readout and neuron.is_stock and not neuron.bias.any():
        return 0
    decay = float(neuron.current_decay.mean()) if neuron.is_current_based else FULL_DECAY
    return FULL_DECAY / decay if decay > FULL_DECAY / 8 else 0


def most_bias(layer: Layer, quantiser: Quantiser) -> int:
    neuron, most = layer.neuron, layer.neuron.RANGES["bias"][1]
    on_chip = min(quantiser.most_bias, most) if neuron.has_fixed_formats else most
    return max(on_chip, int(np.abs(neuron.bias).max()))


def step_for(layer: Layer, p: Projection, kernel: np.ndarray, most: int) -> int:
    """The power of two whose multiples, up to `most` each way, come closest to a new kernel for `p`."""
    sizes = np.abs(kernel, dtype=np.float32)
    least = min(2 ** shared_shift(p.weight), 2)  # stock netx counts signed weights in twos
    steps = least * 2 ** np.arange(((int(sizes.max()) - 1) // (least * most)).bit_length() + 1)
    if layer.neuron.is_stock and p.is_dense and np.abs(p.weight).max() <= STOCK_DENSE:
        steps = steps[steps <= max(STOCK_DENSE // most, least)]
    return int(min(steps, key=lambda step: np.square(_rounded(sizes, step, most) - sizes).sum()))


def _rounded(weights: np.ndarray, step: int, most: int) -> np.ndarray:
    return np.rint(weights / step).clip(-most, most) * step


def with_kernels(
    network: Network, kernels: Sequence[np.ndarray], means: Sequence[np.ndarray], quantiser: Quantiser
) -> Network:
    """Real kernels, rounded for the chip. Each bias makes up for the change in its mean input.

    `means` is what each weight's source sends in a mean step. Both are by projection.
    """
    given, most, layers = zip(kernels, means, strict=True), quantiser.most_weight, []
    for layer in network.layers:
        rounded, lost = [], np.zeros(layer.shape[0])
        for p, (kernel, mean) in zip(layer.projections, given, strict=False):
            kernel = _rounded(kernel, step_for(layer, p, kernel, most), most)
            rounded.append(replace(p, weight=kernel.reshape(p.weight.shape)))
            lost[p.fed_channels] += ((p.kernel - kernel) * mean).sum(axis=(1, 2, 3)) * gain_of(p)
        neuron: Any = layer.neuron
        if (shift := np.rint(lost * bias_for_input(layer))).any():
            limit = most_bias(layer, quantiser)
            neuron = replace(neuron, bias=(neuron.bias.T + shift).T.clip(-limit, limit))
        layers.append(replace(layer, neuron=neuron, projections=tuple(rounded)))
    return replace(network, layers=tuple(layers))
