"""Training, validation and test parts. No split cuts a sequence or a recording."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath

import numpy as np

from toolchain.data.samples import Samples
from toolchain.errors import InputError

PERCENTS = {"train": range(80), "validation": range(80, 90), "test": range(90, 100)}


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


def fixed_split(samples: Samples, part: str | None, percents: Mapping[str, range] = PERCENTS) -> Samples:
    """A part of the 80/10/10 split that goes by a hash of names, so that new files move no old one."""
    if part is None:
        return samples
    names = samples.names if samples.groups is None else samples.groups
    chosen = np.flatnonzero([_percent(str(name)) in percents[part] for name in names])
    if not len(chosen):
        raise InputError(f"{len(samples)} samples are too few for an 80/10/10 split: none falls in {part}")
    return samples.take(chosen)


def _percent(name: str) -> int:
    # Without the ending, a tile falls in the same part as a JPEG and as a TIFF.
    stem = name.removesuffix(PurePosixPath(name).suffix)
    return int.from_bytes(hashlib.sha256(stem.encode(errors="replace")).digest()[:8], "big") % 100
