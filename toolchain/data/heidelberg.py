"""The HDF5 layout of Spiking Heidelberg Digits and Spiking Speech Commands."""

import weakref
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from toolchain.data.arrays import with_labels
from toolchain.data.events import Events, from_recordings, from_structured, structured
from toolchain.data.request import Request
from toolchain.data.samples import Samples, numbered
from toolchain.support import hdf5
from toolchain.support.errors import InputError, within
from toolchain.support.limits import check_limit

TIMES, UNITS = "spikes/times", "spikes/units"  # a row for each recording, of seconds and of channels
LABELS, CLASSES = "labels", "extra/keys"


def from_heidelberg(path: Path, request: Request) -> Samples:
    def recording(index: int) -> list[Events]:
        origin = f"recording {index:,} of {path}"
        with hdf5.refusing_damage(origin):
            seconds, units = np.ravel(arrays[TIMES][index]), np.ravel(arrays[UNITS][index])
        if seconds.dtype.kind != "f" or len(seconds) != len(units):
            raise InputError(f"{origin} needs a time in seconds, as a float, for each of its units")
        time_us = np.rint(seconds.astype(np.float64) * 1e6)
        return [from_structured(structured({"t": time_us, "x": units}), origin)]

    handles = ExitStack()
    weakref.finalize(recording, handles.close)
    with within(f"{path} cannot be read as Spiking Heidelberg data"), hdf5.refusing_damage():
        arrays = hdf5.arrays_in(handles.enter_context(hdf5.opened(path))[0])
        if not {TIMES, UNITS} <= arrays.keys() or len(arrays[TIMES]) != len(arrays[UNITS]):
            raise InputError(f"it needs {TIMES} and {UNITS}, with a row for each recording")
        for name in arrays.keys() & {TIMES, LABELS, CLASSES}:
            check_limit(name, len(arrays[name]), "samples")
        labels = np.array(arrays[LABELS][()].tolist()) if LABELS in arrays else None
        classes = tuple(arrays[CLASSES].asstr("utf-8")[()]) if CLASSES in arrays else ()
    samples = from_recordings(numbered(len(arrays[TIMES])), recording, request)
    samples = replace(samples, label_names=classes)
    return samples if labels is None else with_labels(samples, labels, str(path))
