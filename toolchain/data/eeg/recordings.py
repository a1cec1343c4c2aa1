"""Recordings, and their split by record."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from toolchain.data.eeg.summary import Interval
from toolchain.data.splits import NoSuchPart
from toolchain.support.errors import InputError

HELD_OUT_SHARE = 0.15  # for validation, and again for test


@dataclass(frozen=True)
class Recording:
    """A continuous stretch of a record. `read(start, stop)` gives (channels, stop - start)."""

    record: str
    channels: int
    rate_hz: float
    length: int
    read: Callable[[int, int], np.ndarray]
    seizures: Sequence[Interval] | None = None  # on the record's clock; None if they are not known
    patient: str = ""
    start_s: float = 0.0


def _records_by_kind(recordings: Sequence[Recording]) -> list[list[str]]:
    """Each patient's records with a seizure and those without, each in a fixed shuffled order."""
    kinds: dict[tuple[str, bool], set[str]] = {}
    for recording in recordings:
        kinds.setdefault((recording.patient, bool(recording.seizures)), set()).add(recording.record)
    return [np.random.RandomState(0).permutation(sorted(records)).tolist() for records in kinds.values()]


def part_of(recordings: Sequence[Recording], part: str) -> list[Recording]:
    """A part of the 70/15/15 split. It goes by whole records, so no signal is in two parts."""
    chosen: set[str] = set()
    for records in _records_by_kind(recordings):
        held = max(round(HELD_OUT_SHARE * len(records)), 1)
        tested, validated = held * (len(records) > 1), held * (len(records) > 2)
        test, validation, train = np.split(np.array(records), [tested, tested + validated])
        chosen.update({"train": train, "validation": validation, "test": test}[part])
    if not chosen:
        raise NoSuchPart(f"there are too few records to split: none falls in {part}")
    return [recording for recording in recordings if recording.record in chosen]


def folds(recordings: Sequence[Recording], count: int) -> Iterator[tuple[list[Recording], ...]]:
    """Training, validation and test. Each record is tested once, and an eighth of the rest validates."""
    order = [record for records in _records_by_kind(recordings) for record in records]
    if len(order) < count:
        raise InputError(f"{len(order)} records are too few for {count} folds")
    for fold in range(count):
        rest = [record for place, record in enumerate(order) if place % count != fold]
        parts = set(rest) - set(rest[::8]), set(rest[::8]), set(order[fold::count])
        yield tuple([recording for recording in recordings if recording.record in part] for part in parts)
