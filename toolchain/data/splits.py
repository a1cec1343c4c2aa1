"""Training, validation and test parts. No split cuts a sequence or a recording."""

import hashlib
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache
from pathlib import PurePosixPath

import numpy as np

from toolchain.data.samples import Samples
from toolchain.support.errors import InputError

PERCENTS = {"train": range(80), "validation": range(80, 90), "test": range(90, 100)}
WITHOUT_TEST = {"train": range(90), "validation": range(90, 100)}
PART_NAMES = {"train": r"train(ing)?", "validation": r"val(id|idation)?", "test": r"test(ing)?"}


class NoSuchPart(InputError):
    """The data has no samples in the part that was asked for."""


def part_named(name: str) -> str | None:
    """The part that a name such as Training, val2017 or test_set stands for."""
    ending = r"[-_ ]?(\d+k?|set|data|images)?"
    return next(
        (p for p, word in PART_NAMES.items() if re.fullmatch(f"({word}){ending}", name.lower())), None
    )


def parts_named(names: Iterable[Iterable[str]]) -> np.ndarray | None:
    """Each sample's part, by the first of its names that is one, if all have one and there are several."""
    named = cache(part_named)
    parts = [next(filter(None, map(named, own)), None) for own in names]
    return np.array(parts) if None not in parts and len(set(parts)) > 1 else None


def own_part(
    split: str | None, parts: Collection[str], read: Callable[[str], Samples], origin: object = "the data"
) -> Samples:
    """A data set that comes split keeps its parts. If it has none for validation, training gives a tenth."""
    if split is None:
        raise InputError(f"{origin} is split in parts: choose {' or '.join(sorted(parts))} with --split")
    if split != "test" and "train" in parts and "validation" not in parts:
        return fixed_split(read("train"), split, WITHOUT_TEST)
    if split not in parts:
        raise NoSuchPart(f"the data comes split in {' and '.join(sorted(parts))}, and has no {split} data")
    return read(split)


def select(samples: Samples, split: str | None) -> Samples:
    """The samples' own part of that name, or else that of the fixed split."""
    if split is None:
        return samples
    if (parts := samples.parts) is None:
        return fixed_split(samples, split)
    return own_part(split, set(parts.tolist()), lambda part: samples.take(np.flatnonzero(parts == part)))


def split(samples: Samples, fractions: Sequence[float], seed: int = 0) -> tuple[Samples, ...]:
    """Random parts in these proportions, each with its share of every class as far as groups allow."""
    if min(fractions) <= 0:
        raise InputError(f"every part of a split needs a share above zero, not {list(fractions)}")
    groups = np.arange(len(samples)) if samples.groups is None else samples.groups
    _, group_of, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if len(sizes) < len(fractions):
        kind = "samples" if samples.groups is None else "sequences or recordings"
        raise InputError(f"{len(sizes)} {kind} are too few to split in {len(fractions)} parts")
    classes = np.zeros(len(sizes), np.int64)
    if samples.labels is not None and samples.labels.ndim == 1:
        np.maximum.at(classes, group_of, samples.labels)
    order = _interleaved(classes, np.random.default_rng(seed))
    part_of = np.empty(len(sizes), np.int64)
    part_of[order] = _cut(sizes[order], fractions)
    return tuple(samples.take(np.flatnonzero(part_of[group_of] == part)) for part in range(len(fractions)))


def _interleaved(classes: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A random order in which every class is spread evenly."""
    place = np.empty(len(classes))
    for label in np.unique(classes):
        members = np.flatnonzero(classes == label)
        place[members] = (random.permutation(len(members)) + random.uniform(0.4, 0.6)) / len(members)
    return np.argsort(place, kind="stable")


def _cut(sizes: np.ndarray, fractions: Sequence[float]) -> np.ndarray:
    """The part of each item in a row, leaving no part empty."""
    middles = (np.cumsum(sizes) - sizes / 2) / sizes.sum()
    ends = [0]
    for index, share in enumerate(np.cumsum(fractions) / sum(fractions), 1):
        wanted = int(np.searchsorted(middles, share))
        ends.append(min(max(wanted, ends[-1] + 1), len(sizes) - len(fractions) + index))
    return np.repeat(np.arange(len(fractions)), np.diff(ends))


def fixed_split(samples: Samples, part: str, percents: Mapping[str, range] = PERCENTS) -> Samples:
    """A part of the 80/10/10 split that goes by a hash of names, so that new files move no old one."""
    names = samples.names if samples.groups is None else samples.groups
    chosen = np.flatnonzero([_percent(str(name)) in percents[part] for name in names])
    if not len(chosen):
        raise NoSuchPart(f"{len(samples)} samples are too few for an 80/10/10 split: none falls in {part}")
    return samples.take(chosen)


def _percent(name: str) -> int:
    # Without the ending, a tile falls in the same part as a JPEG and as a TIFF.
    stem = name.removesuffix(PurePosixPath(name).suffix)
    return int.from_bytes(hashlib.sha256(stem.encode(errors="replace")).digest()[:8], "big") % 100
