"""Training, validation and test samples from what the user gives. The search never meets the last."""

import hashlib
import math
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from toolchain.data import Samples, satellite, split
from toolchain.data.splits import PERCENTS, NoSuchPart, select
from toolchain.data.views import concatenated
from toolchain.support.errors import InputError

FEWEST = 40  # samples, to train and validate on
ENOUGH_VALIDATION = 400
HASHED_VALUES = 2**22  # at a time

Opener = Callable[[Any, str | None], Samples]
"""From a source and the name of a part, or None for the whole."""


class Parts(NamedTuple):
    training: Samples
    validation: Samples
    test: Samples


def parts_of(data: Any, test_data: Any, opened: Opener, part: str | None, most: int | None) -> Parts:
    """The data's own parts, or else its fixed split. One that is missing or small comes out of training.

    With `part`, that alone is the data. At most `most` samples are for training.
    """
    if _are_one_path(data, test_data):
        test_data = None
    if part or not isinstance(data, str | os.PathLike | Mapping):
        data = opened(data, part)  # an iterator can be read only once
    found = {} if part else _found(data, opened)
    if "train" not in found:
        found = {"train": replace(opened(data, None), parts=None)}
    training, validation, test = (found.get(name) for name in PERCENTS)
    assert training
    if is_rendered := isinstance(data, str) and data == "satellite":
        training = opened(satellite.samples("train", training.shape, **satellite.MANY_SHORT), None)
    elif test_data is not None and test and _is_one_pool(data, opened, found):
        training = concatenated(training, test)
    training = training.take(training.spread(most or len(training)))
    if test_data is not None:
        test = _whole(test_data, opened)
        test = opened(test_data, "test") if test is None or test.parts is not None else test
        tested = set(_hashes(test))
        training = training if is_rendered else _without(training, tested)
        validation = validation and _without(validation, tested)
    if (count := len(training) + len(validation or ())) < FEWEST:
        raise InputError(f"optimizing needs {FEWEST} samples that are not test samples, and has {count}")
    if not test:
        training, test = split(training, (0.9, 0.1))
    if not validation or len(validation) < min(ENOUGH_VALIDATION, len(training) / 3):
        training, validation = _with_more_validation(training, validation)
    return Parts(training, validation, test)


def thinned(samples: Samples, count: int, keeps_events: bool) -> Samples:
    """An even spread. A detector's events are rare, so as many of them stay besides."""
    chosen = samples.spread(count)
    if keeps_events and samples.labels is not None:
        events = np.flatnonzero(samples.labels)
        chosen = np.union1d(chosen, events[:: max(math.ceil(len(events) / count), 1)])
    return samples.take(chosen)


def _are_one_path(data: Any, test_data: Any) -> bool:
    are_paths = isinstance(data, str | os.PathLike) and isinstance(test_data, str | os.PathLike)
    return are_paths and os.path.realpath(data) == os.path.realpath(test_data)


def _found(data: Any, opened: Opener) -> dict[str, Samples]:
    found = {}
    for name in PERCENTS:
        with suppress(NoSuchPart):
            found[name] = opened(data, name)
    return found


def _whole(source: Any, opened: Opener) -> Samples | None:
    """None if it can only be opened by part."""
    try:
        return opened(source, None)
    except InputError:
        return None


def _is_one_pool(data: Any, opened: Opener, found: dict[str, Samples]) -> bool:
    """Whether its parts are only those of the fixed split."""
    whole = _whole(data, opened)
    if whole is None or whole.parts is not None:
        return False
    with suppress(NoSuchPart):
        return list(select(whole, "test").names) == list(found["test"].names)
    return False


def _with_more_validation(training: Samples, validation: Samples | None) -> tuple[Samples, ...]:
    if validation and validation.label_names != training.label_names:
        return training, validation  # their classes are numbered differently
    pool = concatenated(training, validation) if validation else training
    share = max(min(ENOUGH_VALIDATION / len(pool), 1 / 4), 1 / 10)
    return split(pool, (1 - share, share))


def _without(samples: Samples, hashes: set[bytes]) -> Samples:
    return samples.take(np.flatnonzero([each not in hashes for each in _hashes(samples)]))


def _hashes(samples: Samples) -> list[bytes]:
    """Recordings are padded to the longest in their set, so theirs go by where the events are."""
    size = max(HASHED_VALUES // (math.prod(samples.shape) * (samples.steps or 1)), 1)
    batches = (np.arange(start, min(start + size, len(samples))) for start in range(0, len(samples), size))
    contents = (
        np.argwhere(values) if samples.read_steps else values.astype(np.float32)
        for batch in batches
        for values in samples.read(batch)
    )
    return [hashlib.sha256(content.tobytes()).digest() for content in contents]
