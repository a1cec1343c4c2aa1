"""The trace file: every layer's output, written as it comes so that memory stays flat."""

import math
import shutil
import tempfile
import threading
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from toolchain.activity import Inputs, TraceSink
from toolchain.errors import InputError
from toolchain.files import atomic
from toolchain.network import Layer, Network
from toolchain.units import si

_CHUNK_BYTES = 2**20


@contextmanager
def trace_file(path: Path, network: Network, inputs: Inputs) -> Iterator[TraceSink]:
    """Yield a sink. Batches come in any order, so they wait in a nameless file until all can be packed."""
    shapes = [(inputs.samples, *layer.shape, inputs.steps) for layer in network.layers]
    dtypes = [_dtype(layer) for layer in network.layers]
    sizes = [math.prod(shape) * dtype.itemsize for shape, dtype in zip(shapes, dtypes, strict=True)]
    offsets, lock = np.cumsum([0, *sizes]).tolist(), threading.Lock()

    def sink(start: int, traces: Sequence[np.ndarray]) -> None:
        for index, trace in enumerate(traces):
            values = np.ascontiguousarray(trace, dtypes[index])
            with lock:
                waiting.seek(offsets[index] + start * sizes[index] // inputs.samples)
                waiting.write(values.data)

    with ExitStack() as stack:
        scratch = stack.enter_context(atomic(path))
        if (free := shutil.disk_usage(scratch.parent).free) < sum(sizes):
            raise InputError(
                f"the trace needs {si(sum(sizes), 'B')} while it is written, and {path.parent} has "
                f"{si(free, 'B')} free: trace fewer samples"
            )
        waiting = stack.enter_context(tempfile.TemporaryFile(dir=scratch.parent))
        yield sink
        waiting.seek(0)
        with zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for index, (shape, dtype, size) in enumerate(zip(shapes, dtypes, sizes, strict=True)):
                with archive.open(f"layer{index}.npy", "w", force_zip64=True) as member:
                    header = {"descr": dtype.str, "fortran_order": False, "shape": shape}
                    npy.write_array_header_1_0(member, header)
                    _copy(waiting, member, size)


def _dtype(layer: Layer) -> np.dtype:
    return np.dtype(np.int32 if layer.neuron.is_graded or layer.neuron.is_readout else np.int8)


def _copy(source: IO[bytes], target: IO[bytes], size: int) -> None:
    for done in range(0, size, _CHUNK_BYTES):
        target.write(source.read(min(_CHUNK_BYTES, size - done)))
