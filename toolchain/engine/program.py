"""The tasks that run a plan in one worker's memory, for one kind of call."""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from toolchain.engine import machine, moves
from toolchain.engine.firing import Setting, State, fire
from toolchain.engine.memory import Memory
from toolchain.engine.operation import Operation, Socket
from toolchain.engine.packing import aligned_zeros, step_stride, whole
from toolchain.engine.plan import Link, Plan, Stage
from toolchain.engine.signals import signal_names, values_per_step
from toolchain.engine.summing import Summing
from toolchain.engine.synapses.bundle import Bounds, Source
from toolchain.engine.tiles import MOST_BLOCK_CELLS, OVERHANG, Sent, Tiling
from toolchain.network import STATE_BITS
from toolchain.support.lanes import LANES

Layout = Literal["held", "steps", "frames"]
"""Of the input. Frames are a stream's samples of one step each, which are run as the steps of one sample."""


class Request(NamedTuple):
    """What calls that share a program have in common."""

    span: int  # steps that a task runs before the next one does
    bounds: Bounds  # of the input
    input_dtype: type
    layout: Layout
    threads: int = 1
    traced: tuple[Stage, ...] = ()
    watched: tuple[Stage, ...] = ()
    keeps_raster: bool = False


class Task(NamedTuple):
    operations: list[Operation]
    parts: int  # each goes through all the operations, and none depends on another
    stage: Stage | None = None  # the task rests until this stage's first step


class Phase(NamedTuple):
    tasks: list[Task]
    is_loop: bool = False  # then they take each step together


class Program:
    """Its first phase returns all but the neurons to rest, which read their state at rest themselves."""

    def __init__(self, plan: Plan, memory: Memory, rest: np.ndarray, request: Request) -> None:
        self.request, self._plan, self._memory = request, plan, memory
        self.inputs, self.raster = Socket(request.input_dtype), (Socket(np.uint32), Socket(np.int32))
        self.synops, self._rest = Socket(np.int64), rest
        self.traces = {stage: Socket(self._bounds(stage).dtype) for stage in request.traced}
        self.signals = {stage: Socket(np.int32) for stage in request.watched}
        self.drive_size, self.table_size = 0, LANES * request.span  # of a thread's scratch space
        self._sent: dict[Stage, Sent] = {}
        summing = Summing(self._source, request.span, request.threads)
        self.phases = [
            Phase([self._copy(Sent(rest[memory.neuron_bytes :], 0), memory.state[memory.neuron_bytes :])])
        ]
        for stages, is_loop in plan.blocks:
            tasks = [task for stage in stages for task in self._tasks(stage, is_loop, summing)]
            self.phases.append(Phase(tasks, is_loop))
        self.tasks, self.routes = [task for phase in self.phases for task in phase.tasks], summing.routes

    def _bounds(self, stage: Stage) -> Bounds:
        return stage.bounds or self.request.bounds

    def _source(self, link: Link) -> Source:
        own = self._memory.of[link.source]
        sent = Sent(own.last, 0) if link.is_loop else self._sent[link.source]
        return Source(sent, self._bounds(link.source), own.ledger.peak)

    def _copy(self, source: Sent, target: np.ndarray) -> Task:
        part = whole(-(-len(target) // self.request.threads), 2**14)
        return Task([Operation(moves.copy, source, target, len(target), part)], -(-len(target) // part))

    def _tasks(self, stage: Stage, in_loop: bool, summing: Summing) -> Iterator[Task]:
        request, own = self.request, self._memory.of[stage]
        is_held = request.layout == "held" and stage.depends_on_host_alone
        drives = 1 if is_held or in_loop else request.span
        tiling = Tiling.of(stage.shape, drives, is_held, stage.weights, request.threads)
        cells = min(tiling.tile_positions, tiling.positions) * drives
        self.drive_size = max(self.drive_size, tiling.spare + whole(tiling.channels) + OVERHANG)
        self.table_size = max(self.table_size, 2 * (cells + MOST_BLOCK_CELLS))
        stride = 0 if is_held and stage.relays_host else step_stride(stage.padded)
        events = aligned_zeros((request.span * stride or stage.padded,), self._bounds(stage).dtype)
        self._sent[stage] = Sent(events, stride)
        if stage.links:
            sources, feeding = summing.operations(stage, tiling, cells, in_loop)
            yield from (Task([staged.operation], staged.parts) for staged in sources if staged.operation)
        elif stage.delayed:
            line = moves.DelayLine(stage.delays, own.rings, len(own.rings) // stage.padded, own.clocks)
            feeding = [Operation(moves.delay, tiling, self._sent[stage.delayed], line)]
        else:
            feeding = [
                Operation(
                    moves.read_host, tiling, self.inputs, stage.order if request.layout == "steps" else None
                )
            ]
        yield Task(
            [*feeding, self._firing(stage, tiling), *self._keeping(stage, tiling)], tiling.tiles, stage
        )
        if stage.is_looped_back:
            yield self._copy(self._sent[stage], own.last)

    def _firing(self, stage: Stage, tiling: Tiling) -> Operation:
        request, own, bounds = self.request, self._memory.of[stage], self._bounds(stage)
        drive = np.int32 if stage.links else bounds.dtype if stage.delayed else request.input_dtype
        in_a_lane = whole(tiling.tile_positions * tiling.channels) // (machine.VECTOR_BYTES // 4)  # neurons
        most_synops = stage.most_fan_out * request.span * in_a_lane
        watched = stage.layer if stage in self.signals else None
        setting = Setting(
            drive_bits=8 * np.dtype(drive).itemsize,
            has_small_drive=stage.layer is not None and self._has_small_drive(stage),
            synop_bits=32 if most_synops < 2**31 else 64,
            is_steady=self._sent[stage].stride == 0,
            steps_are_samples=request.layout == "frames",
            is_graded=bounds != (0, 1) if stage.relays_host else not bounds.is_small,
            signals=signal_names(watched) if watched else (),
        )
        neurons = (
            stage.form,
            setting,
            tiling,
            stage.scales,
            stage.table,
            State(own.state, self._rest[self._memory.place_of(own.state) :]),
        )
        signals = Sent(self.signals[stage], values_per_step(watched)) if watched else None
        return Operation(fire, *neurons, self._sent[stage], own.ledger, self.synops, signals)

    def _has_small_drive(self, stage: Stage) -> bool:
        room = 2 ** (STATE_BITS - 1) >> stage.scales.gained_bits
        peaks = [self._bounds(link.source).peak for link in stage.links] or [self.request.bounds.peak]
        gains = (link.gain for link in stage.links) if stage.links else [1]
        return max(peaks) < room and sum(map(math.prod, zip(peaks, gains, strict=True))) < room

    def _keeping(self, stage: Stage, tiling: Tiling) -> Iterator[Operation]:
        sent = self._sent[stage]
        if stage in self.traces:
            yield Operation(moves.keep_trace, tiling, sent, Sent(self.traces[stage], stage.padded))
        if self.request.keeps_raster and stage.first_word is not None:
            raster = moves.RasterPart(*self.raster, self._plan.raster_words, stage.first_word)
            yield Operation(moves.keep_raster, tiling, sent, raster)
