"""What labels ask of a model: the task, and the outputs that it needs."""

import numpy as np

from toolchain.data.samples import Samples
from toolchain.network import Interface
from toolchain.network.interface import TaskKind
from toolchain.support.errors import InputError


def task_of(labels: np.ndarray | None, declared: TaskKind | None = None) -> TaskKind | None:
    """The declared task. Failing that, class numbers and one-hot rows are classes, and other rows targets."""
    if declared or labels is None:
        return declared
    return "classification" if labels.ndim == 1 or _is_one_hot(labels) else "regression"


def has_classes(labels: np.ndarray | None, declared: TaskKind | None = None) -> bool:
    return task_of(labels, declared) in ("classification", "detection")


def interface_for(samples: Samples, outputs: int, task: TaskKind | None = None) -> Interface:
    """What a model with this many outputs records of the data that it was made from."""
    labels, names = samples.labels, samples.label_names
    # A lone output tells two classes apart at most, so other whole numbers are its targets.
    if outputs == 1 and labels is not None and not names and not np.isin(labels, (0, 1)).all():
        task = task or "regression"
    names = names if len(names) == outputs else ()
    return Interface(
        task=task_of(labels, task),
        output_names=names,
        step_ms=samples.step_ms,
        bit_depth=samples.bit_depth,
        channel_names=samples.channel_names,
    )


def labels_of(samples: Samples) -> np.ndarray:
    if samples.labels is None:
        raise InputError("the data has no labels to train on")
    return samples.labels


def outputs_for(samples: Samples) -> int:
    labels = labels_of(samples)
    return labels.shape[1] if labels.ndim > 1 else len(samples.label_names) or int(labels.max()) + 1


def class_numbers(labels: np.ndarray) -> np.ndarray:
    """One-hot rows as numbers. Other labels stay as they are."""
    return labels.argmax(axis=1) if labels.ndim > 1 and _is_one_hot(labels) else labels


def _is_one_hot(labels: np.ndarray) -> bool:
    return labels.shape[1] > 1 and bool(np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all())
