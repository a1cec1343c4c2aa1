"""Seconds per sample for the engine and for stock Lava, and how anything is timed."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from bench.benchmarks.workloads import Workload
from toolchain import engine, lava_bridge
from toolchain.activity import Inputs, Simulation
from toolchain.engine.stepper import work_per_step
from toolchain.support.errors import CheckFailed

REPEAT_FOR_S = 0.6
LAVA_WORK = 10**9  # stock Lava takes minutes for a step of VGG16, so it is timed on a sample's first steps
LAVA_STEPS = 100


@dataclass(frozen=True)
class EngineSpeed:
    """Seconds per sample: for one of many, for one alone, and for one of many that form a stream."""

    many_s: float
    lone_s: float
    stream_s: float


def quickest(run: Callable[[], object]) -> float:
    """The least time of repeated runs. One that takes long is run once, so compile it first."""
    times: list[float] = []
    while sum(times) <= REPEAT_FOR_S * (3 if len(times) == 1 else 1):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return min(times)


def time_engine(workload: Workload, threads: int) -> EngineSpeed:
    """Through the public call, counting on. Every timed result is checked against a recount of the traces."""

    def per_sample(part: Workload) -> float:
        results: list[Simulation] = []

        def run(samples: int = len(part.inputs)) -> None:
            inputs = Inputs.of(part.inputs[:samples], part.steps)
            results[:] = [engine.simulate(part.network, inputs, stream=part.stream, threads=threads)]

        run(samples=2)
        seconds = quickest(run)
        _check(part, results[0])
        return seconds / len(part.inputs)

    many_s, lone_s = per_sample(workload), per_sample(replace(workload, inputs=workload.inputs[:1]))
    return EngineSpeed(
        many_s, lone_s, many_s if workload.stream else per_sample(replace(workload, stream=True))
    )


def _check(workload: Workload, timed: Simulation) -> None:
    network, inputs = workload.network, workload.inputs[:2]
    traces = engine.trace(network, inputs, workload.steps, workload.stream)
    recount = Simulation.from_traces(network, inputs, traces, 0)
    if (timed.outputs[:2] != recount.outputs).any() or (timed.synops[:2] != recount.synops).any():
        raise CheckFailed("a timed run's outputs or synaptic ops differ from a recount of its events")


def check_on_lava(workload: Workload) -> None:
    inputs = Inputs.of(workload.inputs, workload.steps)
    replay = lava_bridge.replay(workload.network, inputs, 2 if workload.stream else 1, stream=workload.stream)
    if replay.mismatches:
        raise CheckFailed(f"Lava disagrees at {replay.first_mismatch}")


def time_lava(workload: Workload) -> float:
    """Seconds per sample of stock Lava's stepping alone, which records and counts nothing."""
    affordable = min(max(LAVA_WORK // work_per_step(workload.network), 1), LAVA_STEPS)
    steps = min(workload.steps, affordable)
    inputs = Inputs.of(workload.inputs[: affordable // steps, ..., :steps], steps)
    return lava_bridge.time_stock(workload.network, inputs) / (inputs.samples * steps) * workload.steps
