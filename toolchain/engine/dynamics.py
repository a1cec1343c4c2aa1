"""Each neuron's integer dynamics, a vector at a time. `toolchain.network.neurons` gives the equations.

A model takes the neurons, and their input in the state's units. It updates the state, and returns the output.
"""

from collections.abc import Callable
from types import SimpleNamespace

from toolchain.engine import machine
from toolchain.network import (
    MESSAGE_BITS,
    STATE_BITS,
    STATE_SHIFT,
    Adaptive,
    Cuba,
    Graded,
    Neuron,
    Resonator,
    SigmaDelta,
    Subtractive,
)
from toolchain.support.lanes import (
    Number,
    Value,
    Variable,
    bits_of,
    count_ones,
    folded,
    larger,
    smaller,
    when,
    where,
)

LIMIT, MESSAGE_LIMIT = 2 ** (STATE_BITS - 1), 2 ** (MESSAGE_BITS - 1)


class Neurons:
    """A vector of neurons as a model sees it. Indexing reads a parameter."""

    def __init__(
        self, kind: SimpleNamespace, parameters: dict[str, Value], states: dict[str, Variable], lost: Variable
    ) -> None:
        self.kind = kind  # the options of the layer's neuron, and what `parameters.Form` adds to them
        self.parameters, self.states, self._lost = parameters, states, lost
        self.shown: dict[str, Value] = {}  # what a watched layer reports of this step

    def __getitem__(self, name: str) -> Value:
        return self.parameters[name]

    def state(self, name: str) -> Value:
        """As the last step left it. One that does not outlast a step is 0."""
        return Value(self.states[name].llvm) if name in self.states else self["threshold"] & 0

    def decayed(self, name: str) -> Value:
        return times(self.state(name), self[f"{name}_keep"]) if name in self.states else self.state(name)

    def keep(self, name: str, value: Value) -> None:
        self.shown.setdefault(name, value)
        if name in self.states:
            self.states[name].set(value)

    def show(self, **signals: Value) -> None:
        self.shown |= signals

    def checked(self, value: Value, low: Number, high: Number, mend: Callable | None = None) -> Value:
        """Count the lanes outside a range as overflows. They are rare, so mending them stays off the path."""
        result, above_low = Variable(value), value - low
        farthest = folded(
            above_low, machine.VECTOR_BYTES // 4, lambda a, b: where(a.exceeds_unsigned(b), a, b)
        )
        with when(bits_of(farthest.exceeds_unsigned(high - low)) != 0, rarely=True):
            self._lost += count_ones(bits_of(above_low.exceeds_unsigned(high - low)))
            if mend:
                result.set(mend(value))
        return Value(result.llvm)

    def clipped(self, value: Value) -> Value:
        return self.checked(value, 1 - LIMIT, LIMIT - 1, lambda v: smaller(larger(v, 1 - LIMIT), LIMIT - 1))


def divided(value: Value, bits: Number) -> Value:
    """value / 2**bits, rounded toward zero."""
    return value + (value >> 31 & (1 << bits) - 1) >> bits


def size_of(value: Value) -> Value:
    return where(value < 0, 0 - value, value)


def times(state: Value, share: Value) -> Value:
    """state * share / 4096, rounded toward zero. In two halves, since the product needs 44 bits."""
    return (state >> 12) * share + ((state & 4095) * share + (state >> 31 & 4095) >> 12)


def leaked(neurons: Neurons, voltage: Value) -> Value:
    return times(voltage, neurons["voltage_keep"]) if neurons.kind.leaks else voltage


def charged(neurons: Neurons, added: Value, is_small: bool = False) -> Value:
    """The synaptic current after this input. As in Lava, it wraps once, into (-2**23, 2**23]."""

    def wrapped(current: Value) -> Value:
        return current + where(current > LIMIT, -2 * LIMIT, where(current <= -LIMIT, 2 * LIMIT, 0))

    current = added + neurons.decayed("current")
    if "current" in neurons.states or not is_small:
        current = neurons.checked(current, 1 - LIMIT, LIMIT, wrapped)
    neurons.keep("current", current)
    return current


def biased_current(neurons: Neurons, drive: Value) -> Value:
    if "current_bias" in neurons.parameters:
        return charged(neurons, drive + neurons["current_bias"]) + neurons["bias"]
    return charged(neurons, drive, neurons.kind.has_small_drive) + neurons["bias"]


def spike_or(neurons: Neurons, fired: Value, graded: Value) -> Value:
    return where(fired, 1 if neurons.kind.sends == "binary" else graded, 0)


def cuba(neurons: Neurons, drive: Value) -> Value:
    kind, threshold = neurons.kind, neurons["threshold"]
    added = biased_current(neurons, drive)
    if kind.normalises:
        added = divided(added << larger(0 - kind.norm_exp, 0), larger(kind.norm_exp, 0))
    voltage = neurons.clipped(leaked(neurons, neurons.state("voltage")) + added)
    if kind.pauses:
        voltage = where(neurons.state("paused") != 0, 0, voltage)
    fired = voltage > threshold
    neurons.show(voltage=voltage, input=added, tested=voltage, needed=threshold)
    neurons.keep("paused", where(fired, int(kind.has_threshold), 0))
    neurons.keep("voltage", where(fired, 0, voltage) if kind.has_threshold else voltage)
    return spike_or(neurons, fired, voltage) if kind.has_threshold else voltage


def subtractive(neurons: Neurons, drive: Value) -> Value:
    kind, threshold = neurons.kind, neurons["threshold"]
    added = biased_current(neurons, drive)
    voltage = neurons.clipped(neurons.state("voltage") + added)
    if kind.floor:
        voltage = larger(voltage, 0 - threshold)
    raised = neurons.state("raised")
    neurons.show(voltage=voltage, input=added, tested=voltage, needed=threshold + raised)
    fired = voltage - raised > threshold - kind.inclusive
    if kind.reset != "late":
        return subtracted_now(neurons, voltage, fired)
    # The leak of the next step is taken now, so that the subtraction escapes it.
    spike, kept = where(fired, 1, 0), leaked(neurons, voltage) - where(fired, threshold, 0)
    if kind.signed:
        sent = neurons.state("sent")
        taken_back = (voltage & 0 - sent) >> 31  # -1 if the voltage is below 0 and the count above
        spike, kept = spike + taken_back, kept + (threshold & taken_back)
        neurons.keep("sent", sent + spike)
    neurons.keep("voltage", kept)
    return spike


def subtracted_now(neurons: Neurons, voltage: Value, fired: Value) -> Value:
    threshold = neurons["threshold"]
    spikes, left = Variable(where(fired, 1, 0)), Variable(voltage - where(fired, threshold, 0))
    if neurons.kind.reset == "burst":
        with when(bits_of(voltage >> 1 >= threshold) != 0):  # a division is slow, and seldom needed
            left.set(voltage - spikes.set(where(fired, voltage // threshold, 0)) * threshold)
    neurons.keep("raised", where(left > threshold, threshold, 0))
    neurons.keep("voltage", leaked(neurons, left))
    return spikes


def normalised(drive: Value, bias: Value, norm_exp: Value) -> Value:
    """A batch norm on a drive that has kept 6 more fractional bits than the state."""
    return divided(drive + (bias << STATE_SHIFT), STATE_SHIFT + norm_exp)


def fires_and_adapts(neurons: Neurons, tested: Value) -> Value:
    """Where the value reaches a threshold that earlier spikes have raised."""
    raised, refractory = neurons.decayed("threshold"), neurons.decayed("refractory")
    threshold = neurons["threshold"] + raised
    neurons.show(needed=threshold + refractory)
    fired = tested >= threshold + refractory
    if "threshold" in neurons.states:
        neurons.keep("threshold", neurons.clipped(raised + where(fired, neurons["threshold_step"], 0)))
    if "refractory" in neurons.states:
        neurons.keep("refractory", neurons.clipped(refractory + where(fired, threshold << 1, 0)))
    return fired


def adaptive(neurons: Neurons, drive: Value) -> Value:
    current = charged(neurons, normalised(drive, neurons["bias"], neurons.kind.norm_exp))
    voltage = neurons.clipped(leaked(neurons, neurons.state("voltage")) + current)
    neurons.keep("voltage", voltage)
    neurons.show(input=current, tested=voltage)
    return spike_or(neurons, fires_and_adapts(neurons, voltage), voltage)


def resonator(neurons: Neurons, real_drive: Value, imag_drive: Number = 0) -> Value:
    kind, sine, cosine = neurons.kind, neurons["sine"], neurons["cosine"]
    x = normalised(real_drive, neurons["bias"], kind.norm_exp)
    y = normalised(imag_drive, neurons["imag_bias"], kind.imag_norm_exp)
    last_real, last_imag = neurons.state("real"), neurons.state("imag")
    real = neurons.clipped(times(last_real, cosine) - times(last_imag, sine) + x)
    imag = neurons.clipped(times(last_real, sine) + times(last_imag, cosine) + y)
    by_phase, stronger = kind.form == "phase", where(size_of(x) >= size_of(y), x, y)
    neurons.show(real=real, imag=imag, input=stronger, tested=real if by_phase else imag)
    tested = where((last_imag < 0) & (imag >= 0), real, -1) if by_phase else imag
    fired = fires_and_adapts(neurons, tested)
    if not (by_phase or kind.adapts):
        real, imag = where(fired, 0, real), where(fired, neurons["threshold"] - 1, imag)
    neurons.keep("real", real)
    neurons.keep("imag", imag)
    return spike_or(neurons, fired, tested)


def sigma_delta(neurons: Neurons, drive: Value) -> Value:
    # Lava's CPU model carries on in 32 bits, where a chip would not.
    sigma = neurons.checked(neurons.state("sigma") + drive, -LIMIT, LIMIT - 1)
    neurons.keep("sigma", sigma)
    if neurons.kind.role == "output":
        neurons.show(input=drive, tested=sigma)
        return sigma
    biased = sigma + neurons["bias"]
    activation = biased if neurons.kind.role == "input" else larger(biased, 0)
    level = neurons.state("activation")  # at the last event, which is Lava's activation less its residue
    change = activation - level
    fired = size_of(change) >= neurons["threshold"]
    neurons.show(activation=activation, residue=where(fired, 0, change))
    neurons.show(input=biased, tested=size_of(change), needed=neurons["threshold"])
    neurons.keep("activation", where(fired, activation, level))
    return where(fired, change >> STATE_SHIFT, 0)


def graded(neurons: Neurons, drive: Value) -> Value:
    kind = neurons.kind
    # The sum had 32 bits before its exponent. One that comes close to them is counted, as the next may wrap.
    most = smaller(LIMIT, 2**30 >> kind.dropped_bits)
    value = neurons.checked(drive + neurons["bias"], 0 - most, most - 1)
    size = size_of(value) if kind.output == "signed" else value
    neurons.show(sum=value, input=value, tested=size, needed=neurons["threshold"])
    if kind.output == "readout":
        return value
    return neurons.checked(where(size > neurons["threshold"], value, 0), -MESSAGE_LIMIT, MESSAGE_LIMIT - 1)


MODELS: dict[type[Neuron], Callable] = {
    Cuba: cuba,
    Subtractive: subtractive,
    SigmaDelta: sigma_delta,
    Adaptive: adaptive,
    Graded: graded,
    Resonator: resonator,
}
