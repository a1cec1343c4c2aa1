"""Quicker ways to the same sums as Lava's two slowest loops."""

from typing import Any

import numpy as np
from lava.proc.conv import utils
from lava.proc.dense.models import AbstractPyDelayDenseModel
from numpy.lib.stride_tricks import sliding_window_view


def install() -> None:
    utils.conv = convolve
    AbstractPyDelayDenseModel.calc_act = delayed_sums


def convolve(
    events: np.ndarray, weight: np.ndarray, taps: Any, stride: Any, padding: Any, dilation: Any, groups: int
) -> np.ndarray:
    """Lava's conv of (width, height, channels) as a matrix product, in the fastest type that is exact."""
    if not events.any():
        return np.zeros(
            utils.output_shape(events.shape, len(weight), taps, stride, padding, dilation), np.int32
        )
    kernels = weight[:, ::-1, ::-1].reshape(groups, len(weight) // groups, -1)
    largest_sum = max(int(events.max()), -int(events.min())) * int(np.abs(kernels).sum(axis=2).max())
    exact = np.float32 if largest_sum < 2**24 else np.float64 if largest_sum < 2**53 else np.int64
    image = np.pad(events.astype(exact), [(padding[0],) * 2, (padding[1],) * 2, (0, 0)])
    image = np.moveaxis(image.reshape(*image.shape[:2], groups, -1), 2, 0)
    windows = sliding_window_view(image, tuple((taps - 1) * dilation + 1), axis=(1, 2))  # type: ignore[call-overload]
    windows = np.moveaxis(windows[:, :: stride[0], :: stride[1], :, :: dilation[0], :: dilation[1]], 3, -1)
    sums = windows.reshape(groups, -1, kernels.shape[2]) @ kernels.astype(exact).swapaxes(1, 2)
    return sums.swapaxes(0, 1).reshape(*windows.shape[1:3], -1).astype(np.int64).astype(np.int32)


def delayed_sums(model: Any, events: np.ndarray) -> np.ndarray:
    """What the events add to each (neuron, delay). Lava builds a matrix per delay at every step."""
    senders, sums = np.flatnonzero(events), np.zeros(model.a_buff.shape, np.int64)
    targets = np.arange(len(sums))[:, None], model.delays[:, senders]
    np.add.at(sums, targets, (model.weights[:, senders] * events[senders]).astype(np.int64))
    return sums
