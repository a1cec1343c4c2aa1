"""The seizure detector's CNN."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from toolchain.network import Shape

MOST_GAIN = 1.5


class Jitter(nn.Module):
    """In training only: a random sign, gain and shift, none of which makes or unmakes a seizure."""

    def forward(self, windows: Tensor) -> Tensor:
        if not self.training:
            return windows
        sign, exponent = 2 * torch.rand(2, len(windows), 1, 1, 1, device=windows.device) - 1
        return (windows * sign.sign() * MOST_GAIN**exponent).roll(int(torch.randint(windows.shape[3], ())), 3)


def cnn(shape: Shape, outputs: int, widths: Sequence[int] = (8, 16, 24, 32)) -> nn.Module:
    """Strided convs along a window of (channels, 1, length), then an average over what is left of it."""
    layers: list[nn.Module] = [Jitter()]
    for inputs, width in zip((shape[0], *widths), widths, strict=False):
        conv = nn.Conv2d(inputs, width, (1, 9), stride=(1, 3), padding=(0, 4), bias=False)
        layers += [conv, nn.BatchNorm2d(width), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(widths[-1], outputs))
