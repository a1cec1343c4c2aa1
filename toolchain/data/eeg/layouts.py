"""The recordings of a folder, in each of the layouts that are known."""

import csv
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from toolchain.data.arrays import check_numbers, checked_values
from toolchain.data.eeg.edf import MONTAGE, RATE_HZ, edf_recording
from toolchain.data.eeg.recordings import Recording, part_of
from toolchain.data.eeg.summary import read_summary
from toolchain.data.eeg.windows import CLASSES, windows
from toolchain.data.kinds import BONN_SEGMENT, indexes_clips
from toolchain.data.samples import Samples
from toolchain.support.array_files import load_arrays
from toolchain.support.errors import InputError, refusing

BONN_RATE_HZ = 173.61
CLIP_CHANNELS = 23  # CHB-MIT's usual ones, which begin with the montage


def open_eeg(root: Path, files: list[str], split: str | None) -> Samples:
    recordings = read_recordings(root, files)
    return windows(part_of(recordings, split) if split else recordings, for_training=split == "train")


def read_recordings(root: Path, files: list[str]) -> list[Recording]:
    if indexes_clips(root, files):
        return _clips(root / "index.csv")
    if records := [name for name in files if name.lower().endswith((".edf", ".bdf"))]:
        return _records(root, records)
    if segments := list(filter(BONN_SEGMENT.search, files)):
        return [_bonn_segment(root / name) for name in segments]
    raise InputError(f"{root} holds no EDF records and no segments of the Bonn set")


def _records(root: Path, names: list[str]) -> list[Recording]:
    """A folder is a patient. Where there are summaries, a record that none lists is left out."""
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
    with refusing(f"{path} is not a column of numbers", ValueError):
        signal = np.array(path.read_text(encoding="utf-8-sig").split(), np.float32)[None]
    check_numbers(signal, str(path))
    recording = _in_memory(path.stem.upper(), checked_values(signal, str(path)), BONN_RATE_HZ)
    seizures = [(0.0, recording.length / BONN_RATE_HZ)] if recording.record[0] == "S" else []
    return replace(recording, seizures=seizures, patient=recording.record[0])


def _in_memory(record: str, signal: np.ndarray, rate_hz: float) -> Recording:
    return Recording(record, len(signal), rate_hz, signal.shape[1], lambda start, stop: signal[:, start:stop])


def _clips(index: Path) -> list[Recording]:
    """Clips of CHB-MIT's records. Those that overlap or touch are joined, so no signal counts twice."""
    try:
        table = csv.DictReader(index.read_text(encoding="utf-8-sig").splitlines())
        rows = [row for row in table if row["label"] in CLASSES]
        clips = sorted((row["patient"], row["record"], int(row["start_s"]), row["file"]) for row in rows)
        seizures = {(r["record"], float(r["seizure_start_s"]), float(r["seizure_end_s"])) for r in rows}
    except (KeyError, ValueError, TypeError, csv.Error) as error:
        raise InputError(f"{index} is not an index of clips: cannot read {error}") from None
    if not clips:
        raise InputError(f"{index} lists no clip whose label is {' or '.join(CLASSES)}")
    joined: list[Recording] = []
    for patient, record, start_s, file in clips:
        listed = sorted((start, end) for name, start, end in seizures if name == record)
        clip = _in_memory(record, _clip(index.parent / file), RATE_HZ)
        clip = replace(clip, seizures=listed, patient=patient, start_s=start_s)
        joined[-1:] = _join(joined[-1], clip) if joined else [clip]
    return joined


def _join(earlier: Recording, later: Recording) -> list[Recording]:
    shared = earlier.length - round((later.start_s - earlier.start_s) * RATE_HZ)
    if earlier.record != later.record or shared < 0:
        return [earlier, later]
    signal = np.hstack([earlier.read(0, earlier.length), later.read(shared, later.length)])
    return [replace(earlier, length=signal.shape[1], read=lambda start, stop: signal[:, start:stop])]


def _clip(path: Path) -> np.ndarray:
    if path.suffix.lower() != ".npy":
        recording = edf_recording(path, path.name)
        return recording.read(0, recording.length)
    signal = load_arrays(path)["data"]
    check_numbers(signal, str(path))
    if signal.ndim != 2 or len(signal) != CLIP_CHANNELS:
        raise InputError(f"{path} has shape {signal.shape}, and a clip is ({CLIP_CHANNELS}, length)")
    return checked_values(signal[: len(MONTAGE)], str(path))
