"""The model to convert, and data in the shape that it takes."""

import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import nn

from toolchain.data import Samples, open_data, split
from toolchain.errors import InputError, require
from toolchain.factories import load_module
from toolchain.network import Shape

FEWEST_HELD_OUT = 20


def load_cnn(model: str, weights: Path | None) -> nn.Module:
    """From `FILE.py:FACTORY` and its weights, or from an ONNX file."""
    if not model.lower().endswith(".onnx"):
        return load_module(model, weights)
    if weights:
        raise InputError("an ONNX file holds its own weights: leave out --weights")
    return as_module(model)


def held_out(
    samples: Samples, most: int, retrains: bool, calibrated: int, seed: int
) -> tuple[Samples, Samples]:
    """Samples to fit on and samples to score on. They are the same object if there are too few to part."""
    spare = len(samples) // 5 if retrains else max(len(samples) - calibrated, len(samples) // 2)
    if spare < FEWEST_HELD_OUT and not retrains:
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
    # A weight that a hook computes, as the older weight norm's is, cannot be copied with its history.
    computed = (
        value for part in model.modules() for value in vars(part).values() if getattr(value, "grad_fn", None)
    )
    return copy.deepcopy(model, {id(value): value.detach() for value in computed}).cpu().float().eval()


def open_for(model: nn.Module, data: Any, shape: Shape | None = None) -> Samples:
    """Samples with no time axis. Without `shape`, the model's first conv says how many channels."""
    shape = shape or getattr(model, "sample_shape", None)
    samples = open_data(data, shape=shape, timed=False)
    if samples.steps not in (None, 1):
        raise InputError("the samples have a time axis, and a CNN takes none: give (channels, 1, length)")
    first = next((part for part in model.modules() if isinstance(part, nn.Conv1d | nn.Conv2d)), None)
    if shape or isinstance(data, Samples) or first is None or first.in_channels == samples.shape[0]:
        return samples
    if samples.are_images:
        return open_data(data, shape=(first.in_channels, *samples.shape[1:]), timed=False)
    sizes = [size for size in samples.shape if size > 1]
    if first.in_channels == 1 and len(sizes) == len(first.kernel_size):  # an array without its channel axis
        return open_data(data, shape=(1, 1, *sizes)[-3:], timed=False)
    return samples
