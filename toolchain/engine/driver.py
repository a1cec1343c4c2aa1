"""The loop that calls the kernels: sample by sample, a span of steps at a time, task by task, part by part.

Several threads may run it for the same call. Each has its share of a task's parts, which keeps a region of
the image in one core's cache, and then helps with the others' shares. So none waits for one that is late.
"""

import ctypes
import os
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np

from toolchain.engine.operation import Turn
from toolchain.engine.packing import aligned_zeros
from toolchain.engine.program import Program
from toolchain.support.kernels import Tensor, kernel
from toolchain.support.lanes import (
    Array,
    Number,
    Value,
    Variable,
    call,
    loop,
    repeat_while,
    smaller,
    when,
    where,
)

START, STOP, IS_LOOP, PARTS = 0, 1, 2, 2  # the columns of the phases' table and of the tasks'
APART = 16  # counters, so that no two share a cache line
SPINS = 2**12  # that a thread waits before it offers its core to another
GIVE_WAY = ctypes.cast(ctypes.CDLL(None).sched_yield, ctypes.c_void_p).value if os.name == "posix" else 0


class Call(NamedTuple):
    samples: Number
    rested_samples: Number  # so many start from rest, which is what the first phase does
    first_step: Number  # a long sample takes several calls
    stop_step: Number
    input_steps: Number
    span: Number
    threads: Number
    give_way: Number
    counters: Number  # address; the parts that are done, and those taken from each thread's share
    thread: Number  # this one, and the addresses of its scratch space
    turn: Number
    drive: Number
    cells: Number


def _turns(job: Call, phases: Tensor) -> Iterator[tuple[Value, Turn]]:
    """Each task in order, with its steps."""
    for sample in loop(0, job.samples):
        for start in loop(job.first_step, job.stop_step, job.span):
            steps = smaller(job.span, job.stop_step - start)
            from_rest = (sample < job.rested_samples) & (start == job.first_step)
            for phase in loop(where(from_rest, 0, 1), phases.length):
                together = where(phases[phase, IS_LOOP] != 0, 1, steps)
                for slot in loop(0, steps, together):
                    moment = sample * (job.stop_step - job.first_step) + start + slot - job.first_step
                    time = sample, start + slot, moment, slot, together
                    at_rest = where(from_rest & (slot == 0), 1, 0)
                    turn = Turn(0, *time, at_rest, job.input_steps, job.drive, job.cells)
                    for task in loop(phases[phase, START], phases[phase, STOP]):
                        yield task, turn


def _own_parts(job: Call, parts: Value, passed: Variable) -> Iterator[Value]:
    """Those of a task that this thread runs, once earlier ones are done. `passed` counts a share's so far."""
    counters, share = Array.at(job.counters, 64), (parts + job.threads - 1) // job.threads
    spins, taken = Variable(0), Variable(0)
    for _ in repeat_while(lambda: counters.merged(0) < passed * job.threads):
        with when((spins.set(spins + 1) > SPINS) & (job.give_way != 0)):
            call(job.give_way)
    for later in loop(job.thread, job.thread + job.threads):
        owner = where(later < job.threads, later, later - job.threads)
        counter, ticket = counters + APART * (1 + owner), Variable(0)
        for _ in repeat_while(lambda: ticket.set(counter.merged(0)) < passed + share):
            with when(counter.merge(0, "max", ticket + 1) == ticket):
                taken += 1
                with when((part := owner * share + ticket - passed) < parts):
                    yield part
    with when(taken > 0):
        counters.merge(0, "add", taken)
    passed += share


@kernel
def _drive(fields: Tensor, phases: Tensor, tasks: Tensor, operations: Tensor) -> None:
    job, passed = Call(*(fields[index] for index in range(len(Call._fields)))), Variable(0)

    def run(task: Value, turn: Turn, parts: Iterator[Value]) -> None:
        for part in parts:
            for index, field in enumerate(turn._replace(part=part)):
                Array.at(job.turn, 64)[index] = field
            for operation in loop(tasks[task, START], tasks[task, STOP]):
                call(Array.at(operations[operation], 64)[0], operations[operation], job.turn)

    for task, turn in _turns(job, phases):
        with when(job.threads == 1):
            run(task, turn, loop(0, tasks[task, PARTS]))
        with when(job.threads > 1):
            run(task, turn, _own_parts(job, tasks[task, PARTS], passed))


def side_by_side(work: Callable[[int], object], threads: int, pool: Executor | None) -> None:
    """Number 0 runs on this thread. Even if that is interrupted, none is left working."""
    others = [pool.submit(work, thread) for thread in range(1, threads)] if pool else []
    try:
        work(0)
    finally:
        for other in others:
            other.result()


def _table(runs: list[list], third: list[int]) -> np.ndarray:
    """For runs that follow each other: where each starts, where it ends, and one more number."""
    ends = np.cumsum([len(run) for run in runs])
    return np.stack([np.append(0, ends[:-1]), ends, third], axis=1).astype(np.int64)


class Driver:
    """A program as tables, with scratch space for each thread."""

    def __init__(self, program: Program) -> None:
        self.program, tasks = program, program.tasks
        self._phases = _table([phase.tasks for phase in program.phases], [p.is_loop for p in program.phases])
        self._tasks = _table([task.operations for task in tasks], [task.parts for task in tasks])
        self.parts = self._tasks[:, PARTS]
        self._operations = np.array([each.address for task in tasks for each in task.operations], np.int64)
        span, threads = program.request.span, program.request.threads
        self._counters = aligned_zeros((APART * (1 + threads),), np.int64)
        sizes = 2 * len(Turn._fields), program.drive_size, program.table_size
        self._scratch = [[aligned_zeros((size,)) for size in sizes] for _ in range(threads)]
        shared = span, threads, GIVE_WAY, self._counters.ctypes.data
        own = (
            [thread, *(each.ctypes.data for each in scratch)] for thread, scratch in enumerate(self._scratch)
        )
        self._calls = np.array([Call(0, 0, 0, 0, 0, *shared, *each) for each in own], np.int64)
        self._drive(0)  # no samples yet: it compiles now, and not within a timed call

    def _drive(self, thread: int) -> None:
        _drive(self._calls[thread], self._phases, self._tasks, self._operations)

    def run(self, inputs: np.ndarray, steps: range, rested: int, pool: Executor | None = None) -> np.ndarray:
        """Gives each sample's synaptic ops."""
        samples, synops = len(inputs), np.zeros(len(inputs), np.int64)
        self.program.inputs.plug(inputs)
        self.program.synops.plug(synops)
        if self.program.request.layout == "frames":
            samples, steps = 1, range(samples)
        self._calls[:, :5], self._counters[:] = (
            (samples, rested, steps.start, steps.stop, inputs.shape[-1]),
            0,
        )
        side_by_side(self._drive, len(self._calls), pool)
        return synops
