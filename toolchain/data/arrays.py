"""Samples from arrays, with the labels that lie beside them."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from toolchain.data.axes import only_reading, readings
from toolchain.data.classes import with_named_classes
from toolchain.data.events import Events, columns_joined, from_list, from_recordings, from_structured
from toolchain.data.request import Request
from toolchain.data.samples import Samples, numbered
from toolchain.data.splits import own_part, part_named, select
from toolchain.support.errors import InputError, refusing
from toolchain.support.limits import check_limit

ROLES = {  # and the names by which arrays are known to have them
    "labels": r"labels?|ys?|y_true|targets?|arr_1",
    "classes": r"classes|class_names|label_names",
    "groups": r"groups",
    "data": r"data|x|inputs?|images?|events|spikes|samples|frames|arr_0",
}


def to_numpy(array: Any) -> np.ndarray:
    """Also from a torch tensor that is on a GPU, needs a gradient or is of a type that NumPy lacks."""
    if hasattr(array, "detach"):
        array = array.detach().cpu()
        array = array.float() if "bfloat" in str(array.dtype) else array
    with refusing("the data does not form an array", ValueError):
        return np.asarray(array)


def from_arrays(arrays: Mapping[str, Any], request: Request, origin: str) -> Samples:
    """The split that is asked for, from named arrays as a .npz file holds them."""
    arrays = columns_joined(arrays)
    named = [name for name in arrays if role_of(name) in ("data", "labels")]
    parts = {part for name in named if (part := part_and_rest(name)[0])}
    if len(parts) < 2:
        return select(_from_roles(arrays, request, origin), request.split)

    def read(part: str) -> Samples:
        own = {name: arrays[name] for name in arrays if part_and_rest(name)[0] in (part, None)}
        return _from_roles(own, request, origin)

    return own_part(request.split, parts, read, origin)


def part_and_rest(name: str) -> tuple[str | None, str]:
    """Of an array's name, such as y_test, test_labels or testY."""
    words = re.split(r"[-_ .]|(?<=[a-z])(?=[A-Z])|(?<=^[xyXY])(?=t[re]|val)", name)
    part = next(filter(None, map(part_named, words)), None)
    return part, "_".join(word.lower() for word in words if not part_named(word))


def role_of(name: str) -> str | None:
    return next((role for role, known in ROLES.items() if re.fullmatch(known, part_and_rest(name)[1])), None)


def _from_roles(arrays: Mapping[str, Any], request: Request, origin: str) -> Samples:
    parts = {role: to_numpy(array) for role, array in by_role(arrays, origin).items()}
    labels, groups = parts.get("labels"), parts.get("groups")
    count = None if labels is None else len(np.atleast_1d(labels))
    samples = from_data(parts["data"], request, origin, count)
    if groups is not None and groups.shape != (len(samples),):
        raise InputError(f"{origin} has {len(samples):,} samples, and groups of shape {groups.shape}")
    if labels is None:
        _check_no_labels_are_lost(arrays, len(samples), origin)
    classes = np.ravel(parts.get("classes", ())).astype(str)
    samples = replace(samples, groups=groups, label_names=tuple(classes.tolist()))
    return samples if labels is None else with_labels(samples, labels, origin)


def _check_no_labels_are_lost(arrays: Mapping[str, Any], count: int, origin: str) -> None:
    unknown = [name for name in arrays if role_of(name) is None] if "data" in map(role_of, arrays) else []
    if count > 1 and (name := next((n for n in unknown if np.shape(arrays[n])[:1] == (count,)), None)):
        raise InputError(
            f"{origin} holds {name}, with a row for each sample: name it 'labels', or leave it out"
        )


def from_data(data: np.ndarray, request: Request, origin: str, count: int | None = None) -> Samples:
    """Samples from one array. Knowing their `count` settles a shape that is ambiguous."""
    if events := as_events(data, request, origin):
        return from_recordings(["0"], lambda _: [events], request)
    check_numbers(data, origin)
    reading = only_reading(data.shape, request, count, origin)
    check_limit(f"a sample of {origin}", reading.steps or 1, "steps")
    check_limit(f"a sample of {origin}", math.prod(reading.axes[1:]), "values")
    data = data.reshape(reading.axes)  # this only adds axes of 1, and so copies nothing
    names = numbered(len(data))
    return Samples(names, reading.shape, lambda indices: checked_values(data[indices], origin), reading.steps)


def as_events(data: np.ndarray, request: Request, origin: str) -> Events | None:
    if data.dtype.names:
        return from_structured(data, origin)
    if request.shape is None or data.shape[1:] == request.shape:
        return None
    events, dense = from_list(data, request.shape), readings(data.shape, request.shape)
    if events and dense:
        raise InputError(
            f"{origin} has shape {data.shape}, which is ambiguous: it could be {dense[0]} or a list of "
            f"{len(data):,} events. Give it a sample axis, or save the events with fields x, p and t"
        )
    return events


def by_role(arrays: Mapping[str, Any], origin: str) -> dict[str, Any]:
    names = {role: [name for name in arrays if role_of(name) == role] for role in ROLES}
    names["data"] = names["data"] or [name for name in arrays if role_of(name) is None]
    if len(names["data"]) != 1 or max(map(len, names.values())) > 1:
        raise InputError(
            f"{origin} holds {', '.join(arrays) or 'no arrays'}: "
            "name the samples 'data', and any labels 'labels'"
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


def with_labels(samples: Samples, labels: np.ndarray, origin: str) -> Samples:
    """Attach class names, class numbers or regression targets. Whole numbers in one column are classes."""
    labels = np.atleast_1d(labels)
    if len(samples) == 1 and len(labels) > 1:
        labels = labels[None]
    if len(labels) != len(samples) or labels.ndim > 2:
        raise InputError(f"{origin} has {len(samples):,} samples, and labels of shape {labels.shape}")
    if labels.dtype.kind in "SU" and labels.size == len(samples):
        return with_named_classes(samples, labels.ravel().astype(str))
    check_numbers(labels, f"the label array of {origin}")
    table = checked_values(labels, f"the label array of {origin}").astype(np.float64).reshape(len(labels), -1)
    if table.shape[1] > 1 or (table % 1).any() or np.abs(table).max() > 2**31:
        return replace(samples, labels=table)
    return replace(samples, labels=table[:, 0].astype(np.int64))
