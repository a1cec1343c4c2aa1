"""The kernel that steps a tile's neurons through a span, with their state in registers, and counts events."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import NamedTuple

from toolchain.engine import machine
from toolchain.engine.dynamics import MODELS, Neurons, divided
from toolchain.engine.operation import Buffer, Turn
from toolchain.engine.parameters import Form, Scales, Table
from toolchain.engine.tiles import Sent, Tiling
from toolchain.support.lanes import (
    LANE_BITS,
    LANES,
    Array,
    Number,
    Value,
    Variable,
    folded,
    larger,
    loop,
    reduced,
    smaller,
    spread,
    when,
    where,
)

OVERFLOWS, LEAST, MOST = range(3)


@dataclass(frozen=True)
class Setting:
    """What is fixed in the kernel beyond the neurons' form."""

    drive_bits: int = 32
    has_small_drive: bool = False  # so small that it cannot overflow
    synop_bits: int = 32  # that hold a lane's synaptic ops in a tile
    is_steady: bool = False  # every step sends the same, so only one is run
    steps_are_samples: bool = False
    is_graded: bool = False  # the range of its events is wanted
    signals: tuple[str, ...] = ()  # to be written out at each step


class Ledger(NamedTuple):
    """What a stage's events add up to."""

    counts: Buffer  # for each neuron, in 16 bits
    tally: Buffer  # its `OVERFLOWS`, and the `LEAST` and `MOST` of its graded events
    peak: Buffer  # the greatest size of an event since the network was at rest


class State(NamedTuple):
    """Each as (vectors, states, lanes)."""

    now: Buffer
    at_rest: Buffer


def fire(
    turn: Turn,
    form: Form,
    setting: Setting,
    tiling: Tiling,
    scales: Scales,
    table: Table,
    state: State,
    sent: Sent,
    ledger: Ledger,
    synops: Buffer,
    signals: Sent | None,
) -> None:
    """`synops` are by sample of the call. `signals` are (steps of the call, vectors, signals, lanes)."""
    kind = SimpleNamespace(**dict(form.traits), **scales._asdict(), has_small_drive=setting.has_small_drive)
    (first, count), counter = tiling.own_neurons(turn), _Counter(turn, setting, ledger)
    start = Array.at(where(turn.at_rest != 0, state.at_rest.address, state.now.address), 32)
    for index in loop(0, count, LANES):
        neuron = first + index
        rows, own = table.rows + table.starts[neuron >> LANE_BITS], neuron * len(form.states)
        parameters = {name: rows.load(LANES * row) for row, name in enumerate(form.parameters, 1)}
        states = {name: Variable(start.load(own + LANES * row)) for row, name in enumerate(form.states)}
        events = Variable(spread(0, sent.events.bits, LANES))
        for step in loop(0, 1 if setting.is_steady else turn.steps):
            neurons = Neurons(kind, parameters, states, counter.overflows)
            drive = tiling.drive(turn, step, setting.drive_bits) + index
            output = _output(neurons, form, [drive.load(p * tiling.port_stride) for p in range(form.ports)])
            sent.at(turn, step)[neuron] = output = output.to(sent.events.bits)
            events += counter.count_step(output, rows, step)
            for row, name in enumerate(setting.signals):
                assert signals
                place = (turn.moment + step) * signals.stride + neuron * len(setting.signals) + row * LANES
                signals.events[place] = neurons.shown[name]
        for row, variable in enumerate(states.values()):
            state.now[own + LANES * row] = variable
        counter.count_span(events * turn.steps if setting.is_steady else events, rows, neuron)
    counter.settle(synops)


class _Counter:
    """What a tile's events add up to, kept in lanes until the tile is done."""

    def __init__(self, turn: Turn, setting: Setting, ledger: Ledger) -> None:
        self._turn, self._setting, self._ledger, self._lanes = (
            turn,
            setting,
            ledger,
            machine.VECTOR_BYTES // 4,
        )
        self.overflows = Variable(0)
        self._least, self._most = (Variable(spread(0, 32, self._lanes)) for _ in range(2))
        self._synops = Array.at(turn.cells, setting.synop_bits)  # a vector for each sample
        self._samples = turn.steps if setting.steps_are_samples else 1
        for sample in loop(0, self._samples):
            self._synops[sample * self._lanes] = spread(0, setting.synop_bits, self._lanes)

    def count_step(self, output: Value, fan_out: Array, step: Value) -> Value:
        """Gives 1 for each event."""
        if self._setting.is_graded:
            self._least.set(smaller(self._least, folded(output.to(32), self._lanes, smaller)))
            self._most.set(larger(self._most, folded(output.to(32), self._lanes, larger)))
        events = where(output != 0, spread(1, output.bits, LANES), 0)
        if self._setting.steps_are_samples:
            self._add_synops(events, fan_out, step)
        return events

    def count_span(self, events: Value, fan_out: Array, neuron: Value) -> None:
        self._ledger.counts[neuron] = self._ledger.counts.load(neuron) + events.to(16)
        if not self._setting.steps_are_samples:
            self._add_synops(events, fan_out, 0)

    def _add_synops(self, events: Value, fan_out: Array, sample: Number) -> None:
        bits, own = self._synops.bits, self._synops + sample * self._lanes
        own[0] = own.load(0, self._lanes) + folded(events.to(bits) * fan_out.load(0).to(bits), self._lanes)

    def settle(self, synops: Array) -> None:
        turn, (_, tally, peak) = self._turn, self._ledger
        first = turn.moment if self._setting.steps_are_samples else turn.sample
        for sample in loop(0, self._samples):
            total = reduced(self._synops.load(sample * self._lanes, self._lanes).to(64))
            synops.merge(first + sample, "add", total)
        with when(self.overflows != 0, rarely=True):
            tally.merge(OVERFLOWS, "add", self.overflows)
        if self._setting.is_graded:
            least, most = reduced(self._least, smaller), reduced(self._most, larger)
            size = smaller(larger(most, 0 - least), 2**31 - 1)
            with when((least < tally[LEAST]) | (most > tally[MOST]) | (size > peak[0])):
                tally.merge(LEAST, "min", least)
                tally.merge(MOST, "max", most)
                peak.merge(0, "max", size)


def _output(neurons: Neurons, form: Form, sums: list[Value]) -> Value:
    if form.model is None:
        return sums[0]
    return MODELS[form.model](neurons, *(_in_state_units(neurons, form, total.to(32)) for total in sums))


def _in_state_units(neurons: Neurons, form: Form, total: Value) -> Value:
    kind = neurons.kind
    if not kind.has_small_drive:
        wrapped, most = kind.wrapped_bits, 2**31 - 1 >> larger(kind.wrapped_bits, kind.gained_bits)
        total = neurons.checked(total, -1 - most, most, lambda outside: outside << wrapped >> wrapped)
    if form.rounding == "toward zero":
        return divided(total, kind.dropped_bits)
    total = total << kind.gained_bits
    return total >> kind.dropped_bits if form.rounding == "down" else total
