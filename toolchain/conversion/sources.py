"""The model to convert, and data in the shape that it takes."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from toolchain.data import Samples, open_data, split
from toolchain.data.classes import in_order
from toolchain.data.metrics import predicted_classes
from toolchain.data.names import natural
from toolchain.network import Shape
from toolchain.support.errors import InputError, require
from toolchain.support.factories import load_module
from toolchain.support.modules import copied
from toolchain.training.inputs import Normalised, batches

FEWEST_SCORED = 20
ORDERING_SAMPLES = 128


def load_cnn(model: str, weights: Path | str | None) -> nn.Module:
    """From `FILE.py:FACTORY` and its weights, or from an ONNX file."""
    if not model.lower().endswith(".onnx"):
        return load_module(model, Path(weights) if weights else None)
    if weights:
        raise InputError("an ONNX file holds its own weights: leave out --weights")
    return as_module(model)


def set_aside(
    samples: Samples, most: int, retrains: bool, calibrated: int, seed: int
) -> tuple[Samples, Samples]:
    """Samples to fit on and samples to score on. They are the same object if there are too few to part."""
    spare = len(samples) // 5 if retrains else max(len(samples) - calibrated, len(samples) // 2)
    if spare < FEWEST_SCORED and not retrains:
        return samples, samples
    share = max(min(spare, most), 1) / len(samples)
    fitting, testing = split(samples if retrains else replace(samples, groups=None), (1 - share, share), seed)
    return fitting, testing


def as_module(model: nn.Module | Path | str) -> nn.Module:
    """A copy on the CPU in float32, in eval mode."""
    if isinstance(model, str | Path):
        require("onnx", extra="onnx")
        from toolchain.conversion.from_onnx import OnnxModule

        return OnnxModule(Path(model)).eval()
    if not isinstance(model, nn.Module):
        raise InputError(f"cannot convert a {type(model).__name__}: give a torch.nn.Module or an ONNX file")
    return copied(model).float()


def open_for(
    model: nn.Module,
    data: Any,
    shape: Shape | None = None,
    bit_depth: int | None = None,
    split: str | None = None,
) -> Samples:
    """Samples with no time axis. Without `shape`, the model's first conv says how many channels."""
    opened = partial(open_data, data, timed=False, bit_depth=bit_depth, split=split)
    shapes = [shape] if shape else [*getattr(model, "sample_shapes", ())]
    samples = _in_any_shape(opened, shapes) if shapes else opened()
    if samples.steps not in (None, 1):
        raise InputError("the samples have a time axis, and a CNN takes none: give (channels, 1, length)")
    first = next((part for part in model.modules() if isinstance(part, nn.Conv1d | nn.Conv2d)), None)
    if shapes or isinstance(data, Samples) or first is None or first.in_channels == samples.shape[0]:
        return samples
    if samples.are_images:
        with suppress(InputError):  # it may stack pixels as channels first, as YOLO's Focus does
            Normalised(model, samples.shape)
            return samples
        return opened(shape=(first.in_channels, *samples.shape[1:]))
    sizes = [size for size in samples.shape if size > 1]
    if first.in_channels == 1 and len(sizes) == len(first.kernel_size):  # an array without its channel axis
        return opened(shape=(1, 1, *sizes)[-3:])
    return samples


def _in_any_shape(opened: Callable[..., Samples], shapes: list[Shape]) -> Samples:
    """In the first shape that the data has or, as images are resized, can be given."""
    failures = []
    for shape in shapes:
        try:
            samples = opened(shape=shape)
            samples.read(samples.spread(1))  # an image's channels are checked when it is read
            return samples
        except InputError as failure:
            failures.append(failure)
    raise failures[0]


@torch.no_grad()
def cnn_outputs(cnn: nn.Module, samples: Samples) -> np.ndarray:
    return torch.cat([cnn(batch).reshape(len(batch), -1) for batch in batches(samples)]).numpy()


def in_order_of(cnn: nn.Module, samples: Samples) -> Samples:
    """With the classes in the CNN's order: 10 follows 9 by value, but 1 in torchvision's ImageFolder."""
    orders = samples, in_order(samples, str), in_order(samples, natural)
    if len({each.label_names for each in orders}) == 1:
        return samples
    chosen = samples.spread(ORDERING_SAMPLES)
    named = predicted_classes(cnn_outputs(cnn, samples.take(chosen)))
    return max(orders, key=lambda each: np.count_nonzero(named == np.asarray(each.labels)[chosen]))
