"""Running samples on Lava's CPU backend: alone, beside the engine, or against the clock."""

import io
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from toolchain.activity import Inputs, Progress, Simulation, TraceSink, checked_input
from toolchain.lava_bridge.budget import within_budget
from toolchain.lava_bridge.interpreter import Interpreter, start_interpreter
from toolchain.lava_bridge.request import CpuRequest, Loading, NotRunnable, Source, choose_loading, file_for
from toolchain.network import Network
from toolchain.support.errors import InputError
from toolchain.support.limits import LIMITS

PATIENCE_S = 120.0  # for Lava to start, or to finish a step
SLOWEST_SYNAPSES_PER_S = 1e6  # stock Lava is given this much longer for a large network's step


@dataclass(frozen=True)
class Replay:
    """How the engine and Lava compare."""

    samples: int
    steps: int  # of each of those samples, from the first on
    layers: int  # from the first on
    mismatches: int  # outputs, of any neuron at any step, that differ
    first_mismatch: str | None
    rewritten: tuple[str, ...]  # why stock netx could not be given the file as it is
    seconds: float  # start-up included


def simulate(
    network: Network,
    inputs: Inputs,
    *,
    source: Source = None,
    stream: bool = False,
    target: str = "loihi-sim",
    stock: bool = False,
    on_trace: TraceSink | None = None,
    progress: Progress | None = None,
) -> Simulation:
    """Outputs and counts from Lava. `source` is the network's NetX file; `stock` keeps Lava's slow sums."""
    if target == "loihi2":
        from toolchain.lava_bridge import loihi2

        return loihi2.simulate(network, inputs, source, stream, on_trace, progress)
    if target != "loihi-sim":
        raise InputError(f"the target is loihi-sim or loihi2, not {target!r}")
    loading, _ = choose_loading(network, source)
    activity, outputs, synops, total_s = None, [], [], 0.0
    with _running(network, loading, source, inputs.steps, stream, stock=stock) as (request, run_period):
        for number, (sample, traces, seconds) in enumerate(_traces(request, run_period, inputs)):
            kept = inputs.part(number, number + 1).kept_steps(network)
            part = Simulation.from_traces(network, sample, traces, seconds, kept)
            outputs.append(part.outputs)
            synops.append(part.synops)
            activity, total_s = activity + part.activity if activity else part.activity, total_s + seconds
            if on_trace:
                on_trace(number, 0, traces)
            if progress:
                progress(1)
    assert activity is not None
    return Simulation(activity, np.concatenate(outputs), np.concatenate(synops), total_s)


def replay(
    network: Network,
    inputs: Inputs,
    samples: int | None = None,
    *,
    source: Source = None,
    stream: bool = False,
    started: Interpreter | None = None,
) -> Replay:
    """Run the first `samples` on both the engine and Lava, and compare every layer's output at every step.

    Without `samples`, it runs as much of the first one as `budget` allows.
    """
    from toolchain.engine import Stepper

    start, whole = time.perf_counter(), network
    network, inputs = (network, inputs.part(0, samples)) if samples else within_budget(network, inputs)
    source = source if network is whole else None
    loading, reasons = choose_loading(network, source)
    mismatches, first = 0, None
    with _running(network, loading, source, inputs.steps, stream, started) as (request, run_period):
        engine = Stepper(network)
        for number, (sample, theirs, _) in enumerate(_traces(request, run_period, inputs)):
            ours, _ = engine.run(sample, inputs.steps, stream, every_layer=True)
            for name, our, their in zip(network.names, ours, theirs, strict=True):
                if differing := int(np.count_nonzero(our != their)):
                    mismatches += differing
                    first = first or f"sample {number}, layer {name}, {_first_difference(our[0], their[0])}"
    covered = inputs.samples, inputs.steps, len(network.layers)
    return Replay(*covered, mismatches, first, reasons, time.perf_counter() - start)


def time_stock(network: Network, inputs: Inputs) -> float:
    """The seconds that Lava, with its own conv and delay code, spends on samples x steps steps.

    The samples follow each other with no gap. Start-up is left out, and nothing is recorded.
    """
    loading, _ = choose_loading(network, None)
    is_binary = np.isin(inputs.read(0, 1), (0, 1)).all()
    options: dict[str, Any] = {
        "stock": True,
        "records": False,
        "input_bits": 0 if is_binary else CpuRequest.input_bits,
    }
    with _running(network, loading, None, inputs.steps, True, **options) as (_, run_period):
        return sum(run_period(inputs.read(number, number + 1)) for number in range(inputs.samples))


def _first_difference(ours: np.ndarray, theirs: np.ndarray) -> str:
    differs = np.moveaxis(ours != theirs, -1, 0)
    step, *neuron = (int(index) for index in np.unravel_index(differs.argmax(), differs.shape))
    at, place = (*neuron, step), neuron[0] if len(neuron) == 1 else tuple(neuron)
    return f"step {step}, neuron {place}: the engine gives {ours[at]}, and Lava {theirs[at]}"


def _traces(
    request: CpuRequest, run_period: Callable[[np.ndarray], float], inputs: Inputs
) -> Iterator[tuple[np.ndarray, list[np.ndarray], float]]:
    """For each sample: its input, every layer's output, and the seconds that Lava stepped."""
    waiting: deque[np.ndarray] = deque()
    seconds = 0.0
    for period in range(inputs.samples + request.in_flight - 1):
        if period < inputs.samples:
            waiting.append(inputs.read(period, period + 1))
        seconds += run_period(waiting[-1])  # what follows the last sample reaches none of its windows
        if (finished := period + 1 - request.in_flight) >= 0:
            yield waiting.popleft(), request.read_traces(finished), seconds
            seconds = 0.0


@contextmanager
def _running(
    network: Network,
    loading: Loading,
    source: Source,
    steps: int,
    stream: bool,
    started: Interpreter | None = None,
    **options: Any,
) -> Iterator[tuple[CpuRequest, Callable[[np.ndarray], float]]]:
    """Start Lava. The function yielded runs one period on a sample, and gives the seconds that it took."""
    if (outputs := steps * network.neurons) > LIMITS["values"]:
        raise NotRunnable(f"a sample has {outputs:,} outputs to record; the limit is {LIMITS['values']:,}")
    patience_s = PATIENCE_S + network.synapses / SLOWEST_SYNAPSES_PER_S
    with start_interpreter(started) as lava:
        file = file_for(network, loading, source, lava.folder)
        request = CpuRequest(network, loading, file, lava.folder, steps, stream, **options)
        for index in range(len(network.layers)):
            request.trace_file(index).touch()

        def run_period(sample: np.ndarray) -> float:
            checked_input(network, sample, steps)
            frames = np.ascontiguousarray(np.moveaxis(sample[0], -1, 0), np.int32)
            np.save(image := io.BytesIO(), frames)  # NumPy's own write hides why it failed
            request.input_file.write_bytes(image.getbuffer())
            return lava.ask(request.period, patience_s)

        lava.ask(request, patience_s)
        yield request, run_period
