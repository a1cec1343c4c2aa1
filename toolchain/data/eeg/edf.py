"""EDF, EDF+ and BDF files, and the one bipolar montage that is taken from whatever channels they hold.

CHB-MIT changes its montage within a case, repeats channels and pads with dummies, and three records of case
12 hold single electrodes. All 40 channel lists in its 24 summaries, which hold 198 seizures in 141 records,
yield the 18 channels from FP1-F7 to CZ-PZ.
"""

import re
import warnings
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from toolchain.data.eeg.recordings import Recording
from toolchain.support.errors import InputError, refusing

RATE_HZ = 256
MONTAGE = (
    *("FP1-F7", "F7-T7", "T7-P7", "P7-O1", "FP1-F3", "F3-C3", "C3-P3", "P3-O1"),
    *("FP2-F4", "F4-C4", "C4-P4", "P4-O2", "FP2-F8", "F8-T8", "T8-P8", "P8-O2", "FZ-CZ", "CZ-PZ"),
)
# The 10-20 system's older names, and a zero typed for an O in CHB-MIT's case 12.
ALIASES = {"T3": "T7", "T4": "T8", "T5": "P7", "T6": "P8", "01": "O1"}
MICROVOLTS = {"uv": 1.0, "\N{MICRO SIGN}v": 1.0, "mv": 1e3, "v": 1e6}


def read_edf(path: Path) -> Any:
    """The file as edfio gives it, with an EDF's signals left on disk. A damaged one is refused."""
    # A damaged header raises errors of nearly any type.
    with refusing(f"{path} is not a readable EDF or BDF file", Exception):
        with warnings.catch_warnings():
            warnings.simplefilter("error", UserWarning)  # edfio only warns of a file that is cut short
            file = _open(path)
        if file.reserved.endswith("+D") and not file.is_continuous:
            raise InputError(f"{path} has gaps in time: save each continuous part as a file of its own")
    return file


def _open(path: Path) -> Any:
    import edfio

    read = edfio.read_bdf if path.suffix.lower() == ".bdf" else edfio.read_edf
    with warnings.catch_warnings():
        # A recorder writes -1 until it stops, and the file's size then gives the count.
        warnings.filterwarnings("ignore", ".* header indicates -1 data records")
        return read(path, header_encoding="latin-1")


def derivations(labels: Sequence[str], origin: str) -> list[dict[int, int]]:
    """For each channel of the montage, the signals that add up to it, and their signs.

    A channel is taken as recorded, or else as the difference of two electrodes against one reference. The
    first of repeated labels counts, and others, dummies among them, are passed over.
    """
    found: dict[tuple[str, str], int] = {}
    for index, label in enumerate(labels):
        electrode, reference, *_ = *re.sub(r"^EEG\s*", "", label.strip().upper()).split("-"), ""
        found.setdefault((ALIASES.get(electrode, electrode), ALIASES.get(reference, reference)), index)

    def derive(channel: str) -> dict[int, int]:
        first, second = channel.split("-")
        if (first, second) in found:
            return {found[first, second]: 1}
        for electrode, reference in found:
            if electrode == first and (second, reference) in found:
                return {found[first, reference]: 1, found[second, reference]: -1}
        raise InputError(f"{origin} has no channel {channel}, nor its two electrodes against one reference")

    return [derive(channel) for channel in MONTAGE]


def edf_recording(path: Path, name: str) -> Recording:
    """The montage in microvolts, read from disk on demand."""
    file = read_edf(path)
    channels = derivations(file.labels, str(path))
    used = sorted({index for terms in channels for index in terms})
    gains = {index: _microvolts(file.signals[index], path) for index in used}
    mixing = np.array([[terms.get(index, 0) * gains[index] for index in used] for terms in channels])
    version = path.stat().st_mtime_ns

    def read(start: int, stop: int) -> np.ndarray:
        signals = _signals(path, version)
        return mixing @ np.stack([signals[i].get_data_slice(start / RATE_HZ, stop / RATE_HZ) for i in used])

    return Recording(name, len(MONTAGE), RATE_HZ, round(file.duration * RATE_HZ), read)


@lru_cache(maxsize=32)  # CHB-MIT has more records than a process may hold open
def _signals(path: Path, version: int) -> Any:
    return _open(path).signals


def _microvolts(signal: Any, path: Path) -> float:
    where = f"{path}: channel {signal.label}"
    try:
        rate_hz, spans = signal.sampling_frequency, np.diff([signal.physical_range, signal.digital_range])
    except ValueError:
        raise InputError(f"{where} has a damaged header") from None
    if rate_hz != RATE_HZ:
        raise InputError(f"{where} is sampled at {rate_hz:g} Hz: resample it to {RATE_HZ} Hz")
    if signal.physical_dimension.lower() not in MICROVOLTS or not (spans.all() and (abs(spans) < 1e12).all()):
        raise InputError(f"{where} is not calibrated in uV, mV or V")
    return MICROVOLTS[signal.physical_dimension.lower()]
