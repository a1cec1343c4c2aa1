"""What a thinner network must keep of the original's answers: as a loss to train on, and as a score."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from toolchain.data import Samples
from toolchain.data.metrics import predicted_classes
from toolchain.data.task import task_of
from toolchain.network import Network
from toolchain.optimizing.luck import softly_lost

LOGIT_SPREAD = 1.5  # at which the original's second choices still show
LABEL_NUDGE = 1.5  # added to the logit of the right class
CONFIDENCE = 1.28  # standard errors: one-sided, 90%
MOST_SCORED_APART = 16  # more outputs than this are a map, with one R² for all

Teacher = Callable[[Samples], np.ndarray]
"""The original's outputs."""


class Loss(NamedTuple):
    """In points of accuracy, or hundredths of R². Less than zero is a gain."""

    points: float
    error: float  # its standard error
    score: float  # what is left, in the same unit

    @property
    def at_most(self) -> float:
        """With room for the chance in a score, so that other samples are within a limit too."""
        return round(self.points + CONFIDENCE * self.error, 9)

    @property
    def at_least(self) -> float:
        return round(self.points - CONFIDENCE * self.error, 9)


@dataclass(frozen=True)
class Goal:
    has_classes: bool
    is_detection: bool
    unit: np.ndarray  # of each output: the size that counts as 1 in training

    @classmethod
    def of(cls, network: Network, original: np.ndarray, labels: np.ndarray | None = None) -> "Goal":
        """From the original's outputs. With no labels and no task on record, a flat output is of classes."""
        task = task_of(labels, network.interface.task)
        if task == "regression" or (task is None and not (network.has_flat_output and network.outputs > 1)):
            spread = np.sqrt(_variances(original))
            return cls(False, False, np.broadcast_to(spread, network.outputs).astype(np.float32))
        return cls(True, task == "detection", np.array([_logit_unit(original)], np.float32))

    def targets(self, teacher: Teacher, samples: Samples) -> np.ndarray:
        """What to train toward, as `misfit` takes it."""
        labels = samples.labels
        if not self.has_classes:
            return (teacher(samples) if labels is None else labels) / self.unit
        logits = self._scaled(torch.tensor(teacher(samples)))
        if labels is not None:
            logits[range(len(labels)), labels] += LABEL_NUDGE
        return logits.softmax(1).numpy()

    def misfit(self, outputs: Tensor, targets: Tensor) -> Tensor:
        if self.has_classes:
            return functional.kl_div(self._scaled(outputs).log_softmax(1), targets, reduction="batchmean")
        return functional.mse_loss(self._scaled(outputs), targets)

    def jolt(self, outputs: Tensor) -> Tensor:
        """A random loss whose squared gradient is, in the mean, the curvature of `misfit`."""
        scaled = self._scaled(outputs)
        if self.has_classes:
            return functional.cross_entropy(scaled, scaled.detach().softmax(1).multinomial(1)[:, 0])
        return (scaled * torch.randn_like(scaled)).mean()

    def line(self, outputs: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gain and the shift that bring outputs closest to the targets. Classes share one gain."""
        if self.has_classes:
            gains = 2 ** np.linspace(-2, 2, 41) * self.unit / _logit_unit(outputs)
            given = torch.tensor(outputs)
            best = min(gains, key=lambda gain: self.misfit(gain * given, torch.tensor(targets)).item())
            return np.array([best]), np.zeros(1)
        wanted, centred = targets * self.unit, outputs - outputs.mean(axis=0)
        products, squares = (wanted * centred).sum(axis=0), np.square(centred).sum(axis=0)
        gain = np.divide(products, squares, out=np.ones_like(squares), where=squares > 0)
        return gain, (wanted - gain * outputs).mean(axis=0)

    def _scaled(self, outputs: Tensor) -> Tensor:
        scaled = outputs.float() / torch.tensor(self.unit, device=outputs.device)
        is_lone = self.has_classes and scaled.shape[1] == 1  # it speaks for class 1
        return functional.pad(scaled, (1, 0)) if is_lone else scaled

    def loss(self, original: np.ndarray, outputs: np.ndarray, samples: Samples, softly: bool = False) -> Loss:
        """In the score that may fall most, or the mean if all rise. With no labels, the original is right.

        `softly` is for choosing among many networks, where a plain count would favour the lucky.
        """
        truth = samples.labels
        if self.has_classes:
            before, after = predicted_classes(original), predicted_classes(outputs)
            truth = before if truth is None else truth
            scores = np.array([before == truth, after == truth], float)
            if softly:
                scores[1] = scores[0] - softly_lost(original, outputs, samples.labels)
            parts = [truth == label for label in np.unique(truth)] if self.is_detection else [truth >= 0]
            columns = [(scores, part) for part in parts]
        else:
            truth = original if truth is None else truth
            scores = 1 - np.square(np.array([original, outputs]) - truth) / _variances(truth)
            scores = scores.mean(axis=2, keepdims=True) if truth.shape[1] > MOST_SCORED_APART else scores
            columns = [(column, np.ones(len(truth), bool)) for column in np.moveaxis(scores, 2, 0)]
        groups = np.arange(len(samples)) if samples.groups is None else samples.groups
        losses = [_loss(100 * column[:, part], groups[part]) for column, part in columns]
        worst = max(losses, key=lambda loss: loss.at_most)
        return worst if worst.at_most >= 0 else Loss(*np.mean(losses, axis=0).tolist())

    def score_name(self, has_labels: bool) -> str:
        if not self.has_classes:
            return "R²" if has_labels else "R² against the original"
        if not has_labels:
            return "agreement with the original"
        return "sensitivity or specificity" if self.is_detection else "accuracy"


def _variances(values: np.ndarray) -> np.ndarray:
    """Of each output. Those of a map, and any that never changes, take the mean of all."""
    each = values.var(axis=0)
    return np.where((each > 0) & (len(each) <= MOST_SCORED_APART), each, each.mean() or 1)


def _logit_unit(outputs: np.ndarray) -> float:
    spread = outputs.std(axis=1).mean() if outputs.shape[1] > 1 else np.abs(outputs).mean() / 2
    return float(spread) / LOGIT_SPREAD or 1


def _loss(scores: np.ndarray, groups: np.ndarray) -> Loss:
    """From each sample's score before and after. The frames of a sequence err together, and count as one."""
    names, group_of = np.unique(groups, return_inverse=True)
    before, after = scores
    lost = before - after
    totals = np.bincount(group_of, lost - lost.mean()) if len(names) > 1 else lost - lost.mean()
    return Loss(float(lost.mean()), float(np.linalg.norm(totals) / len(lost)), float(after.mean()))
