"""What a model records beside its layers: how data goes in, how an answer comes out, and its CNN."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from toolchain.network.preprocessing import Operation
from toolchain.support.errors import InputError

EncodingKind = Literal["raw", "direct", "rate", "delta"]
GRADED = "direct", "delta"  # the kinds that send values, and not spikes
ReadoutKind = Literal["sum", "mean", "last", "softmax"]
HeadFunction = Literal["sigmoid", "softmax"]
TaskKind = Literal["classification", "regression", "detection"]  # in detection, class 1 is the event

MAYBE_SEEN = "samples that the CNN may have trained on"


def _check_choice(name: str, value: object, choices: object) -> None:
    if value not in get_args(choices):
        raise InputError(f"unknown {name} {value!r}: choose from {', '.join(get_args(choices))}")


def check_reading(step_ms: float | None, bit_depth: int | None) -> None:
    if step_ms is not None and not 1e-3 <= step_ms < float("inf"):
        raise InputError(f"a step of {step_ms} ms is too short or not finite: events are timed to 0.001 ms")
    if bit_depth is not None and bit_depth not in range(1, 17):
        raise InputError(f"a bit depth is a whole number from 1 to 16, not {bit_depth}")


@dataclass(frozen=True)
class Encoding:
    """How a sample becomes the first layer's integers. With z = (sample - mean) / std, per channel:

    raw:     the sample itself
    direct:  round(scale z + offset), at every step
    rate:    a spike with probability rate_min + (rate_max - rate_min) z at each step, for z in [0, 1]
    delta:   the change in `direct` since the step before

    A NetX input layer's weight and bias are `scale` and `offset`. SLAYER's Input block first rounds z to
    multiples of `step`, and holds it within `clip`. Before all of this, the sample goes through `operations`.
    """

    kind: EncodingKind = "raw"
    scale: float = 64.0
    offset: float = 0.0
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)
    rate_min: float = 0.0
    rate_max: float = 1.0
    sample_range: tuple[float, float] | None = None  # least and greatest value seen in training
    step: float | None = None
    clip: tuple[float, float] | None = None
    operations: tuple[Operation, ...] = ()

    def __post_init__(self) -> None:
        _check_choice("encoding", self.kind, EncodingKind)

    @property
    def is_graded(self) -> bool:
        return self.kind in GRADED

    @property
    def standardises(self) -> bool:
        return (self.mean, self.std) != (Encoding.mean, Encoding.std)

    @property
    def scales_spikes(self) -> bool:
        """Whether a spike is sent as the level of 1.0, because the model takes values."""
        return self.is_graded or self.step is not None

    def levels(self, z: np.ndarray) -> np.ndarray:
        """The whole numbers that `direct` sends, still as floats."""
        z = np.rint(z / self.step) * self.step if self.step else z
        z = z.clip(*self.clip) if self.clip else z
        return np.rint(z * float(self.scale) + self.offset)


@dataclass(frozen=True)
class Head:
    """One output of a model: function(scale * a layer's output + offset), which the host computes.

    `scale` and `offset` hold one number, one per channel, or one per neuron. A softmax is over the channels.
    """

    layer: int
    scale: tuple[float, ...] = (1.0,)
    offset: tuple[float, ...] = (0.0,)
    function: HeadFunction | None = None

    def __post_init__(self) -> None:
        if self.function is not None:
            _check_choice("output function", self.function, HeadFunction)


@dataclass(frozen=True)
class Readout:
    """How the last layer's output over a window becomes the answer: scale * reduced + offset, per output.

    `sum` adds the steps from `first_step` on, `mean` averages them, `last` takes the final one, and `softmax`
    counts the spikes of a generator that fires at each step with the softmax of the scaled voltage. Left
    open, the kind is `last` for a readout neuron and `sum` otherwise. `groups` averages the neurons in that
    many equal runs.

    With `heads`, each one's layer is reduced so and goes through the head. They are then flattened and
    joined, and take the last layer's place. `order` picks from those values, before `groups` and `scale`.
    """

    kind: ReadoutKind | None = None
    first_step: int = 0
    groups: int | None = None
    scale: tuple[float, ...] = (1.0,)
    offset: tuple[float, ...] = (0.0,)
    heads: tuple[Head, ...] = ()
    order: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        if self.kind is not None:
            _check_choice("readout", self.kind, ReadoutKind)
        if self.heads and self.kind == "softmax":
            raise InputError("a readout that draws spikes from a softmax takes no heads")


@dataclass(frozen=True)
class ReferenceCnn:
    """The CNN of the same topology that a model is compared with."""

    input_density: tuple[float, ...]  # per layer, the measured share of its inputs that are not zero
    metrics: tuple[tuple[str, float], ...] = ()  # its scores, by name, on the data in `measured_on`
    measured_on: str = ""
    samples_digest: str = ""  # the `Samples.digest` of that data, by which a run knows it again
    macs: tuple[int, ...] = ()  # its own in each layer, without the work that conversion adds

    def __post_init__(self) -> None:
        if min(self.macs, default=0) < 0:
            raise InputError("the CNN's MACs cannot be negative")


@dataclass(frozen=True)
class Interface:
    steps: int | None = None
    encoding: Encoding = Encoding()
    readout: Readout = Readout()
    task: TaskKind | None = None
    output_names: tuple[str, ...] = ()  # the classes, or the quantities regressed
    data: str | None = None  # a built-in data set to run on when none is given
    cnn: ReferenceCnn | None = None
    step_ms: float | None = None  # the binning of the event recordings that it was trained on
    bit_depth: int | None = None  # the bits in use in the 16-bit images that it was trained on
    channel_names: tuple[str, ...] = ()  # the columns of the time series that it was trained on

    def __post_init__(self) -> None:
        if self.task is not None:
            _check_choice("task", self.task, TaskKind)
        check_reading(self.step_ms, self.bit_depth)
