"""What a back end is given, and what it leaves behind. The engine and Lava share both."""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from toolchain.network import INPUT, STATE_BITS, Network
from toolchain.network.readout import read_out
from toolchain.network.shapes import shape_text
from toolchain.raster import Raster, room, step_words, steps_to_keep, word_ranges
from toolchain.support.errors import InputError
from toolchain.support.limits import check_limit

INPUT_LIMIT = 2 ** (STATE_BITS - 1)
"""A graded event carries 24 signed bits."""


def event_range(values: np.ndarray) -> tuple[float, float]:
    """The least and the greatest of these values, if they fit a graded event."""
    least, most = float(values.min()), float(values.max())
    if not (math.isfinite(least) and math.isfinite(most)):
        raise InputError("the data holds NaN or infinity")
    if least < -INPUT_LIMIT or most >= INPUT_LIMIT:
        raise InputError(
            f"the input holds {least if least < -INPUT_LIMIT else most:,.0f}, beyond the 24 bits of an event "
            f"({-INPUT_LIMIT:,} to {INPUT_LIMIT - 1:,})"
        )
    return least, most


def are_graded(least: float, most: float) -> bool:
    """Whether events in this range are more than spikes of either sign."""
    return bool(least < -1 or most > 1)


def checked_input(network: Network, inputs: np.ndarray, steps: int) -> tuple[float, float]:
    """The `event_range` of a batch, if a back end can run it."""
    shape = network.input_shape
    if inputs.shape[1:] not in ((*shape, steps), (*shape, 1)) or inputs.size == 0:
        given, wanted = shape_text(inputs.shape), shape_text(shape)
        raise InputError(f"input of shape {given} is not samples x {wanted} x {steps} steps")
    if inputs.dtype.kind not in "biu":
        raise InputError(f"a network takes integers, not {inputs.dtype}")
    return event_range(inputs)


def graded_ranges(network: Network, ranges: Sequence[Any]) -> np.ndarray:
    """`Activity.event_ranges`, from the least and the greatest output of each layer and then of the host."""
    bounds = np.array(ranges, np.int64).clip([-(2**31), 0], [0, 2**31])
    bounds[:INPUT] *= [[layer.neuron.is_graded] for layer in network.layers]
    bounds[INPUT, 1] *= bounds[INPUT, 1] > 1
    return bounds


@dataclass(frozen=True)
class Inputs:
    """Encoded samples, read in batches so that memory does not grow with their number.

    `read(start, stop)` gives integers as (samples, *input shape, steps), or with a last axis of 1 for input
    that is held over the window. Several threads may call it at once, in any order.
    """

    samples: int
    steps: int
    read: Callable[[int, int], np.ndarray]
    place: tuple[int, int] | None = None  # of a part: its first sample's number, and the whole's samples

    def __post_init__(self) -> None:
        if self.samples < 1 or self.steps < 1:
            raise InputError(f"nothing to simulate in {self.samples} samples of {self.steps} steps")
        check_limit("a sample", self.steps, "steps")

    @classmethod
    def of(cls, array: np.ndarray, steps: int | None = None) -> "Inputs":
        """From an integer array that has both its sample axis and its time axis."""
        return cls(
            len(array), array.shape[-1] if steps is None else steps, lambda start, stop: array[start:stop]
        )

    def part(self, start: int, stop: int) -> "Inputs":
        count = min(stop, self.samples) - start
        before, whole = self.place or (0, self.samples)
        place = before + start, whole
        return Inputs(count, self.steps, lambda first, last: self.read(start + first, start + last), place)

    def kept_steps(self, network: Network) -> np.ndarray:
        """Its `Raster.numbers`. The parts of a run keep between them just what the whole would."""
        before, whole = self.place or (0, self.samples)
        numbers = steps_to_keep(whole, self.steps, room(step_words(network))) - before * self.steps
        return numbers[(numbers >= 0) & (numbers < self.samples * self.steps)]


@dataclass(frozen=True, eq=False)
class Activity:
    """Events per neuron, summed and by step. Any mapping or energy model is evaluated from this alone."""

    samples: int
    steps: int
    input_events: np.ndarray  # int64, of the input's shape; zero where an input layer takes the input
    events: tuple[np.ndarray, ...]  # int64, of each layer's shape, after axonal delay; a readout has none
    graded_input: bool  # some input event was neither 1 nor -1
    held_input: bool  # the input had no time axis
    overflows: tuple[int, ...] | None  # per layer, sums, currents and voltages that left 24 bits
    # [source, least or greatest], with `INPUT` last. Zeros for spikes, and None where it was not recorded.
    event_ranges: np.ndarray | None = field(default=None, kw_only=True)
    raster: Raster | None = field(default=None, kw_only=True)  # without it, time rests on mean load

    @property
    def total_overflows(self) -> int:
        """0 where the back end counts none."""
        return sum(self.overflows or ())

    def events_of(self, source: int) -> np.ndarray:
        return self.input_events if source == INPUT else self.events[source]

    def rate_of(self, source: int) -> float:
        """Events per neuron and step."""
        return float(self.events_of(source).mean()) / (self.samples * self.steps)

    def silent_sources(self, network: Network) -> list[int]:
        """Those that could send events and sent none, in order."""
        return [source for source in word_ranges(network) if not self.events_of(source).any()]

    def is_graded(self, network: Network, source: int) -> bool:
        """Whether an event from `source` costs a multiply as well as an add."""
        return self.graded_input if source == INPUT else network.layers[source].neuron.is_graded

    def __add__(self, other: "Activity") -> "Activity":
        if self.steps != other.steps:
            raise InputError(
                f"activity over {self.steps} steps cannot be added to activity over {other.steps}"
            )
        overflows = None
        if self.overflows is not None and other.overflows is not None:
            overflows = tuple(a + b for a, b in zip(self.overflows, other.overflows, strict=True))
        ranges = None
        if self.event_ranges is not None and other.event_ranges is not None:
            ranges = np.sort(np.hstack([self.event_ranges, other.event_ranges]))[:, [0, -1]]
        raster = None
        if self.raster and other.raster:
            raster = self.raster.joined(other.raster, self.samples * self.steps, self.steps)
        return Activity(
            self.samples + other.samples,
            self.steps,
            self.input_events + other.input_events,
            tuple(a + b for a, b in zip(self.events, other.events, strict=True)),
            self.graded_input or other.graded_input,
            self.held_input and other.held_input,
            overflows,
            event_ranges=ranges,
            raster=raster,
        )


@dataclass(frozen=True)
class BoardReading:
    """What Intel's probes measure on real hardware."""

    step_s: float
    total_power_w: float  # of the whole board
    static_power_w: float


@dataclass(frozen=True, eq=False)
class Simulation:
    """What a back end gives. Adding two joins their samples, in that order."""

    activity: Activity
    outputs: np.ndarray  # (samples, outputs), through the model's readout
    synops: np.ndarray  # per sample
    seconds: float  # of stepping alone, without compiling, reading input or reading out
    measured: BoardReading | None = None
    early_outputs: dict[int, np.ndarray] = field(default_factory=dict)  # as read after so many steps

    def __add__(self, other: "Simulation") -> "Simulation":
        return Simulation(
            self.activity + other.activity,
            np.concatenate([self.outputs, other.outputs]),
            np.concatenate([self.synops, other.synops]),
            self.seconds + other.seconds,
            early_outputs={
                steps: np.concatenate([self.early_outputs[steps], other.early_outputs[steps]])
                for steps in self.early_outputs.keys() & other.early_outputs.keys()
            },
        )

    @classmethod
    def from_traces(
        cls,
        network: Network,
        inputs: np.ndarray,
        traces: Sequence[np.ndarray],
        seconds: float,
        kept: np.ndarray | None = None,
    ) -> "Simulation":
        """Count from every layer's recorded output, each as (samples, *shape, steps).

        `kept` is `Inputs.kept_steps`, where these samples are part of a run.
        """
        samples, steps = len(inputs), traces[0].shape[-1]
        kept = Inputs.of(inputs, steps).kept_steps(network) if kept is None else kept
        if not network.layers[0].projections:
            inputs = np.zeros_like(inputs)
        events = {INPUT: np.count_nonzero(inputs, axis=-1) * (steps // inputs.shape[-1])}
        for index, (layer, trace) in enumerate(zip(network.layers, traces, strict=True)):
            events[index] = np.count_nonzero(trace, axis=-1) * (not layer.neuron.is_readout)
        synops = np.sum(
            [sent.reshape(samples, -1) @ network.fan_out(i).ravel() for i, sent in events.items()], axis=0
        )
        input_events, *totals = (sent.sum(axis=0) for sent in events.values())
        graded = are_graded(inputs.min(), inputs.max())
        ranges = graded_ranges(network, [(sent.min(), sent.max()) for sent in (*traces, inputs)])
        activity = Activity(
            samples,
            steps,
            input_events,
            tuple(totals),
            graded,
            inputs.shape[-1] < steps,
            None,
            event_ranges=ranges,
            raster=Raster.of(network, {INPUT: inputs, **dict(enumerate(traces))}, steps, kept),
        )
        return cls(activity, read_out(network, traces), synops, seconds)


TraceSink = Callable[[int, int, Sequence[np.ndarray]], None]
"""Takes a piece's first sample, its first step, and every layer's output as (samples, *shape, steps).

Samples come from any thread and in any order, and each sample's steps in order.
"""

Progress = Callable[[int], None]
"""Takes the number of samples just finished."""

ProgressBar = Callable[[str, int | None], AbstractContextManager[Progress]]
"""Takes a description and a total, and opens a `Progress`."""


def no_progress(description: str, total: int | None) -> AbstractContextManager[Progress]:
    return nullcontext(lambda finished: None)
