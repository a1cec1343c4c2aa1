"""The labelled windows that are cut from recordings."""

from collections.abc import Sequence

import numpy as np

from toolchain.data.eeg.recordings import Recording
from toolchain.data.samples import Samples
from toolchain.support.errors import InputError

WINDOW_S = 4
CLASSES = ("non-seizure", "seizure")
EXTRA_WINDOWS = 4  # times as many in a seizure, for training


def windows(recordings: Sequence[Recording], for_training: bool = False) -> Samples:
    """Half-overlapping windows of 4 s, as (channels, 1, length). One across a seizure's edge is left out."""
    rate_hz = recordings[0].rate_hz
    length = round(WINDOW_S * rate_hz)
    cuts = [_cut(recording, length, EXTRA_WINDOWS if for_training else 1) for recording in recordings]
    starts, labels = map(np.concatenate, zip(*cuts, strict=True))
    if not len(starts):
        raise InputError(f"{recordings[0].record} is too short for a window of {WINDOW_S} s")
    owners = np.repeat(np.arange(len(recordings)), [len(cut[0]) for cut in cuts])
    starts_s = np.array([recording.start_s for recording in recordings])[owners] + starts / rate_hz
    shape = recordings[0].channels, 1, length

    def read(indices: np.ndarray) -> np.ndarray:
        cut = [recordings[int(owners[i])].read(starts[i], starts[i] + length) for i in indices]
        return np.array(cut, np.float32).reshape(len(indices), *shape)

    return Samples(
        [f"{recordings[o].record}@{s:.2f}" for o, s in zip(owners.tolist(), starts_s.tolist(), strict=True)],
        shape,
        read,
        labels=None if any(recording.seizures is None for recording in recordings) else labels,
        label_names=CLASSES,
        groups=np.unique([recording.record for recording in recordings], return_inverse=True)[1][owners],
        spans_s=np.stack([starts_s, starts_s + length / rate_hz], axis=1),
    )


def _cut(recording: Recording, length: int, density: int) -> tuple[np.ndarray, np.ndarray]:
    """Where each window starts, and its label."""
    last = recording.length - length
    starts = np.arange(0, last + 1, length // 2)
    in_seizures = []
    for seizure in recording.seizures or ():
        onset, end = (round((time_s - recording.start_s) * recording.rate_hz) for time_s in seizure)
        starts = starts[(starts + length <= onset) | (starts >= end)]
        in_seizures.append(np.arange(max(onset, 0), min(end - length, last) + 1, length // (2 * density)))
    every = np.concatenate([starts, *in_seizures])
    order = np.argsort(every)
    return every[order], (order >= len(starts)).astype(np.int64)
