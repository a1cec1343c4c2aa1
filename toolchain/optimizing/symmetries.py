"""The changes to an image that leave a classifier's answers as they are, and so give more to train on."""

import numpy as np
import torch
from torch import Tensor

from toolchain.activity import Inputs
from toolchain.data.metrics import predicted_classes
from toolchain.network import Network
from toolchain.optimizing.lessons import Change
from toolchain.optimizing.running import simulate

MOST_CHANGED = 0.06  # the share of answers that may change


def _shifted(inputs: Tensor) -> Tensor:
    """By up to a sixteenth of each side, and at least a pixel."""
    reach = [max(size // 16, size > 1) for size in inputs.shape[2:4]]
    return inputs.roll([int(torch.randint(-most, most + 1, ())) for most in reach], (2, 3))


CHANGES: dict[str, Change] = {
    "mirrored": lambda inputs: inputs.flip(3),
    "upside down": lambda inputs: inputs.flip(2),
    "transposed": lambda inputs: inputs.transpose(2, 3),
    "shifted": _shifted,
}
"""Of (samples, channels, height, width, steps)."""


def symmetries(network: Network, inputs: Tensor, is_scarce: bool) -> list[str]:
    """A shift wraps around the edges, so it is kept for where data is scarce."""

    def classes(values: Tensor) -> np.ndarray:
        given = Inputs.of(values.contiguous().numpy(), network.interface.steps)
        return predicted_classes(simulate(network, given).outputs)

    if inputs.ndim != 5:
        return []
    plain = classes(inputs)
    changed = {
        name: torch.cat([*map(change, inputs.split(8))])
        for name, change in CHANGES.items()
        if is_scarce or change is not _shifted
    }
    return [
        name
        for name, values in changed.items()
        if values.shape == inputs.shape and np.mean(classes(values) != plain) <= MOST_CHANGED
    ]
