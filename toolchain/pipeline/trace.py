"""The trace file: every layer's output, written as it comes so that memory stays flat."""

import os
import shutil
import tempfile
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from toolchain.activity import Inputs, TraceSink
from toolchain.network import Layer, Network
from toolchain.support.array_files import writing_npz
from toolchain.support.errors import InputError
from toolchain.support.files import atomic
from toolchain.support.units import si

_BLOCK_VALUES = 2**23  # that are put in order at a time


@contextmanager
def trace_file(path: Path, network: Network, inputs: Inputs) -> Iterator[TraceSink]:
    """Yield a sink. Pieces come in any order, so they wait in a nameless file until all can be packed."""
    step_bytes = sum(layer.size * _dtype(layer).itemsize for layer in network.layers)
    size = inputs.samples * inputs.steps * step_bytes
    with atomic(path) as scratch, tempfile.TemporaryFile(dir=scratch.parent) as waiting:
        if (free := shutil.disk_usage(scratch.parent).free) < size:
            raise InputError(
                f"the trace needs {si(size, 'B')} while it is written, and {path.parent} has "
                f"{si(free, 'B')} free: trace fewer samples"
            )
        pieces = _Pieces(network, inputs.steps, waiting)
        yield pieces.add
        with writing_npz(scratch) as opened:
            for index, layer in enumerate(network.layers):
                with opened(f"layer{index}") as member:
                    shape = inputs.samples, *layer.shape, inputs.steps
                    header = {"descr": _dtype(layer).str, "fortran_order": False, "shape": shape}
                    npy.write_array_header_1_0(member, header)
                    for block in pieces.in_order(index):
                        member.write(block.data)


class _Pieces:
    """A piece of a layer's trace lies in the file as a row of steps for each sample and neuron."""

    def __init__(self, network: Network, steps: int, file: IO[bytes]) -> None:
        self._layers, self._steps, self._file, self._lock = network.layers, steps, file, threading.Lock()
        # For each layer and first sample, each piece's place in the file, its rows and its steps.
        self._places: list[dict[int, list[tuple[int, int, int]]]] = [defaultdict(list) for _ in self._layers]

    def add(self, first_sample: int, first_step: int, traces: Sequence[np.ndarray]) -> None:
        for layer, places, trace in zip(self._layers, self._places, traces, strict=True):
            rows = np.ascontiguousarray(trace, _dtype(layer)).reshape(-1, trace.shape[-1])
            with self._lock:
                places[first_sample].append((self._file.seek(0, os.SEEK_END), len(rows), rows.shape[1]))
                self._file.write(rows.data)

    def in_order(self, index: int) -> Iterator[np.ndarray]:
        """Blocks of a layer's rows, each with all its steps."""
        dtype, most = _dtype(self._layers[index]), max(_BLOCK_VALUES // self._steps, 1)
        for _, pieces in sorted(self._places[index].items()):
            for row in range(0, pieces[0][1], most):
                parts = []
                for place, rows, steps in pieces:
                    self._file.seek(place + row * steps * dtype.itemsize)
                    raw = self._file.read(min(most, rows - row) * steps * dtype.itemsize)
                    parts.append(np.frombuffer(raw, dtype).reshape(-1, steps))
                yield np.hstack(parts)


def _dtype(layer: Layer) -> np.dtype:
    return np.dtype(np.int32 if layer.neuron.is_graded or layer.neuron.is_readout else np.int8)
