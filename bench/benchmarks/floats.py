"""A layer's parameters in floating point, as every peer takes them: in units of its threshold."""

import numpy as np
import torch
from torch import Tensor

from toolchain.network import FULL_DECAY, Graded, Layer, Projection


def floats(values: np.ndarray) -> Tensor:
    return torch.tensor(values, dtype=torch.float32)


def per_channel(layer: Layer, values: np.ndarray) -> np.ndarray:
    return layer.spread(values).reshape(layer.shape[0], -1).mean(axis=1)


def unit(layer: Layer) -> np.ndarray:
    """Per channel, what 1.0 stands for. It is the threshold, since peers have one threshold a layer."""
    if isinstance(layer.neuron, Graded):
        return np.ones(layer.shape[0])
    if layer.neuron.codes_changes or layer.neuron.is_readout:
        return np.full(layer.shape[0], 64.0)
    return per_channel(layer, layer.neuron.threshold) + 1 / 128  # firing strictly above it


def weight_of(layer: Layer, projection: Projection) -> Tensor:
    scale = 2.0**projection.exponent / unit(layer)
    return floats((projection.weight.T * scale).T).contiguous()


def bias_of(layer: Layer) -> Tensor:
    return floats(per_channel(layer, layer.neuron.bias) / unit(layer))


def kept(layer: Layer) -> tuple[float, float]:
    """The shares of the current and of the voltage that outlast a step."""
    current, voltage = (layer.neuron.parameters[name].mean() for name in ("current_decay", "voltage_decay"))
    return float(1 - current / FULL_DECAY), float(1 - voltage / FULL_DECAY)
