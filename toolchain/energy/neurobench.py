"""NeuroBench's complexity metrics (Yik et al., arXiv 2304.04640), from a network and its activity.

A test compares them with the `neurobench` package's, which can differ in four ways. It weighs tensors at
whatever type the framework stores. It chooses between AC and MAC at each step, where we choose once for each
source. It sees a pool's output, where we count each spike that enters the pool. And it counts a recurrent
spike on arrival, so it leaves out those of the last step.
"""

from dataclasses import dataclass

import numpy as np

from toolchain.activity import Activity
from toolchain.energy.agnostic import operations
from toolchain.energy.workload import all_projections, workload
from toolchain.network import Layer, Network
from toolchain.network.shapes import signed_bits

WORD_BYTES = 4  # of a neuron's parameter or state, and of an event that waits out a delay


@dataclass(frozen=True)
class NeuroBench:
    """Operations are per sample, over all its steps."""

    effective_acs: float
    effective_macs: float
    dense_ops: int
    activation_sparsity: float
    connection_sparsity: float
    footprint_bytes: int


def metrics(network: Network, activity: Activity) -> NeuroBench:
    work = workload(network, activity)
    counted = operations(work)
    firing = [w for w, layer in zip(work, network.layers, strict=True) if not layer.neuron.is_readout]
    activations = sum(w.updates for w in firing)
    return NeuroBench(
        effective_acs=counted.accumulates,
        effective_macs=counted.macs,
        dense_ops=activity.steps * sum(p.synapses for p in all_projections(work)),
        activation_sparsity=1 - sum(w.spikes for w in firing) / activations if activations else 0.0,
        connection_sparsity=(network.weights - network.nonzero_weights) / max(network.weights, 1),
        footprint_bytes=sum(map(_footprint_bytes, network.layers)),
    )


def _footprint_bytes(layer: Layer) -> int:
    parameters = sum(values.size for values in layer.neuron.used_parameters.values())
    words = parameters + int(layer.states.sum()) + int(layer.spread(layer.delay).sum())
    return WORD_BYTES * words + sum(p.weight.size * _weight_bytes(p.weight) for p in layer.projections)


def _weight_bytes(weight: np.ndarray) -> int:
    """The narrowest signed integer that holds the weights, less the power of two that they share."""
    return np.min_scalar_type(-(2 ** (signed_bits(weight) - 1))).itemsize
