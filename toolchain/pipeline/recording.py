"""Running chosen samples again, to see what chosen layers do in each step."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from toolchain.activity import Inputs
from toolchain.network import INPUT, Network
from toolchain.support.choosing import chosen
from toolchain.support.errors import InputError

MOST_VALUES = 250_000_000  # that one call may return: a gigabyte

Neurons = dict[int, np.ndarray | None]
"""For each chosen source, the flat indices of its chosen neurons, or None for all."""


class Trace(dict[str, np.ndarray]):
    """A layer's `output`, and any of its `engine.signals.Signals`."""

    def __repr__(self) -> str:
        return f"<Trace of {', '.join(self)}, each of shape {self['output'].shape}>"


@dataclass(frozen=True, eq=False)
class Recorder:
    network: Network
    inputs: Inputs
    stream: bool
    synops: np.ndarray | None = None  # that each sample must cause, to show that it is the run's own

    def a_few(self, most: int) -> list[int]:
        """Samples from all over the run. Those of a stream come from its start, which is quick to reach."""
        count = min(most, self.inputs.samples)
        return [number if self.stream else number * self.inputs.samples // count for number in range(count)]

    def pieces(
        self, samples: Collection[int], sources: Collection[int], watched: Collection[int]
    ) -> Iterator[tuple[int, slice, dict[int, Trace]]]:
        """A sample, some of its steps, and each source's trace in them, as (*shape, steps)."""
        from toolchain.engine import Stepper

        stepper, steps, wanted = Stepper(self.network), self.inputs.steps, set(samples)
        layers = [source for source in sources if source != INPUT]
        for sample in range(max(wanted) + 1) if self.stream else sorted(wanted):
            given, synops = self.inputs.read(sample, sample + 1), 0
            traced, shown = (layers, watched) if sample in wanted else ((), ())
            for piece in stepper.pieces(given, steps, self.stream, traced, watched=shown):
                synops += piece.synops[0]
                if sample in wanted:
                    held = np.broadcast_to(given, (*given.shape[:-1], steps))
                    sent = piece.traces | {INPUT: held[..., piece.steps]}
                    traces = {i: {"output": sent[i]} | piece.signals.get(i, {}) for i in sources}
                    yield sample, piece.steps, {i: _only_sample(trace) for i, trace in traces.items()}
            if self.synops is not None and synops != self.synops[sample]:
                raise InputError(
                    f"sample {sample} caused {self.synops[sample]:,} synaptic ops in the run, and now "
                    f"causes {synops:,}: its data has changed, or is read with other options"
                )
        stepper.close()

    def traces(self, layers: Any, samples: Any, states: bool | str | Iterable[str]) -> dict[str, Trace]:
        """See `Run.traces`."""
        network, steps = self.network, self.inputs.steps
        neurons, numbers = chosen_neurons(network, layers), chosen(samples, self.inputs.samples, "sample")
        names = _chosen_signals(network, neurons, states)
        shapes = {i: network.shape_of(i) if some is None else some.shape for i, some in neurons.items()}
        values = len(numbers) * steps * sum(math.prod(shapes[i]) * len(names[i]) for i in neurons)
        if values > MOST_VALUES:
            raise InputError(
                f"these traces hold {values:,} values; the limit is {MOST_VALUES:,}: choose fewer layers, "
                "neurons, samples or states"
            )
        traces = {
            i: {name: np.empty((len(numbers), *shapes[i], steps), np.int32) for name in names[i]}
            for i in neurons
        }
        watched = [source for source in neurons if names[source] != ["output"]]
        for sample, part, pieces in self.pieces(numbers.tolist(), neurons, watched):
            for source, some in neurons.items():
                where = ... if some is None else np.unravel_index(some, network.shape_of(source))
                for name, trace in traces[source].items():
                    trace[numbers == sample, ..., part] = pieces[source][name][where]
        return {network.name_of(source): Trace(trace) for source, trace in traces.items()}


def _only_sample(arrays: dict[str, np.ndarray]) -> Trace:
    return Trace({name: values[0] for name, values in arrays.items()})


def chosen_neurons(network: Network, layers: Any) -> Neurons:
    if not isinstance(layers, Mapping):
        layers = network.names if layers is None else layers
        layers = dict.fromkeys([layers] if np.isscalar(layers) else layers)
    sources = {network.source_named(layer): some for layer, some in layers.items()}
    return {
        source: None if some is None else chosen(some, math.prod(network.shape_of(source)), "neuron")
        for source, some in sources.items()
    }


def _chosen_signals(
    network: Network, sources: Collection[int], states: bool | str | Iterable[str]
) -> dict[int, list[str]]:
    from toolchain.engine.signals import signal_names

    offered = {
        source: [] if source == INPUT else [*signal_names(network.layers[source])] for source in sources
    }
    known = dict.fromkeys(name for names in offered.values() for name in names)
    if isinstance(states, bool):
        states = known if states else ()
    wanted = [states] if isinstance(states, str) else [*states]
    if unknown := [name for name in wanted if name not in known]:
        raise InputError(f"these layers have no state {unknown[0]!r}: they have {', '.join(known) or 'none'}")
    return {source: ["output", *(n for n in names if n in wanted)] for source, names in offered.items()}
