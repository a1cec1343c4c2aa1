"""What each layer does in a mean sample, in the terms of the equations. It needs no mapping.

In a step, a neuron does an add for each persistent state, and at least one. It does a multiply for each state
that decays in part, and a compare for its threshold. A floor, a negative spike and a sigma-delta ReLU each
add a compare, and a readout has none. A resonator does four multiplies to turn its state, and three compares
if it fires by phase.
"""

import math
from dataclasses import dataclass

import numpy as np

from toolchain.activity import Activity
from toolchain.energy.equations import Update
from toolchain.network import INPUT, Layer, Network, Projection, as_grid


@dataclass(frozen=True)
class ProjectionWork:
    """One projection's work."""

    source: int
    graded: bool
    rate: float  # events per source neuron and step
    weights: int
    fan_in: float  # of a neuron far from any border, with a synapse from every source that a pool sums
    cnn_fan_in: float  # a CNN pools first, and has no recurrence
    synapses: int  # within the borders, zero weights included
    live_synapses: int  # those that are not zero
    deliveries: float  # events times `synapses`
    synops: float  # events times `live_synapses`


@dataclass(frozen=True)
class LayerWork:
    name: str
    neurons: int
    steps: int
    cnn_passes: int
    rate_out: float
    update: Update  # the mean over its neurons
    projections: tuple[ProjectionWork, ...]
    cnn_share: float = 1  # these two are `cnn_shares`
    cnn_share_of_inputs: float = 1

    @property
    def updates(self) -> int:
        return self.neurons * self.steps

    @property
    def spikes(self) -> float:
        return self.updates * self.rate_out

    @property
    def fan_in(self) -> int:
        return _rounded_up(sum(p.fan_in for p in self.projections))

    @property
    def cnn_fan_in(self) -> int:
        return _rounded_up(sum(p.cnn_fan_in for p in self.projections))

    @property
    def cnn_macs(self) -> int:
        """In one pass."""
        return round(self.neurons * self.cnn_fan_in * self.cnn_share)

    @property
    def rate_in(self) -> float:
        return sum(p.fan_in * p.rate for p in self.projections) / max(self.fan_in, 1)

    @property
    def graded_rate_in(self) -> float:
        return sum(p.fan_in * p.rate for p in self.projections if p.graded) / max(self.fan_in, 1)


def workload(network: Network, activity: Activity) -> list[LayerWork]:
    shares = cnn_shares(network)
    return [
        LayerWork(
            name,
            layer.size,
            activity.steps,
            cnn_passes(network, activity.steps, activity.held_input),
            activity.rate_of(index),
            _update(layer),
            tuple(_work_of(network, activity, p, p in network.feedback(index)) for p in layer.projections),
            *shares[index],
        )
        for index, (name, layer) in enumerate(zip(network.names, network.layers, strict=True))
    ]


def workload_at_rest(network: Network) -> list[LayerWork]:
    """One step with no event, for what needs no data."""
    first, *rest = (np.zeros(network.shape_of(i), np.int64) for i in range(INPUT, len(network.layers)))
    return workload(network, Activity(1, 1, first, tuple(rest), False, False, None))


def cnn_shares(network: Network) -> list[tuple[float, float]]:
    """Of each layer's synapses and of its inputs, the share that the CNN has too.

    Conversion adds others, as for a ReLU6. Projections that read the same events have one set of inputs, as
    where a kernel is kept in two parts.
    """
    cnn, shares = network.interface.cnn, []
    if not (cnn and cnn.macs):
        return [(1, 1)] * len(network.layers)
    for macs, layer in zip(cnn.macs, network.layers, strict=True):
        distinct = {(p.source, p.unread, p.unfed, p.axes): p for p in layer.projections}
        synapses, inputs = (
            max(layer.size * _rounded_up(sum(p.fan_in for p in counted)), 1)
            for counted in (layer.projections, distinct.values())
        )
        shares.append((macs / synapses, macs / inputs))
    return shares


def cnn_passes(network: Network, steps: int, held_input: bool) -> int:
    """One for each sample, except that a sigma-delta input layer takes a whole new frame at every step."""
    first = network.layers[0]
    return steps if first.neuron.codes_changes and not (first.projections or held_input) else 1


def all_projections(work: list[LayerWork]) -> list[ProjectionWork]:
    return [projection for layer in work for projection in layer.projections]


def synaptic_sparsity(work: list[LayerWork]) -> float:
    """The share of non-zero synapses that carry no event in a step."""
    projections = all_projections(work)
    possible = work[0].steps * sum(p.live_synapses for p in projections)
    return 1 - sum(p.synops for p in projections) / possible if possible else 1.0


def repeated_input_synops(work: list[LayerWork]) -> float:
    """The synops that a held input causes after its first step."""
    return sum(p.synops for p in all_projections(work) if p.source == INPUT) * (1 - 1 / work[0].steps)


def _work_of(network: Network, activity: Activity, projection: Projection, is_loop: bool) -> ProjectionWork:
    events, reach = activity.events_of(projection.source), projection.fan_out_with_zeros()
    read = events.reshape(as_grid(events.shape))[projection.read_channels]
    taps = projection.fan_in
    return ProjectionWork(
        source=projection.source,
        graded=activity.is_graded(network, projection.source),
        rate=activity.rate_of(projection.source),
        weights=projection.weight.size,
        fan_in=taps * math.prod(projection.pool),
        cnn_fan_in=0 if is_loop else taps,
        synapses=len(read) * int(reach.sum()),
        live_synapses=int(projection.fan_out.sum()),
        deliveries=int(np.einsum("cyx,yx->", read, reach)) / activity.samples,
        synops=projection.synops(events) / activity.samples,
    )


def _rounded_up(fan_in: float) -> int:
    """Upsampling and concatenation leave fractions in a mean fan-in."""
    return math.ceil(round(fan_in, 6))


def _update(layer: Layer) -> Update:
    """Each state takes an add, and a neuron with no state still adds its bias."""
    adds = float(np.maximum(layer.states, 1).mean())
    return Update(float(layer.states.mean()), layer.neuron.leaks, adds, layer.neuron.compares)
