"""Scores of a model's outputs against labels, and the dark pixel ratio of images."""

import numpy as np

from toolchain.errors import InputError
from toolchain.network import Interface

DARK_BELOW = 0.05
LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # ITU-R BT.601


def predicted_classes(outputs: np.ndarray) -> np.ndarray:
    """The greatest output's number, the first on a tie. A lone output says class 1 when it is above zero."""
    return (outputs[:, 0] > 0).astype(np.int64) if outputs.shape[1] == 1 else outputs.argmax(axis=1)


def score(interface: Interface, outputs: np.ndarray, labels: np.ndarray | None) -> dict[str, float]:
    """The metrics that suit the labels. One that they leave undefined is left out."""
    if labels is None:
        return {}
    if labels.ndim == 2:
        return _regression(interface, outputs.astype(np.float64), labels.astype(np.float64))
    correct = predicted_classes(outputs) == labels
    metrics = {"accuracy": float(correct.mean())}
    if interface.task == "detection":
        for name, chosen in ("sensitivity", labels == 1), ("specificity", labels == 0):
            if chosen.any():
                metrics[name] = float(correct[chosen].mean())
    return metrics


def _regression(interface: Interface, outputs: np.ndarray, targets: np.ndarray) -> dict[str, float]:
    if outputs.shape != targets.shape:
        raise InputError(f"the model has {outputs.shape[1]} outputs, and the labels {targets.shape[1]}")
    errors = np.square(outputs - targets).mean(axis=0)
    metrics = {"mse": float(errors.mean())}
    for name, error, target in zip(
        interface.output_names or range(len(errors)), errors, targets.T, strict=True
    ):
        if np.ptp(target) > 0:
            metrics[f"r2_{name}"] = float(1 - error / target.var())
    return metrics


def dark_pixel_ratio(images: np.ndarray) -> np.ndarray:
    """Per image of (images, channels, height, width) in [0, 1], the share of pixels darker than 0.05.

    A pixel's intensity is its luma in RGB, and otherwise the mean of its bands.
    """
    intensity = np.einsum("nc...,c->n...", images, LUMA) if images.shape[1] == 3 else images.mean(axis=1)
    dark = (intensity < DARK_BELOW).reshape(len(images), -1)
    return np.array([np.count_nonzero(image) for image in dark]) / dark.shape[1]
