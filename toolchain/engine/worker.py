"""One running copy of a plan: its memory, and the program for the present kind of call."""

import time
from collections.abc import Mapping
from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np

from toolchain.activity import are_graded
from toolchain.engine.driver import Driver, side_by_side
from toolchain.engine.firing import LEAST, MOST, OVERFLOWS
from toolchain.engine.memory import Memory
from toolchain.engine.packing import aligned, aligned_zeros
from toolchain.engine.plan import Plan, Stage
from toolchain.engine.program import Program, Request
from toolchain.engine.synapses.bundle import Bounds

SHORT_SPAN, LONGEST_SPAN = 8, 32
CACHED_BYTES = 2**20  # of the events in a span, for each thread
SPAN_VALUES = 2**25  # bounds the events that a very large network keeps


class Outputs(NamedTuple):
    """What a call fills. Traces and signals are (samples, steps of the call, values)."""

    traces: Mapping[Stage, np.ndarray]
    signals: Mapping[Stage, np.ndarray]
    raster: tuple[np.ndarray, ...]  # if one is kept, its bits and, for each of those steps, its row or -1


class Tally(NamedTuple):
    events: np.ndarray  # for each neuron
    overflows: int
    range: list[int]  # of its graded events, those of the warm-up included


class Worker:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._widest = plan, Bounds(0, 1)
        self._driver: Driver | None = None
        self.counted_steps = self._steps = self._next_review = 0
        with plan.lock:
            self._memory = Memory(plan)
            self._rest, self._tallies_at_rest = plan.rest = plan.rest or self._warmed_up()
        self._memory.tallies[:] = self._tallies_at_rest

    def _warmed_up(self) -> tuple[np.ndarray, np.ndarray]:
        """The state and the tallies after the steps before the windows open, which no sample changes."""
        plan, memory = self._plan, self._memory
        if first_step := min(stage.first_step for stage in plan.neurons):
            driver = Driver(Program(plan, memory, memory.state, Request(1, Bounds(0, 1), np.int32, "held")))
            silence, parts = aligned_zeros((1, plan.stages[0].size, 1)), driver.parts.copy()
            starts = np.array([t.stage.first_step if t.stage else first_step for t in driver.program.tasks])
            for step in range(first_step, 0):
                driver.parts[:] = parts * (starts <= step)
                driver.run(silence, range(1), rested=0)
            memory.counts[:] = memory.tallies[:, OVERFLOWS] = 0
        return aligned(memory.state), memory.tallies.copy()

    def span(self, steps: int, threads: int) -> int:
        """Its events should stay in cache, unless the weights that each span loads are larger still.

        It is rounded up to a power of two, so that calls of many lengths share few programs.
        """
        plan = self._plan
        worthwhile = max(max(CACHED_BYTES * threads, plan.weights) // plan.event_bytes, SHORT_SPAN)
        most = min(max(SPAN_VALUES // plan.step_size, 1), LONGEST_SPAN)
        return min(1 << (min(steps, worthwhile) - 1).bit_length(), most)

    def bounds_for(self, least: int, most: int) -> Bounds:
        """Except for spikes, in powers of two and as wide as before, so that programs seldom change."""
        if not are_graded(least, most):
            return Bounds(least, most)
        below, above = (size and 1 << (size - 1).bit_length() for size in (-least, most))
        self._widest = Bounds(min(self._widest.least, -below), max(self._widest.most, above))
        return self._widest

    def run(
        self,
        request: Request,
        inputs: np.ndarray,
        steps: range,
        rested: int,
        into: Outputs,
        pool: Executor | None,
    ) -> tuple[np.ndarray, float]:
        """Run these steps of each sample, of which so many start `rested`. Gives synops and seconds."""
        if self._driver is None or self._driver.program.request != request:
            self._driver = None  # its memory is free for the next
            with self._plan.lock:
                self._driver = Driver(Program(self._plan, self._memory, self._rest, request))
        program = self._driver.program
        for sockets, arrays in (program.traces, into.traces), (program.signals, into.signals):
            for stage, socket in sockets.items():
                socket.plug(arrays[stage])
        for socket, array in zip(program.raster, into.raster, strict=False):
            socket.plug(array)
        began = time.perf_counter()
        synops, seconds = self._driver.run(inputs, steps, rested, pool), time.perf_counter() - began
        self.counted_steps += len(inputs) * len(steps)
        self._steps += len(inputs) * len(steps)
        if self._steps >= self._next_review:
            self._review(program)
        return synops, seconds

    def _review(self, program: Program) -> None:
        """Note how busy each source is, and let the next call take other routes if they would be quicker."""
        for stage in {source for _, source in program.routes}:
            stage.rate = self._memory.of[stage].ledger.counts.sum() / (stage.size * self.counted_steps)
        if any(route.is_slow(source.rate) for route, source in program.routes):
            self._driver = None
        self._next_review = 4 * self._steps

    def take_state(self, other: "Worker") -> None:
        self._memory.state[:] = other._memory.state

    def drain(self, threads: int, pool: Executor | None) -> dict[Stage, Tally]:
        """What each stage has sent since the last call."""
        memory = self._memory
        counts, tallies = np.empty(len(memory.counts), np.int64), memory.tallies.tolist()

        def move(share: int) -> None:
            own = slice(share * len(counts) // threads, (share + 1) * len(counts) // threads)
            counts[own], memory.counts[own] = memory.counts[own], 0

        side_by_side(move, threads, pool)  # for a lone sample, it takes a fifth of the time
        memory.tallies[:], self.counted_steps = self._tallies_at_rest, 0
        return {
            stage: Tally(counts[share], tally[OVERFLOWS], [tally[LEAST], tally[MOST]])
            for (stage, share), tally in zip(memory.shares.items(), tallies, strict=True)
        }
