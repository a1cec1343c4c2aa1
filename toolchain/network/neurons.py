"""The neuron models, each of which describes itself. Their dynamics are in `toolchain.engine.dynamics`.

Thresholds and biases are mantissas, as NetX stores them. Each parameter is one number, one per channel (or
feature), or an array of the layer's shape. `x` below is the layer's input in a step: the sum over its
projections of weight * event * 2**exponent, or the host's integer for an input layer.
"""

# mypy: disable-error-code="override"
# (a model gives each answer as a constant, or as a property where it depends on the fields)

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Literal, TypeVar, get_args

import numpy as np

from toolchain.network.shapes import integers, range_text
from toolchain.support.errors import InputError

FULL_DECAY = 4096  # decays are 12-bit fractions: a state keeps (4096 - decay) / 4096, rounded toward zero
STATE_BITS = 24
MESSAGE_BITS = 16  # of a `Graded` neuron's event, with its sign
STATE_SHIFT = 6  # a state has 6 more fractional bits than a weight

_MANTISSA = 2 ** (31 - STATE_SHIFT) - 1
_DECAY, _THRESHOLD, _SIGNED = (0, FULL_DECAY), (0, _MANTISSA), (-_MANTISSA, _MANTISSA)
_POSITIVE = 1, 2 ** (STATE_BITS - 1 - STATE_SHIFT) - 1  # a threshold that the state can reach

Parameter = Any
"""Whole numbers in any form on the way in, an int32 array afterwards."""

Subtraction = Literal["late", "now", "wary", "burst"]
GradedOutput = Literal["relu", "signed", "readout"]
Form = Literal["phase", "izhikevich"]
Role = Literal["relu", "input", "output"]
OutputKind = Literal["binary", "signed", "graded", "readout"]
T = TypeVar("T")


class Neuron:
    """What other code may ask of any neuron. Each model is a frozen dataclass that derives from this.

    Its fields are `parameters`, which may differ from neuron to neuron, and `options`, which a layer shares.
    """

    __dataclass_fields__: ClassVar[dict[str, Any]]
    RANGES: ClassVar[dict[str, tuple[int, int]]]  # of the parameters
    FACTORS: ClassVar[tuple[str, ...]] = ()  # those of them that multiply a state, as 12-bit fractions
    threshold: Parameter
    bias: Parameter

    family: str  # in words, as in "NIR has no ..."
    name: str  # of this variant
    sends: OutputKind  # a readout sends no events: the host reads its state
    states: dict[str, Parameter]  # in the engine's order, and for each, where it outlasts a step
    ports: tuple[str, ...] = ("current",)  # the states that synapses can feed
    tests = "voltage"  # in words, what it compares with its threshold, or else what it gives out
    is_stock = False  # Lava has a Process for it, which stock netx loads
    is_resettable = True  # if not, it runs from Lava's first step, before its input arrives
    codes_changes = False  # its events, in and out, are changes of a value
    has_fixed_formats = True  # the chip's widths for a threshold and a bias apply to it
    input_shift = STATE_SHIFT  # it takes in x * 2**input_shift, rounded toward zero
    parameter_shift = STATE_SHIFT  # a threshold or a bias counts 2**parameter_shift times in the state
    rounds_each_projection = False  # down to a whole number, as Lava's synapses do, before they add up to x
    drive_bits = 0  # the fractional bits that x has beyond those of a threshold

    @property
    def model(self) -> str:
        """The name by which a chip's profile lists it."""
        return type(self).__name__

    @property
    def additions(self) -> tuple[str, ...]:
        """What this variant has beyond a chip's stock neuron of its model, in words."""
        return ()

    @property
    def event_bits(self) -> int:
        """The fractional bits of an event. A graded one is a state, and SLAYER's 1.0 is a state of 2**12."""
        return 12 * self.is_graded

    @property
    def has_threshold(self) -> bool:
        return not self.is_readout

    @property
    def saturating_rate(self) -> float | None:
        """The firing rate at which more input is lost. A graded event grows instead, until it overflows."""
        return 1.0 if self.sends in ("binary", "signed") else None

    @property
    def compares(self) -> int:
        """In one update."""
        return int(self.has_threshold)

    @property
    def leaks(self) -> float:
        """The multiplications in the mean neuron's update: one for each state that decays in part."""
        decays = (values for name, values in self.parameters.items() if name.endswith("_decay"))
        return sum(float(np.mean((decay > 0) & (decay < FULL_DECAY))) for decay in decays)

    @property
    def is_readout(self) -> bool:
        return self.sends == "readout"

    @property
    def is_graded(self) -> bool:
        return self.sends == "graded"

    @property
    def is_current_based(self) -> bool:
        """Whether it has a current and a voltage, each with its decay and its bias, and adapts in no way."""
        return isinstance(self, _CurrentBased)

    @property
    def is_voltage_readout(self) -> bool:
        return self.is_readout and "voltage" in self.states

    @property
    def state_names(self) -> list[str]:
        """The states that this variant has. A voltage, or one that synapses feed, need not outlast a step."""
        always = "voltage", *self.ports
        return [name for name, lasts in self.states.items() if name in always or np.any(lasts)]

    @property
    def parameters(self) -> dict[str, np.ndarray]:
        return {name: getattr(self, name) for name in self.RANGES}

    @property
    def used_parameters(self) -> dict[str, np.ndarray]:
        """A bias on the current takes memory only where there is one."""
        return {name: v for name, v in self.parameters.items() if name != "current_bias" or v.any()}

    @classmethod
    def options(cls) -> dict[str, tuple]:
        """The other fields, each with its choices. A whole number has none."""
        return {
            field.name: (False, True) if field.type is bool else get_args(field.type)
            for field in fields(cls)
            if field.name not in cls.RANGES
        }

    def entry_in(self, table: Mapping[Any, T], owner: str) -> T:
        """What a table by neuron class holds for this one. A subclass may differ, so it needs its own."""
        if type(self) not in table:
            raise InputError(f"{owner} has no neuron of type {type(self).__name__}")
        return table[type(self)]

    def __repr__(self) -> str:
        """The fields that differ from their defaults. An array shows its range."""
        given = (
            f"{field.name}={range_text(value) if field.name in self.RANGES else repr(value)}"
            for field in fields(self)
            if np.any((value := getattr(self, field.name)) != field.default)
        )
        return f"{self.model}({', '.join(given)})"

    def __post_init__(self) -> None:
        for name, (low, high) in self.RANGES.items():
            values = integers(name.replace("_", " "), getattr(self, name), low, high)
            object.__setattr__(self, name, values.reshape(()) if values.size == 1 else values)
        for name, choices in self.options().items():
            if choices:
                self._choose(name, choices)

    def _choose(self, name: str, choices: tuple) -> None:
        value = getattr(self, name)
        if not np.isscalar(value) or value not in choices:
            raise InputError(f"a neuron's {name} is one of {', '.join(map(repr, choices))}, not {value!r}")
        object.__setattr__(self, name, choices[choices.index(value)])

    def _whole(self, name: str, words: str, low: int, high: int) -> None:
        value = integers(words, getattr(self, name), low, high)
        if value.size != 1:
            raise InputError(f"a layer has one {words}, not {value.size}")
        object.__setattr__(self, name, value.item())


class _CurrentBased(Neuron):
    """Lava has only `bias`. A `current_bias` builds up in the current, as in NIR and in SLAYER's loops."""

    RANGES: ClassVar = {
        "threshold": _THRESHOLD,
        "bias": _SIGNED,
        "voltage_decay": _DECAY,
        "current_decay": _DECAY,
        "current_bias": _SIGNED,
    }

    current_decay: Parameter
    current_bias: Parameter

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.current_bias.any() and (self.current_decay == FULL_DECAY).all():  # then the two are alike
            with suppress(ValueError):  # the layer names a shape that does not fit
                object.__setattr__(self, "bias", (self.bias.T + self.current_bias.T).T)
                object.__setattr__(self, "current_bias", 0)
            super().__post_init__()


@dataclass(frozen=True, eq=False, repr=False)
class Cuba(_CurrentBased):
    """Loihi's current-based neuron, which resets to zero.

        u = wrap(decayed(u) + 64 x + 64 current_bias)
        v = clip(decayed(v) + (u + 64 bias) / 2**norm_exp)      fires if v > 64 threshold, and then v = 0

    It sends 1 (`spike`) or v (`graded`) when it fires. A `voltage` readout never fires, and its output is v.
    Nor does an `analog` neuron, which sends v as an event whenever that is not zero.
    One that `pauses` keeps v = 0 through the step after it fires, while u carries on.
    """

    family = "CUBA neuron"
    is_stock = True

    threshold: Parameter = 0
    current_decay: Parameter = FULL_DECAY
    voltage_decay: Parameter = 0
    bias: Parameter = 0
    output: Literal["spike", "graded", "voltage", "analog"] = "spike"
    norm_exp: int = 0  # SLAYER's WgtScaleBatchNorm
    current_bias: Parameter = 0
    pauses: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._whole("norm_exp", "norm exponent", -3, 3)

    @property
    def name(self) -> str:
        return {"spike": "CUBA", "voltage": "CUBA readout"}.get(self.output, f"CUBA, {self.output}")

    @property
    def additions(self) -> tuple[str, ...]:
        used = {
            "graded spikes": self.is_graded,
            "a bias on the current": self.current_bias.any(),
            "a norm exponent": self.norm_exp,
            "a pause after each spike": self.pauses,
        }
        return tuple(addition for addition, is_used in used.items() if is_used)

    @property
    def sends(self) -> OutputKind:
        return "binary" if self.output == "spike" else "readout" if self.output == "voltage" else "graded"

    @property
    def has_threshold(self) -> bool:
        return self.output in ("spike", "graded")

    @property
    def saturating_rate(self) -> float | None:
        return 0.5 if self.pauses and self.output == "spike" else super().saturating_rate

    @property
    def states(self) -> dict[str, Parameter]:
        voltage, current = self.voltage_decay < FULL_DECAY, self.current_decay < FULL_DECAY
        return {"voltage": voltage, "current": current, "paused": self.pauses}


@dataclass(frozen=True, eq=False, repr=False)
class Subtractive(_CurrentBased):
    """A neuron that resets by subtraction. With theta = 64 threshold:

        u = wrap(decayed(u) + 64 x + 64 current_bias)
        v = clip(decayed(v) - theta s + u + 64 bias)      s is the last step's output
        s = 1 if v > theta

    At the first step, 64 initial stands for `decayed(v) - theta s`. `inclusive` also fires at v = theta, and
    `floor` holds v at or above -theta. A `signed` neuron counts what it has sent, and sends -1 when v < 0
    while that count is positive.

    That is the `late` reset. The others subtract before the decay, with decayed(v - theta s):

        now:    nothing else changes
        wary:   where v - theta s is still above theta, the next spike takes twice theta, as in snnTorch
        burst:  s = v // theta when it fires, which is sent as one graded event
    """

    RANGES: ClassVar = _CurrentBased.RANGES | {"threshold": _POSITIVE, "initial": _SIGNED}
    family = "neuron that resets by subtraction"
    event_bits = 0  # a burst counts whole spikes

    threshold: Parameter
    current_decay: Parameter = FULL_DECAY
    voltage_decay: Parameter = 0
    bias: Parameter = 0
    initial: Parameter = 0
    inclusive: bool = False
    floor: bool = False
    signed: bool = False
    current_bias: Parameter = 0
    reset: Subtraction = "late"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.signed and self.reset != "late":
            raise InputError(f"a signed neuron's reset is 'late', not {self.reset!r}")

    @property
    def name(self) -> str:
        return f"{'LIF' if self.voltage_decay.any() else 'IF'}, subtracting"

    @property
    def sends(self) -> OutputKind:
        return "graded" if self.reset == "burst" else "signed" if self.signed else "binary"

    @property
    def states(self) -> dict[str, Parameter]:
        third = {"raised": True} if self.reset == "wary" else {"sent": self.signed}
        return {"voltage": True, "current": self.current_decay < FULL_DECAY, **third}

    @property
    def compares(self) -> int:
        return 1 + self.floor + self.signed


@dataclass(frozen=True, eq=False, repr=False)
class Adaptive(Neuron):
    """SLAYER's ALIF. Its voltage is never reset: each spike makes the next one harder to reach.

        u = wrap(decayed(u) + 64 (x + bias) / 2**norm_exp)
        v = clip(decayed(v) + u)
        theta = 64 threshold + decayed(a)                   fires if v >= theta + decayed(r)

    When it fires it sends 1, or v if it is `graded`. Then a grows by 64 threshold_step and r by 2 theta, and
    both are clipped as v is.
    """

    RANGES: ClassVar = {
        "threshold": _POSITIVE,
        "bias": (-_POSITIVE[1], _POSITIVE[1]),
        "voltage_decay": _DECAY,
        "current_decay": _DECAY,
        "threshold_step": (0, _POSITIVE[1]),
        "threshold_decay": _DECAY,
        "refractory_decay": _DECAY,
    }
    family = "adaptive neuron"
    input_shift = 2 * STATE_SHIFT  # graded input keeps its fractions until the bias has joined it

    threshold: Parameter
    threshold_step: Parameter = 0
    current_decay: Parameter = FULL_DECAY
    voltage_decay: Parameter = 0
    threshold_decay: Parameter = 0
    refractory_decay: Parameter = 0
    bias: Parameter = 0
    graded: bool = False
    norm_exp: int = 0  # SLAYER's WgtScaleBatchNorm

    def __post_init__(self) -> None:
        super().__post_init__()
        self._whole("norm_exp", "norm exponent", -3, 3)

    @property
    def name(self) -> str:
        return "ALIF, graded" if self.graded else "ALIF"

    @property
    def sends(self) -> OutputKind:
        return "graded" if self.graded else "binary"

    @property
    def states(self) -> dict[str, Parameter]:
        names = "voltage", "current", "threshold", "refractory"
        return {name: self.parameters[f"{name}_decay"] < FULL_DECAY for name in names}


@dataclass(frozen=True, eq=False, repr=False)
class Resonator(Neuron):
    """SLAYER's resonate-and-fire neurons. Their state re + i im turns and shrinks at every step.

    With x and y the input at the two ports, and each product / 4096 rounded toward zero:

        re = clip(cosine re - sine im + 64 (x + bias) / 2**norm_exp)
        im = clip(sine re + cosine im + 64 (y + imag_bias) / 2**imag_norm_exp)      both from the last step's

        phase:       fires if re >= theta = 64 threshold, when im has just turned from below 0 to 0 or more
        izhikevich:  fires if im >= theta, and then re = 0 and im = theta - 1

    It sends 1, or the part that it tested if it is `graded`. One that `adapts` is never reset: its spikes
    raise theta as they do in an `Adaptive` neuron.
    """

    ADAPTATION: ClassVar = {name: Adaptive.RANGES[name] for name in [*Adaptive.RANGES][-3:]}
    RANGES: ClassVar = {
        "threshold": (0, _POSITIVE[1]),
        **dict.fromkeys(("bias", "imag_bias"), Adaptive.RANGES["bias"]),
        **dict.fromkeys(("sine", "cosine"), _DECAY),
        **ADAPTATION,
    }
    FACTORS = "sine", "cosine"
    family = "resonate-and-fire neuron"
    ports = "real", "imag"
    is_stock = True
    input_shift = Adaptive.input_shift

    threshold: Parameter
    sine: Parameter
    cosine: Parameter
    form: Form = "phase"
    graded: bool = False
    bias: Parameter = 0
    imag_bias: Parameter = 0
    norm_exp: int = 0  # these two are of SLAYER's WgtScaleBatchNorm
    imag_norm_exp: int = 0
    adapts: bool = False
    threshold_step: Parameter = 0
    threshold_decay: Parameter = FULL_DECAY
    refractory_decay: Parameter = FULL_DECAY

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in "norm_exp", "imag_norm_exp":
            self._whole(name, "norm exponent", -3, 3)
        if not self.adapts and any(np.any(self.states[name]) for name in ("threshold", "refractory")):
            raise InputError("a resonator's threshold and refractory decays need adapts=True")

    @property
    def name(self) -> str:
        return "adaptive " * self.adapts + f"RF, {self.form}" + ", graded" * self.graded

    @property
    def sends(self) -> OutputKind:
        return "graded" if self.graded else "binary"

    @property
    def states(self) -> dict[str, Parameter]:
        lasting = {
            name: self.parameters[f"{name}_decay"] < FULL_DECAY for name in ("threshold", "refractory")
        }
        return {"real": True, "imag": True, **lasting}

    @property
    def tests(self) -> str:
        return "real part" if self.form == "phase" else "imaginary part"

    @property
    def used_parameters(self) -> dict[str, np.ndarray]:
        return {name: v for name, v in self.parameters.items() if self.adapts or name not in self.ADAPTATION}

    @property
    def additions(self) -> tuple[str, ...]:
        has = {
            "an adaptive threshold": self.adapts,
            "graded events": self.graded,
            "a bias": self.bias.any() or self.imag_bias.any(),
            "a batch norm's scale": self.norm_exp or self.imag_norm_exp,
        }
        return tuple(words for words, is_there in has.items() if is_there)

    @property
    def leaks(self) -> float:
        return 4 + super().leaks

    @property
    def compares(self) -> int:
        return 3 if self.form == "phase" else 1


@dataclass(frozen=True, eq=False, repr=False)
class SigmaDelta(Neuron):
    """Lava's sigma-delta neuron, which sends the change in its activation. With k = 2**(spike_exp + 6):

        relu:    sigma += x;  activation = max(sigma + k bias, 0)
        input:   activation = k x
        output:  sigma += x, which is its output; it sends nothing

    When the activation has moved by k threshold or more since the last event, it sends the change >> 6.
    """

    RANGES: ClassVar = {"threshold": _THRESHOLD, "bias": _SIGNED}
    family = "sigma-delta neuron"
    is_stock = codes_changes = True
    is_resettable = has_fixed_formats = False

    threshold: Parameter = 0
    bias: Parameter = 0
    role: Role = "relu"
    spike_exp: int = 6

    def __post_init__(self) -> None:
        super().__post_init__()
        self._whole("spike_exp", "spike exponent", 0, 7)
        most = _MANTISSA >> self.spike_exp
        for name, values in self.parameters.items():
            integers(name, values, -most, most)
        if self.role != "relu" and self.bias.any():
            raise InputError(f"a sigma-delta {self.role} neuron has no bias")

    @property
    def name(self) -> str:
        return {"relu": "sigma-delta", "input": "delta", "output": "sigma readout"}[self.role]

    @property
    def sends(self) -> OutputKind:
        return "readout" if self.role == "output" else "graded"

    @property
    def states(self) -> dict[str, Parameter]:
        return {"activation": self.is_graded, "sigma": self.role != "input", "residue": self.is_graded}

    @property
    def tests(self) -> str:
        return "sigma" if self.is_readout else "change of activation"

    @property
    def ports(self) -> tuple[str, ...]:
        return () if self.role == "input" else ("sigma",)

    @property
    def input_shift(self) -> int:
        return self.parameter_shift if self.role == "input" else 0

    @property
    def parameter_shift(self) -> int:
        return STATE_SHIFT + self.spike_exp

    drive_bits = event_bits = parameter_shift

    @property
    def compares(self) -> int:
        return {"relu": 2, "input": 1, "output": 0}[self.role]


@dataclass(frozen=True, eq=False, repr=False)
class Graded(Neuron):
    """Lava's GradedReluVec (`relu`) and GradedVec (`signed`, `readout`), which keep nothing between steps.

        v = bias + the sum over its projections of floor(weight * event * 2**exponent)

        relu:     sends v if v > threshold
        signed:   sends v if |v| > threshold
        readout:  v is its output

    A v beyond 24 bits or an event beyond 16 counts as an overflow. Lava's neuron has no bias, so there it
    comes through synapses, from neurons that fire at every step.
    """

    RANGES: ClassVar = {"threshold": (0, 2 ** (MESSAGE_BITS - 1) - 1), "bias": (-(2**22), 2**22)}
    family = "stateless graded neuron"
    ports = ("sum",)
    rounds_each_projection = True
    has_fixed_formats = False
    input_shift = parameter_shift = event_bits = 0

    threshold: Parameter = 0
    bias: Parameter = 0
    output: GradedOutput = "relu"

    @property
    def name(self) -> str:
        return {"relu": "graded ReLU", "signed": "graded", "readout": "graded readout"}[self.output]

    @property
    def sends(self) -> OutputKind:
        return "readout" if self.output == "readout" else "graded"

    @property
    def states(self) -> dict[str, Parameter]:
        return {"sum": False}

    @property
    def tests(self) -> str:
        return "absolute sum" if self.output == "signed" else "sum"
