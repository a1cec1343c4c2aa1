"""Each neuron's integer dynamics, a vector at a time. `toolchain.network.neurons` gives the equations.

A model takes the input in its state's units, and pointers to the vector's parameters and state. It updates
the state, and returns its output and a mask of the neurons that left 24 bits.
"""

from collections.abc import Callable

from toolchain.engine.lanes import (
    LANES,
    Pointer,
    Record,
    Vector,
    bits_of,
    count_ones,
    inlined,
    int32s,
    kernel,
    load,
    store,
    where,
)
from toolchain.engine.records import BIAS, CURRENT_KEEP, THRESHOLD, VOLTAGE_KEEP
from toolchain.network import STATE_BITS, STATE_SHIFT

LIMIT = 2 ** (STATE_BITS - 1)

# A neuron's state lies vector by vector, in this order, as far as it is needed.
VOLTAGE, CURRENT, SENT = range(3)
LEVEL, SIGMA = range(2)


@inlined
def get(table: Pointer, row: int) -> Vector:
    return load(table, row * LANES, LANES)


@inlined
def put(table: Pointer, row: int, vector: Vector) -> None:
    store(table, row * LANES, vector)


@inlined
def scaled(value: Vector, exponent: int) -> Vector:
    """value * 2**exponent, rounded toward zero."""
    if exponent >= 0:
        return value << exponent
    return value + (value >> 31 & (1 << -exponent) - 1) >> -exponent


@inlined
def decayed(state: Vector, keep: Vector) -> Vector:
    """state * keep / 4096, rounded toward zero. In two halves, since the product needs 44 bits."""
    return (state >> 12) * keep + ((state & 4095) * keep + (state >> 31 & 4095) >> 12)


@inlined
def clipped(voltage: Vector) -> Vector:
    voltage = where(voltage > LIMIT - 1, LIMIT - 1, voltage)
    return where(voltage < 1 - LIMIT, 1 - LIMIT, voltage)


@inlined
def leaked(stage: Record, voltage: Vector, parameters: Pointer) -> Vector:
    return decayed(voltage, get(parameters, VOLTAGE_KEEP)) if stage.has_leak else voltage


@inlined
def current(stage: Record, drive: Vector, parameters: Pointer, state: Pointer) -> tuple[Vector, Vector]:
    """The synaptic current plus the bias. As in Lava, the current wraps once, into (-2**23, 2**23]."""
    if stage.has_current:
        drive = drive + decayed(get(state, CURRENT), get(parameters, CURRENT_KEEP))
    above, below = drive > LIMIT, drive <= -LIMIT
    wrapped = where(above, drive - 2 * LIMIT, where(below, drive + 2 * LIMIT, drive))
    if stage.has_current:
        put(state, CURRENT, wrapped)
    return wrapped + get(parameters, BIAS), above | below


@inlined
def cuba(stage: Record, drive: Vector, parameters: Pointer, state: Pointer) -> tuple[Vector, Vector]:
    charge, wrapped = current(stage, drive, parameters, state)
    if stage.norm_exp:
        charge = scaled(charge, -stage.norm_exp)
    unclipped = leaked(stage, get(state, VOLTAGE), parameters) + charge
    voltage = clipped(unclipped)
    fired = voltage > get(parameters, THRESHOLD)
    put(state, VOLTAGE, where(fired, 0, voltage))
    output = voltage if stage.readout else where(fired, voltage, 0) if stage.graded else where(fired, 1, 0)
    return output, wrapped | (voltage != unclipped)


@inlined
def subtractive(stage: Record, drive: Vector, parameters: Pointer, state: Pointer) -> tuple[Vector, Vector]:
    charge, wrapped = current(stage, drive, parameters, state)
    threshold = get(parameters, THRESHOLD)
    unclipped = get(state, VOLTAGE) + charge
    voltage = clipped(unclipped)
    overflowed = wrapped | (voltage != unclipped)
    if stage.floor:
        voltage = where(voltage < 0 - threshold, 0 - threshold, voltage)
    spike = where(voltage > threshold - stage.inclusive, 1, 0)
    if stage.signed:
        sent = get(state, SENT)
        spike = where((voltage < 0) & (sent > 0), -1, spike)
        put(state, SENT, sent + spike)
    # The leak of the next step is taken now, so that the subtraction escapes it.
    put(state, VOLTAGE, leaked(stage, voltage, parameters) - spike * threshold)
    return spike, overflowed


@inlined
def sigma_delta(stage: Record, drive: Vector, parameters: Pointer, state: Pointer) -> tuple[Vector, Vector]:
    sigma = drive
    if not stage.delta_only:
        sigma = get(state, SIGMA) + drive
        put(state, SIGMA, sigma)
    overflowed = (sigma >= LIMIT) | (sigma < -LIMIT)
    if stage.readout:
        return sigma, overflowed
    activation = sigma + get(parameters, BIAS)
    if not stage.delta_only:
        activation = where(activation < 0, 0, activation)
    # Lava's last activation less its residue is the level at the last event.
    level = get(state, LEVEL)
    change = activation - level
    fired = where(change < 0, 0 - change, change) >= get(parameters, THRESHOLD)
    put(state, LEVEL, where(fired, activation, level))
    return where(fired, change >> STATE_SHIFT, 0), overflowed


def _stepper(model: Callable) -> Callable:
    @kernel
    def step(stage: Record, drives: Pointer, outputs: Pointer, first: int, count: int) -> None:
        """One step of `count` neurons, from neuron `first` on."""
        wrap, shift, overflows = stage.wrap_shift, stage.drive_shift, 0
        lost_bits = max(wrap, shift)
        for index in range(0, count, LANES):
            total = load(drives, index, LANES)
            parameters = int32s(stage.parameters, (first + index) * stage.parameter_count)
            state = int32s(stage.state, (first + index) * stage.state_count)
            output, overflowed = model(stage, scaled(total << wrap >> wrap, shift), parameters, state)
            store(outputs, index, output)
            overflows += count_ones(bits_of(overflowed | (total << lost_bits >> lost_bits != total)))
        stage.overflows += overflows

    return step


step_cuba, step_subtractive, step_sigma_delta = map(_stepper, (cuba, subtractive, sigma_delta))
