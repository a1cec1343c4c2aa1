"""Matching a data set's labels to a model's outputs, so that a score is never quietly wrong."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from toolchain.data.names import listing, natural, plain
from toolchain.data.samples import Samples
from toolchain.data.task import class_numbers, has_classes
from toolchain.network import Network
from toolchain.support.errors import InputError


def match_labels(samples: Samples, network: Network) -> Samples:
    """Number the classes, or order the regression targets, as the model does."""
    labels, task = samples.labels, network.interface.task
    if labels is None:
        return samples
    if has_classes(labels, task):
        labels = class_numbers(labels)
    if labels.ndim == 1 and task == "regression":
        if samples.label_names:
            raise InputError(
                f"the data has classes ({listing(samples.label_names)}), and the model is a regression"
            )
        labels = labels[:, None].astype(np.float64)
    if labels.ndim == 1:
        labels = _classes(labels, samples, network)
    else:
        labels = _targets(labels, samples.label_names, network)
    same_names = samples.label_names if len(samples.label_names) == network.outputs else ()
    names = network.interface.output_names or same_names
    return replace(samples, labels=labels, label_names=names, classes_are_unnumbered=False)


def with_named_classes(samples: Samples, names: Sequence[str] | np.ndarray) -> Samples:
    """Label each sample by a name. Names are in alphabetical order, or in that of their values if numbers."""
    classes, labels = np.unique(names, return_inverse=True)
    found = tuple(classes.tolist())
    samples = replace(samples, labels=labels, label_names=found, classes_are_unnumbered=True)
    return in_order(samples, int) if all(map(str.isdecimal, found)) else samples


def in_order(samples: Samples, key: Callable[[str], Any]) -> Samples:
    """Number the classes in the order of `key`, unless the source has numbers of its own for them."""
    if not samples.classes_are_unnumbered:
        return samples
    names = tuple(sorted(samples.label_names, key=key))
    number_of = {name: number for number, name in enumerate(names)}
    numbers = np.array([number_of[name] for name in samples.label_names])
    return replace(samples, labels=numbers[np.asarray(samples.labels)], label_names=names)


def _classes(labels: np.ndarray, samples: Samples, network: Network) -> np.ndarray:
    names, known, classes = samples.label_names, network.interface.output_names, max(network.outputs, 2)
    count, numbers = len(names) or classes, tuple(map(str, range(classes)))
    if labels.min() < 0 or labels.max() >= count:
        raise InputError(
            f"the labels run from {labels.min()} to {labels.max()}, and the classes from 0 to {count - 1}"
        )
    if not names and set(known) == set(numbers):
        names = numbers  # label 10 is the class named 10, wherever the model has it
    if not names:
        return labels
    if not known and len(names) == classes:
        if samples.classes_are_unnumbered:
            _check_one_order(names)
        return labels
    places = [_place(name, known or numbers) for name in names]
    if None not in places:
        return np.array(places)[labels]
    if known:
        unknown = [name for name, place in zip(names, places, strict=True) if place is None]
        raise InputError(
            f"the data has classes that the model lacks: {listing(unknown)}. The model's are {listing(known)}"
        )
    raise InputError(
        f"the data has {len(names)} classes ({listing(names)}), and the model has {classes} "
        "and records no class names to match them by"
    )


def _check_one_order(names: tuple[str, ...]) -> None:
    by_number = sorted(names, key=natural)
    if moved := [pair for pair in zip(names, by_number, strict=True) if pair[0] != pair[1]]:
        raise InputError(
            f"the model records no class names, and {moved[0][0]} could come before or after "
            f"{moved[0][1]}: name each class by the number of its output, from 0"
        )


def _targets(labels: np.ndarray, names: tuple[str, ...], network: Network) -> np.ndarray:
    known = network.interface.output_names
    if has_classes(None, network.interface.task):
        columns = f": they give {listing(names)}" if names else ""
        raise InputError(
            f"the model is a classifier, and the labels are not one class for each sample{columns}"
        )
    if names and known:
        places = [_place(name, names) for name in known]
        if None in places:
            raise InputError(
                f"the labels give {listing(names)}, and the model's outputs are {listing(known)}"
            )
        return labels[:, np.array(places)]
    if labels.shape[1] != network.outputs:
        raise InputError(
            f"the labels have {labels.shape[1]} columns, and the model {network.outputs} outputs"
        )
    return labels


def _place(name: str, names: Sequence[str]) -> int | None:
    if name in names:
        return names.index(name)
    alike = [i for i, other in enumerate(names) if _unpadded(other) == _unpadded(name)]
    return alike[0] if len(alike) == 1 else None


def _unpadded(name: str) -> str:
    return name.lstrip("0") if name.isdecimal() else plain(name)
