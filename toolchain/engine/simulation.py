"""Running many samples: batches are handed out to threads, and what they leave is added up."""

import math
import os
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

import numpy as np

from toolchain.activity import Activity, Inputs, Progress, Simulation, TraceSink
from toolchain.engine.stepper import Cancelled, Stepper, traced_layers, work_per_step
from toolchain.engine.worker import LONGEST_SPAN
from toolchain.network import Network
from toolchain.network.readout import read_out
from toolchain.raster import Raster
from toolchain.support.errors import InputError
from toolchain.support.limits import check_limit

BATCH_WORK = 2**31  # enough to hide Python's share of a batch
SHARED_WORK = 2**26  # for each thread in a span; with less, they would spend longer meeting than working
MOST_SHARING = 16
BATCH_BYTES = 2**22  # of input and traces


def available_threads() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Batches:
    """Hands each sample to one thread, in batches that shrink toward the end so that all finish together."""

    def __init__(self, network: Network, inputs: Inputs, recorded: int, threads: int) -> None:
        self._inputs, self._threads, self._trace_bytes = inputs, threads, 4 * recorded * inputs.steps
        self._most = BATCH_WORK // (work_per_step(network) * inputs.steps)
        self._input_bytes = 4 * math.prod(network.input_shape) * inputs.steps  # until a batch shows less
        self._taken, self._lock = 0, threading.Lock()

    def __iter__(self) -> Iterator[tuple[int, np.ndarray]]:
        while self._taken < self._inputs.samples:
            most = min(self._most, BATCH_BYTES // (self._input_bytes + self._trace_bytes))
            with self._lock:
                start, left = self._taken, self._inputs.samples - self._taken
                size = min(max(min(most, left // (2 * self._threads - 1)), most // 16, 1), left)
                self._taken += size
            if size:
                batch = self._inputs.read(start, start + size)
                self._input_bytes = batch[0].nbytes
                yield start, batch


def _crews(network: Network, inputs: Inputs, stream: bool, threads: int) -> tuple[int, int]:
    """How many threads take samples of their own, and how many share each sample. One of the two is 1."""
    apart = 1 if stream else min(threads, inputs.samples)
    span = min(inputs.samples if stream and inputs.steps == 1 else inputs.steps, LONGEST_SPAN)
    sharing = min(threads, work_per_step(network) * span // SHARED_WORK, MOST_SHARING)
    return (1, sharing) if sharing >= 2 * apart else (apart, 1)


def _joined(pieces: list[dict[int, np.ndarray]]) -> dict[int, np.ndarray]:
    return {index: np.concatenate([piece[index] for piece in pieces], axis=-1) for index in pieces[0]}


def simulate(
    network: Network,
    inputs: Inputs,
    *,
    stream: bool = False,
    threads: int | None = None,
    on_trace: TraceSink | None = None,
    progress: Progress | None = None,
    early_steps: Sequence[int] = (),
) -> Simulation:
    """Run each sample from rest or, with `stream`, all as one sequence. No result depends on `threads`."""
    if threads is not None and threads < 1:
        raise InputError(f"cannot run on {threads} threads")
    threads, sharing = _crews(network, inputs, stream, threads or available_threads())
    check_limit("a sample's output", network.output_neurons * inputs.steps, "values")
    batches = _Batches(network, inputs, network.neurons if on_trace else network.output_neurons, threads)
    outputs, synops = np.empty((inputs.samples, network.outputs)), np.zeros(inputs.samples, np.int64)
    raster, cancel = Raster.silent(network, inputs.kept_steps(network)), threading.Event()
    traced = traced_layers(network, every_layer=on_trace is not None)
    early = {steps: np.empty(outputs.shape, np.float32) for steps in early_steps}

    def run_batch(stepper: Stepper, start: int, batch: np.ndarray) -> None:
        chosen, ends = slice(start, start + len(batch)), []
        for piece in stepper.pieces(batch, inputs.steps, stream, traced, raster, start):
            synops[chosen][piece.samples] += piece.synops
            ends.append({index: piece.traces[index] for index in network.output_indices})
            if piece.steps.stop == inputs.steps:
                all_steps = ends[0] if len(ends) == 1 else _joined(ends)
                outputs[chosen][piece.samples] = read_out(network, all_steps)
                for steps, answers in early.items():
                    so_far = {index: sent[..., :steps] for index, sent in all_steps.items()}
                    answers[chosen][piece.samples] = read_out(network, so_far)
                ends.clear()
            if on_trace:
                on_trace(start + piece.samples.start, piece.steps.start, [*piece.traces.values()])

    def work(stepper: Stepper) -> tuple[Activity, float]:
        try:
            with suppress(Cancelled):
                for start, batch in batches:
                    run_batch(stepper, start, batch)
                    if progress:
                        progress(len(batch))
        except BaseException:
            cancel.set()
            raise
        return replace(stepper.close(), steps=inputs.steps), stepper.seconds

    with ThreadPoolExecutor(max(threads, sharing)) as pool:
        first, *others = (Stepper(network, cancel, sharing, pool) for _ in range(threads))
        try:
            futures = [pool.submit(work, stepper) for stepper in others]
            activities, seconds = zip(work(first), *(future.result() for future in futures), strict=True)
        finally:
            cancel.set()
    activity = replace(sum(activities[1:], activities[0]), samples=inputs.samples, raster=raster)
    return Simulation(activity, outputs, synops, max(seconds), early_outputs=early)


def trace(
    network: Network, inputs: np.ndarray, steps: int | None = None, stream: bool = False
) -> list[np.ndarray]:
    """Each layer's output as (samples, *shape, steps), for input as (samples, *shape, steps or 1)."""
    stepper = Stepper(network)
    traces, _ = stepper.run(inputs, Inputs.of(inputs, steps).steps, stream, every_layer=True)
    stepper.close()
    return traces
