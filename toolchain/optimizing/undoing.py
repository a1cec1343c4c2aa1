"""Taking a cut back without losing what training has learnt since."""

from dataclasses import replace
from typing import Any

import numpy as np

from toolchain.floating import Quantiser
from toolchain.network import INPUT, Layer, Projection
from toolchain.optimizing.weights import Draft, projections, with_kernels


def with_training_of(earlier: Draft, later: Draft, quantiser: Quantiser) -> Draft:
    """The draft from before a cut, with the weights and biases of the one after it.

    A channel that comes back has its old weights, and the channels that stayed do not read it yet.
    """
    before, after = earlier.network, later.network
    kept = {source: np.ones(before.shape_of(source)[0], bool) for source in range(INPUT, len(before.layers))}
    if later.kept and after.neurons < before.neurons:
        kept |= dict(enumerate(map(np.array, later.kept)))
    kernels = [
        _kernel(old, new, kept[old.source], kept[index])
        for (index, old), (_, new) in zip(projections(before), projections(after), strict=True)
    ]
    layers = (_with_biases(old, after.layers[index], kept[index]) for index, old in enumerate(before.layers))
    no_means = [np.zeros(1)] * len(kernels)  # the biases suit these kernels already
    network = with_kernels(replace(before, layers=tuple(layers)), kernels, no_means, quantiser)
    return replace(earlier, network=network)


def _kernel(old: Projection, new: Projection, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    kernel, fed = old.kernel.copy(), target[old.fed_channels]
    read = source[old.read_channels] if old.groups == 1 else np.ones(kernel.shape[1], bool)
    kernel[fed] = 0
    kernel[np.ix_(fed, read)] = new.kernel
    return kernel


def _with_biases(old: Layer, new: Layer, own: np.ndarray) -> Layer:
    neuron: Any = old.neuron
    bias = old.spread(neuron.bias).copy()
    bias[own] = new.spread(new.neuron.bias)
    while bias.ndim and (bias == bias[..., :1]).all():
        bias = bias[..., 0]
    return replace(old, neuron=replace(neuron, bias=old.spread(bias) if bias.ndim > 1 else bias))
