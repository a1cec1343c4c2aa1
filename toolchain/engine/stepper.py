"""A network running: samples in, traces out, activity adding up."""

import threading
from collections.abc import Collection, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from itertools import product
from weakref import WeakKeyDictionary

import numpy as np

from toolchain.activity import Activity, are_graded, checked_input, graded_ranges
from toolchain.engine.packing import readable_past_end, unpack_neurons, unpack_steps, whole
from toolchain.engine.plan import Plan
from toolchain.engine.program import Layout, Request
from toolchain.engine.signals import Signals, unpack_signals, values_per_step
from toolchain.engine.synapses.bundle import Bounds
from toolchain.engine.worker import Outputs, Worker
from toolchain.network import INPUT, Network
from toolchain.raster import Raster

UPDATE_WORK = 50  # a neuron update takes about as long as this many synapses
CALL_WORK = 2**35  # synapses and neuron updates in one call: the kernel cannot be interrupted
PIECE_VALUES = 2**23  # of the traces that one call fills
SIGNAL_COPIES = 4  # signals are copied when they are unpacked, and again by whoever sums them up
COUNTER_STEPS = 2**15 - 1  # of one call, and of those before it: events are counted in 16 bits

# Packed weights and memory take longer to make than a sample to run, so they last as long as the network.
_prepared: WeakKeyDictionary[Network, tuple[Plan, list[Worker]]] = WeakKeyDictionary()
_preparing = threading.Lock()


class Cancelled(Exception):
    """Another thread failed or was interrupted."""


@dataclass(frozen=True)
class Piece:
    """What one call into the kernel gave."""

    samples: slice
    steps: slice
    traces: dict[int, np.ndarray]  # by layer, each as (samples, *shape, steps); spikes are int8
    signals: dict[int, Signals]  # by layer
    synops: np.ndarray  # per sample


def work_per_step(network: Network) -> int:
    """An upper bound on a step's operations, by which batches are sized."""
    return sum(
        layer.size * (UPDATE_WORK + sum(p.weight[0].size for p in layer.projections))
        for layer in network.layers
    )


def _raster_rows(raster: Raster, first_sample: int, samples: int, steps: int, part: range) -> np.ndarray:
    """For each step of a call, its row in the raster, or -1. A call's steps follow each other."""
    first, rows = first_sample * steps + part.start, np.full(samples * len(part), -1, np.int32)
    kept = np.arange(*raster.numbers.searchsorted([first, first + len(rows)]))
    rows[raster.numbers[kept] - first] = kept
    return rows


def traced_layers(network: Network, every_layer: bool) -> list[int]:
    return [index for index in range(len(network.layers)) if every_layer or index in network.output_indices]


class Stepper:
    """Runs a network, with the help of a pool if it has several threads. State carries over until `reset`."""

    def __init__(
        self,
        network: Network,
        cancel: threading.Event | None = None,
        threads: int = 1,
        pool: Executor | None = None,
    ) -> None:
        with _preparing:
            if network not in _prepared:
                _prepared[network] = Plan(network), []
        self._plan, self._idle = _prepared[network]
        try:
            self._worker = self._idle.pop()
        except IndexError:
            self._worker = Worker(self._plan)
        self._network, self._cancel, self._threads, self._pool = network, cancel, threads, pool
        self._call_steps = min(max(CALL_WORK // work_per_step(network), 1), COUNTER_STEPS)
        self._drained: Activity | None = None
        self.seconds = 0.0  # in the kernels
        self._at_rest, self._graded, self._held = True, False, True
        self._steps, self._span, self._bounds = 0, 1, Bounds(0, 1)

    def reset(self) -> None:
        self._at_rest = True

    def take_state(self, other: "Stepper") -> None:
        """Go on from where `other` stands. Its network may differ in its thresholds alone."""
        self._worker.take_state(other._worker)
        self._at_rest = other._at_rest

    def advance(self, inputs: np.ndarray) -> np.ndarray:
        """The output layer's output as (*shape, steps), for further input as (*input shape, steps)."""
        return self.run(inputs[None], inputs.shape[-1], stream=True)[0][-1][0]

    def run(
        self, inputs: np.ndarray, steps: int, stream: bool, every_layer: bool = False
    ) -> tuple[list[np.ndarray], np.ndarray]:
        """The traces of the output layers or of all, and each sample's synaptic ops."""
        traced = traced_layers(self._network, every_layer)
        traces = [np.empty((len(inputs), *self._network.shape_of(i), steps), np.int32) for i in traced]
        synops = np.zeros(len(inputs), np.int64)
        for piece in self.pieces(inputs, steps, stream, traced):
            synops[piece.samples] += piece.synops
            for trace, part in zip(traces, piece.traces.values(), strict=True):
                trace[piece.samples, ..., piece.steps] = part
        return traces, synops

    def pieces(
        self,
        inputs: np.ndarray,
        steps: int,
        stream: bool,
        traced: Collection[int],
        raster: Raster | None = None,
        first_sample: int = 0,
        watched: Collection[int] = (),
    ) -> Iterator[Piece]:
        """Run a few samples at a time, or a few steps of a long one, so that no piece is large or slow.

        A piece has the output of the `traced` layers and the signals of the `watched` ones.
        It fills its share of `raster`, in which these samples count from `first_sample`.
        """
        layers, senders, neurons = self._network.layers, self._plan.senders, self._plan.neurons
        inputs, raster = self._checked(inputs, steps), raster if raster and len(raster.numbers) else None
        sizes = {senders[index]: whole(layers[index].size) for index in traced}
        shown_sizes = {neurons[index]: values_per_step(layers[index]) for index in watched}
        layout: Layout = "frames" if stream and steps == 1 else "held" if inputs.shape[-1] == 1 else "steps"
        length = len(inputs) if layout == "frames" else steps
        self._span = max(self._span, self._worker.span(length, self._threads))
        kind = self._span, self._bounds, inputs.dtype.type, layout
        request = Request(*kind, self._threads, tuple(sizes), tuple(shown_sizes), raster is not None)
        step_values = max(sum(sizes.values()) + SIGNAL_COPIES * sum(shown_sizes.values()), 1)
        call_steps = max(min(self._call_steps, PIECE_VALUES // step_values), 1)
        together = max(call_steps // steps, 1)
        for start, step in product(range(0, len(inputs), together), range(0, steps, call_steps)):
            if self._cancel and self._cancel.is_set():
                raise Cancelled
            if self._worker.counted_steps > COUNTER_STEPS:
                self._drain()
            chosen, part = inputs[start : start + together], range(step, min(step + call_steps, steps))
            cells = len(chosen), len(part)
            traces: dict = {s: np.empty((*cells, n), s.bounds.dtype) for s, n in sizes.items() if s.bounds}
            shown = {stage: np.empty((*cells, n), np.int32) for stage, n in shown_sizes.items()}
            rested = 0 if step else int(self._at_rest) if stream else len(chosen)
            place = first_sample + start, len(chosen), steps, part
            kept = (raster.bits, _raster_rows(raster, *place)) if raster else ()
            synops, seconds = self._worker.run(
                request, chosen, part, rested, Outputs(traces, shown, kept), self._pool
            )
            self._at_rest = False
            self.seconds += seconds
            self._steps += len(chosen) * len(part)
            yield Piece(
                slice(start, start + len(chosen)),
                slice(part.start, part.stop),
                {index: unpack_steps(traces[senders[index]], layers[index].shape) for index in traced},
                {index: unpack_signals(shown[neurons[index]], layers[index]) for index in watched},
                synops,
            )

    def _checked(self, inputs: np.ndarray, steps: int) -> np.ndarray:
        """The kernels check nothing, so this must."""
        least, most = map(int, checked_input(self._network, inputs, steps))
        self._graded |= INPUT in self._plan.senders and are_graded(least, most)
        self._held &= inputs.shape[-1] < steps
        self._bounds = self._worker.bounds_for(min(least, self._bounds.least), max(most, self._bounds.most))
        is_narrow = inputs.itemsize == 1 and self._bounds.is_small and INPUT in self._plan.senders
        return readable_past_end(np.ascontiguousarray(inputs, np.int8 if is_narrow else np.int32))

    def _drain(self) -> Activity:
        network, senders = self._network, self._plan.senders
        tallies = self._worker.drain(self._threads, self._pool)

        def events(source: int) -> np.ndarray:
            shape = network.shape_of(source)
            if source not in senders or (source != INPUT and network.layers[source].neuron.is_readout):
                return np.zeros(shape, np.int64)
            return unpack_neurons(tallies[senders[source]].events, shape)

        overflows = tuple(tallies[stage].overflows for stage in self._plan.neurons)
        layers = tuple(map(events, range(len(network.layers))))
        of_host = tallies[senders[INPUT]].range if INPUT in senders else (0, 0)
        ranges = graded_ranges(network, [*(tallies[stage].range for stage in self._plan.neurons), of_host])
        latest = Activity(
            0, 0, events(INPUT), layers, self._graded, self._held, overflows, event_ranges=ranges
        )
        self._drained = self._drained + latest if self._drained else latest
        return self._drained

    @property
    def activity(self) -> Activity:
        """All the steps so far, as one sample."""
        return replace(self._drain(), samples=1, steps=self._steps)

    def close(self) -> Activity:
        """Hand the memory on to the network's next run. Gives the final `activity`."""
        activity = self.activity
        self._idle.append(self._worker)
        del self._worker
        return activity
