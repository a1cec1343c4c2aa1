"""Matching a data set's labels to a model's outputs, so that a score is never quietly wrong."""

import unicodedata
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from toolchain.data.samples import Samples
from toolchain.errors import InputError
from toolchain.network import Network


def plain(name: str) -> str:
    """A name apart from its letter case, and from how the system composes accents."""
    return unicodedata.normalize("NFC", name).strip().casefold()


def listing(names: Sequence[str]) -> str:
    return ", ".join(names[:12]) + (f" and {len(names) - 12:,} more" if len(names) > 12 else "")


def match_labels(samples: Samples, network: Network) -> Samples:
    """Number the classes, or order the regression targets, as the model does."""
    labels, task = samples.labels, network.interface.task
    if labels is None:
        return samples
    if task != "regression" and labels.ndim == 2 and is_one_hot(labels):
        labels = labels.argmax(axis=1)
    if labels.ndim == 1 and task == "regression":
        if samples.label_names:
            raise InputError(
                f"the data has classes ({listing(samples.label_names)}), and the model is a regression"
            )
        labels = labels[:, None].astype(np.float64)
    match = _classes if labels.ndim == 1 else _targets
    labels = match(labels, samples.label_names, network)
    same_names = samples.label_names if len(samples.label_names) == network.outputs else ()
    return replace(samples, labels=labels, label_names=network.interface.output_names or same_names)


def is_one_hot(labels: np.ndarray) -> bool:
    return labels.shape[1] > 1 and bool(np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all())


def _classes(labels: np.ndarray, names: tuple[str, ...], network: Network) -> np.ndarray:
    known, classes = network.interface.output_names, max(network.outputs, 2)
    count = len(names) or classes
    if labels.min() < 0 or labels.max() >= count:
        raise InputError(
            f"the labels run from {labels.min()} to {labels.max()}, and the classes from 0 to {count - 1}"
        )
    if not names or (not known and len(names) == classes):
        return labels
    # Beyond ten, "10" sorts before "2", and a digit no longer tells its place among the folders.
    digits = tuple(map(str, range(classes))) if classes <= 10 else ()
    places = [_place(name, known or digits) for name in names]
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


def _targets(labels: np.ndarray, names: tuple[str, ...], network: Network) -> np.ndarray:
    known = network.interface.output_names
    if network.interface.task in ("classification", "detection"):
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
    alike = [index for index, other in enumerate(names) if plain(other) == plain(name)]
    return alike[0] if len(alike) == 1 else None
