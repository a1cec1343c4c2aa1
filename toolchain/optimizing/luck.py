"""A loss with less luck in it.

A search consults the same validation samples dozens of times, and would end on whichever network happened to
get their few close calls right. So a close call counts in part, evidence that needs no labels counts too,
and the margin grows with each look.
"""

import numpy as np
import torch

from toolchain.data.metrics import predicted_classes

# Calibrated on the validation samples of thinned EuroSAT and N-MNIST networks.
BLUR = 2  # times how far the leads have moved, for a single sample
LOST_PER_CHANGE = 1 / 3  # a changed answer may also mend an error, or swap it for another
TRUSTED_CHANGES = 10  # with so many changed answers, the count weighs as much as the forecast
SAMPLES_A_LOOK = 4  # a rule of thumb: how many validation samples each look uses up


def widening(looks: int, samples: int) -> float:
    """The factor on a standard error for the luck that is left, after so many looks at the same samples."""
    return (1 + SAMPLES_A_LOOK * looks / samples) ** 0.5


def softly_lost(original: np.ndarray, outputs: np.ndarray, labels: np.ndarray | None) -> np.ndarray:
    """For each sample, about 1 if it has gone wrong and -1 if it has come right."""
    answers = predicted_classes(original)
    leads, moved = _leads(original, answers), _leads(outputs, answers)
    changes = _chance(-leads, (leads - moved).std()).sum() if (leads != moved).any() else 0
    truth, given = answers if labels is None else labels, predicted_classes(outputs)
    lost = counted = (answers == truth).astype(float) - (given == truth)
    if labels is not None:
        before, after = _leads(original, labels), _leads(outputs, labels)
        blur = BLUR * (before - after).std() / len(labels) ** 0.2  # as in any kernel estimate
        lost = _chance(before, blur) - _chance(after, blur)
    forecast = changes * (1 if labels is None else LOST_PER_CHANGE)
    blended = lost.sum() + (forecast - lost.sum()) * TRUSTED_CHANGES / (TRUSTED_CHANGES + changes)
    # Neither model may explain away what was counted, beyond its standard error.
    total = max(lost.sum(), blended, counted.sum() - np.linalg.norm(counted))
    return lost + (total - lost.sum()) / len(lost)


def _leads(outputs: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Of each sample's class over the best other one, in units of their mean size."""
    outputs = np.pad(outputs, ((0, 0), (int(outputs.shape[1] == 1), 0)))  # a lone output speaks for class 1
    is_own = np.arange(outputs.shape[1]) == classes[:, None]
    leads = (outputs * is_own).sum(axis=1) - np.where(is_own, -np.inf, outputs).max(axis=1)
    return leads / (np.abs(leads).mean() or 1)


def _chance(leads: np.ndarray, spread: float) -> np.ndarray:
    """That a lead is above zero after normal noise of that spread."""
    return torch.special.ndtr(torch.tensor(leads / (spread + 1e-9))).numpy()
