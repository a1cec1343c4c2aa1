"""Scores of a model's outputs against labels."""

import numpy as np

from toolchain.data.samples import Samples
from toolchain.network import Interface
from toolchain.support.errors import InputError


def predicted_classes(outputs: np.ndarray) -> np.ndarray:
    """The greatest output's number, the first on a tie. A lone output says class 1 when it is above zero."""
    return (outputs[:, 0] > 0).astype(np.int64) if outputs.shape[1] == 1 else outputs.argmax(axis=1)


def score_samples(interface: Interface, outputs: np.ndarray, samples: Samples) -> dict[str, float]:
    """The metrics that suit the labels, once matched to the model. One that is undefined is left out.

    In detection on windows of a recording, a false alarm is a run of non-seizure windows that are taken for a
    seizure and overlap or touch. The hours are those that the non-seizure windows cover.
    """
    if (labels := samples.labels) is None:
        return {}
    if labels.ndim == 2:
        return _regression(interface, outputs.astype(np.float64), labels.astype(np.float64))
    correct, quiet = predicted_classes(outputs) == labels, labels == 0
    metrics = {"accuracy": float(correct.mean())}
    if interface.task == "detection":
        for name, chosen in ("sensitivity", labels == 1), ("specificity", quiet):
            if chosen.any():
                metrics[name] = float(correct[chosen].mean())
    if "specificity" in metrics and samples.spans_s is not None and samples.groups is not None:
        wrong = quiet & (predicted_classes(outputs) == 1)
        alarms, _ = _runs(samples.groups[wrong], samples.spans_s[wrong])
        _, covered_s = _runs(samples.groups[quiet], samples.spans_s[quiet])
        metrics["false_alarms_per_hour"] = 3600 * alarms / covered_s
    return metrics


def _runs(groups: np.ndarray, spans_s: np.ndarray) -> tuple[int, float]:
    """How many unbroken stretches these windows of equal length form, and their seconds in all."""
    order = np.lexsort((spans_s[:, 0], groups))
    starts, ends = spans_s[order].T
    same_group = groups[order][1:] == groups[order][:-1]
    overlaps = (ends[:-1] - starts[1:])[same_group]
    joins = overlaps[overlaps > -1e-6]
    return len(order) - len(joins), float((ends - starts).sum() - joins.sum())


def _regression(interface: Interface, outputs: np.ndarray, targets: np.ndarray) -> dict[str, float]:
    if outputs.shape != targets.shape:
        raise InputError(f"the model has {outputs.shape[1]} outputs, and the labels {targets.shape[1]}")
    errors = np.square(outputs - targets).mean(axis=0)
    metrics = {"mse": float(errors.mean())}
    names = interface.output_names or range(len(errors))
    for name, error, target in zip(names, errors, targets.T, strict=True):
        if np.ptp(target) > 0:
            metrics[f"r2_{name}"] = float(1 - error / target.var())
    return metrics
