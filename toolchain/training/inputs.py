"""What stands between samples and a torch model that may want them normalised, or with other axes."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from toolchain.data import Samples
from toolchain.network import Shape
from toolchain.network.shapes import shape_text
from toolchain.support.errors import InputError
from toolchain.support.factories import described
from toolchain.support.modules import tensors_in

PROBED_VALUES = 4_000_000


def read(samples: Samples, chosen: np.ndarray) -> Tensor:
    return torch.tensor(samples.read(chosen), dtype=torch.float32)


def batches(samples: Samples, size: int = 32) -> Iterator[Tensor]:
    """All the samples in order, in nearly equal batches of at most `size`."""
    parts = np.array_split(np.arange(len(samples)), math.ceil(len(samples) / size))
    return (read(samples, chosen) for chosen in parts)


def probe(part: Samples, most: int = 256) -> Tensor:
    """A spread of the samples that is small enough to hold."""
    values = math.prod(part.shape) * (part.steps or 1)
    return read(part, part.spread(min(most, max(PROBED_VALUES // values, 2))))


class Normalised(nn.Module):
    """A model that takes samples of `shape` as they are read, even (channels, 1, length) for a Conv1d."""

    mean: Tensor
    std: Tensor

    def __init__(
        self, model: nn.Module, shape: Shape, mean: Sequence[float] = (0,), std: Sequence[float] = (1,)
    ) -> None:
        super().__init__()
        self.model = model
        for name, values in ("mean", mean), ("std", std):
            if len(values) not in (1, shape[0]) or not all(map(math.isfinite, values)) or min(std) <= 0:
                raise InputError(
                    f"mean and std each need one number, or one for each of the {shape[0]} channels, "
                    "and a std is above zero"
                )
            per_channel = torch.tensor(values, dtype=torch.float32).view(1, -1, *[1] * len(shape[1:]))
            self.register_buffer(name, per_channel)
        self.axes = _axes_taken(model, shape)

    def forward(self, samples: Tensor) -> Tensor:
        normalised = (samples - self.mean) / self.std
        taken = normalised if normalised.shape[1:] == self.axes else normalised.reshape(-1, *self.axes)
        return _joined(self.model(taken))


def _joined(output: Any) -> Tensor:
    """Several outputs are flattened and joined."""
    if not (tensors := list(tensors_in(output))):
        raise InputError(f"the model returns a {type(output).__name__}, and should return tensors")
    return (
        tensors[0] if len(tensors) == 1 else torch.cat([each.reshape(len(each), -1) for each in tensors], 1)
    )


@torch.no_grad()
def _axes_taken(model: nn.Module, shape: Shape) -> Shape:
    signal = [(shape[0], shape[2])] if shape[1:2] == (1,) else []
    failures = []
    for axes in shape, *signal, (math.prod(shape),), *[shape[1:]] * (shape[0] == 1):
        try:
            output = _joined(model.eval()(torch.zeros(2, *axes)))
        except InputError:
            raise
        except Exception as error:
            failures.append(described(error))
            continue
        if output.shape[:1] == (2,):
            return axes
        failures.append(f"for 2 samples it gives an output of shape {shape_text(output.shape)}")
    is_1d = signal and any(isinstance(module, nn.Conv1d) for module in model.modules())
    raise InputError(f"the model does not take samples of shape {shape_text(shape)}: {failures[bool(is_1d)]}")
