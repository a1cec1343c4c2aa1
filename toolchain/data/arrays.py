"""Samples from arrays, with the labels that lie beside them."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from toolchain.data.axes import Reading, only_reading, readings
from toolchain.data.samples import Samples
from toolchain.errors import InputError
from toolchain.limits import check_limit
from toolchain.network import Shape

ROLES = {
    "labels": ("labels", "label", "y", "targets", "target", "arr_1"),
    "classes": ("classes", "class_names", "label_names"),
    "groups": ("groups",),
    "data": ("data", "x", "inputs", "input", "images", "spikes", "samples", "frames", "arr_0"),
}


def from_arrays(arrays: Mapping[str, Any], shape: Shape | None, timed: bool | None, origin: str) -> Samples:
    """Samples from named arrays, as a .npz file holds them."""
    parts = _by_role({name: np.asarray(array) for name, array in arrays.items()}, origin)
    data, labels, groups = parts["data"], parts.get("labels"), parts.get("groups")
    check_numbers(data, origin)
    found = readings(data.shape, shape, timed)
    if labels is not None:
        found = [one for one in found if one.samples == len(np.atleast_1d(labels))] or found
    samples = _samples(data, only_reading(found, data.shape, shape, origin), origin)
    if groups is not None and groups.shape != (len(samples),):
        raise InputError(f"{origin} has {len(samples):,} samples, and groups of shape {groups.shape}")
    samples = replace(samples, groups=groups, label_names=tuple(map(str, np.ravel(parts.get("classes", ())))))
    return samples if labels is None else with_labels(samples, labels, origin)


def _by_role(arrays: dict[str, np.ndarray], origin: str) -> dict[str, np.ndarray]:
    names = {role: [name for name in arrays if name.lower() in known] for role, known in ROLES.items()}
    others = [name for name in arrays if not any(name in found for found in names.values())]
    names["data"] = names["data"] or others
    if len(names["data"]) != 1 or max(map(len, names.values())) > 1:
        raise InputError(
            f"{origin} holds {', '.join(arrays) or 'no arrays'}: name the samples 'data', and any labels 'labels'"
        )
    return {role: arrays[found[0]] for role, found in names.items() if found}


def check_numbers(array: np.ndarray, origin: str) -> None:
    if array.dtype.kind not in "biuf":
        raise InputError(f"{origin} holds values of type {array.dtype}, not real numbers")
    if array.size == 0:
        raise InputError(f"{origin} is empty: its shape is {array.shape}")


def checked_values(values: np.ndarray, origin: str) -> np.ndarray:
    """In the machine's byte order and C's memory order, and finite."""
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        raise InputError(f"{origin} holds NaN or infinity")
    return np.ascontiguousarray(values, values.dtype.newbyteorder("="))


def _samples(data: np.ndarray, reading: Reading, origin: str) -> Samples:
    check_limit(f"a sample of {origin}", reading.steps or 1, "steps")
    check_limit(f"a sample of {origin}", math.prod(reading.axes[1:]), "values")
    data = data.reshape(reading.axes)  # this only adds axes of 1, and so copies nothing
    return Samples(
        [str(index) for index in range(len(data))],
        reading.shape,
        lambda indices: checked_values(data[indices], origin),
        reading.steps,
    )


def with_labels(samples: Samples, labels: np.ndarray, origin: str) -> Samples:
    """Attach class names, class numbers or regression targets. Whole numbers in one column are classes."""
    labels = np.atleast_1d(labels)
    if len(samples) == 1 and len(labels) > 1:
        labels = labels[None]
    if len(labels) != len(samples) or labels.ndim > 2:
        raise InputError(f"{origin} has {len(samples):,} samples, and labels of shape {labels.shape}")
    if labels.dtype.kind in "SU" and labels.size == len(samples):
        names, numbers = np.unique(labels.ravel().astype(str), return_inverse=True)
        return replace(samples, labels=numbers, label_names=tuple(names.tolist()))
    check_numbers(labels, f"the label array of {origin}")
    table = checked_values(labels, f"the label array of {origin}").astype(np.float64).reshape(len(labels), -1)
    if table.shape[1] > 1 or (table % 1).any() or np.abs(table).max() > 2**31:
        return replace(samples, labels=table)
    return replace(samples, labels=table[:, 0].astype(np.int64))
