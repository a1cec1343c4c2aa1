"""The dark pixel ratio of images, against which Hoefflin and Wassner set an SNN's energy."""

import numpy as np

DARK_BELOW = 0.05
LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # ITU-R BT.601


def dark_pixel_ratio(images: np.ndarray) -> np.ndarray:
    """Per image of (images, channels, height, width) in [0, 1], the share of pixels darker than 0.05.

    A pixel's intensity is its luma in RGB, and otherwise the mean of its bands.
    """
    intensity = np.einsum("nc...,c->n...", images, LUMA) if images.shape[1] == 3 else images.mean(axis=1)
    dark = (intensity < DARK_BELOW).reshape(len(images), -1)
    return np.array([np.count_nonzero(image) for image in dark]) / dark.shape[1]
