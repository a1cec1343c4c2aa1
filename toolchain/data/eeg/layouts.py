"""The recordings of a folder, in each of the layouts that are known."""

import csv
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from toolchain.data.array_files import load_arrays
from toolchain.data.arrays import check_numbers, checked_values
from toolchain.data.eeg.edf import MONTAGE, RATE_HZ, edf_recording
from toolchain.data.eeg.summary import read_summary
from toolchain.data.eeg.windows import Recording, part_of, windows
from toolchain.data.samples import Samples
from toolchain.errors import InputError

BONN_RATE_HZ = 173.61
CLIP_CHANNELS = 23  # CHB-MIT's usual ones, which begin with the montage


def open_eeg(root: Path, files: list[str], split: str | None) -> Samples:
    recordings = read_recordings(root, files)
    return windows(part_of(recordings, split) if split else recordings, for_training=split == "train")


def read_recordings(root: Path, files: list[str]) -> list[Recording]:
    if "index.csv" in files:
        return _clips(root / "index.csv")
    if records := [name for name in files if name.lower().endswith((".edf", ".bdf"))]:
        return _records(root, records)
    if segments := [name for name in files if re.fullmatch(r"[zonfs]\d{3}\.txt", Path(name).name.lower())]:
        return [_bonn_segment(root / name) for name in segments]
    raise InputError(f"{root} holds no EDF records and no segments of the Bonn set")


def _records(root: Path, names: list[str]) -> list[Recording]:
    """A folder is a patient. Where there are summaries, a record that none lists has no labels, and is left out."""
    seizures = {
        (folder, record): found
        for folder in {(root / name).parent for name in names}
        for summary in folder.iterdir()
        if re.fullmatch(r"[^.].*summary\.txt", summary.name.lower())
        for record, found in read_summary(summary).items()
    }
    known = {name: seizures.get(((root / name).parent, Path(name).name.lower())) for name in names}
    recordings = []
    for name in [name for name in names if known[name] is not None] or names:
        recording = edf_recording(root / name, name)
        if any(start_s >= recording.length / RATE_HZ for start_s, _ in known[name] or ()):
            raise InputError(f"{root / name} ends before a seizure that its summary lists")
        recordings.append(replace(recording, seizures=known[name], patient=str(Path(name).parent)))
    return recordings


def _bonn_segment(path: Path) -> Recording:
    """Set E, whose files begin with S, is all seizure. Each set stands for a patient, to be split evenly."""
    try:
        signal = np.array(path.read_text(encoding="utf-8-sig").split(), np.float32)[None]
    except ValueError as error:
        raise InputError(f"{path} is not a column of numbers: {error}") from None
    check_numbers(signal, str(path))
    recording = _held(path.stem.upper(), checked_values(signal, str(path)), BONN_RATE_HZ)
    seizures = [(0.0, recording.length / BONN_RATE_HZ)] if recording.record[0] == "S" else []
    return replace(recording, seizures=seizures, patient=recording.record[0])


def _held(record: str, signal: np.ndarray, rate_hz: float) -> Recording:
    return Recording(record, len(signal), rate_hz, signal.shape[1], lambda start, stop: signal[:, start:stop])


def _clips(index: Path) -> list[Recording]:
    """Clips of CHB-MIT's records. Those that overlap or touch are joined, so no signal counts twice."""
    try:
        clips = sorted(
            (
                row["patient"],
                row["record"],
                int(row["start_s"]),
                row["file"],
                row["seizure_start_s"],
                row["seizure_end_s"],
            )
            for row in csv.DictReader(index.read_text(encoding="utf-8-sig").splitlines())
            if row["label"] in ("seizure", "non-seizure")
        )
        seizures = {(record, float(start), float(end)) for _, record, _, _, start, end in clips}
    except (KeyError, ValueError, TypeError, csv.Error) as error:
        raise InputError(f"{index} is not an index of clips: cannot read {error}") from None
    if not clips:
        raise InputError(f"{index} lists no clip whose label is seizure or non-seizure")
    joined: list[Recording] = []
    for patient, record, start_s, file, *_ in clips:
        signal = _clip(index.parent / file)
        if (
            joined
            and joined[-1].record == record
            and (at := round((start_s - joined[-1].start_s) * RATE_HZ)) <= joined[-1].length
        ):
            earlier = joined.pop()
            signal = np.hstack([earlier.read(0, earlier.length), signal[:, earlier.length - at :]])
            start_s = round(earlier.start_s)
        listed = sorted((start, end) for name, start, end in seizures if name == record)
        joined.append(
            replace(_held(record, signal, RATE_HZ), seizures=listed, patient=patient, start_s=start_s)
        )
    return joined


def _clip(path: Path) -> np.ndarray:
    if path.suffix.lower() != ".npy":
        recording = edf_recording(path, path.name)
        return recording.read(0, recording.length)
    signal = load_arrays(path)["data"]
    check_numbers(signal, str(path))
    if signal.ndim != 2 or len(signal) != CLIP_CHANNELS:
        raise InputError(f"{path} has shape {signal.shape}, and a clip is ({CLIP_CHANNELS}, length)")
    return checked_values(signal[: len(MONTAGE)], str(path))
