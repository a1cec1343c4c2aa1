"""The CNN of `satellite`."""

import torch
from torch import nn

from toolchain.network import Shape
from toolchain.training.strided import strided_cnn


def make(shape: Shape = (3, 64, 64), outputs: int = 3) -> nn.Module:
    cnn = strided_cnn(shape, outputs, channels=(16, 32, 48, 64), hidden=(256,))
    return cnn.to(memory_format=torch.channels_last)
