"""The engine on Lava's clock, where each layer runs from the start, a step late, and is reset in turn."""

import mmap
from dataclasses import replace

import numpy as np

from toolchain.activity import Activity, are_graded
from toolchain.engine import Stepper
from toolchain.network import INPUT, Network, Projection, Shape
from toolchain.support.errors import InputError


class ClockedLayer:
    """One layer of a chain. `output` is what it sends in the coming step."""

    def __init__(self, network: Network, index: int, reset_interval: int | None, reset_offset: int) -> None:
        layer, loops = network.layers[index], network.feedback(index)
        self.interval = reset_interval if layer.neuron.is_resettable else None
        self.offset, self.step = reset_offset, 0
        if any(projection.source not in (index - 1, index) for projection in layer.projections):
            raise InputError(
                f"layer {index} has a skip connection or a loop through other layers, "
                "and netx.hdf5.Network is a plain chain"
            )
        if self.interval and layer.delay.any():
            raise InputError(f"layer {index} has delays, which this Process cannot run with a reset_interval")
        projections = [replace(p, source=0 if p in loops else INPUT) for p in layer.projections]
        # A loop's last spikes outlive Lava's reset, so they go round outside the engine, as further input.
        self.loops_outside = bool(self.interval and loops)
        if self.loops_outside:
            projections = [_side_by_side(projections, index)]
        shape = next(p.source_shape for p in projections if p.source == INPUT)
        alone = replace(layer, projections=tuple(projections))
        self.stepper, self.input_shape = Stepper(Network(shape, (alone,))), (*shape, 1)
        # In Lava's first step the synapses send nothing. The engine takes that step by itself for a
        # sigma-delta layer, and a delay shows what was sent in it.
        first = self.stepper
        if not layer.neuron.is_resettable:
            first = Stepper(Network(shape, (replace(alone, delay=layer.delay + 1),)))
        self.output = first.advance(np.zeros(self.input_shape, np.int32))

    def receive(self, events: np.ndarray) -> None:
        self.step += 1
        if self.interval and (self.step - self.offset) % self.interval == 0:
            self.stepper.reset()
        if self.loops_outside:
            events = np.concatenate([events, self.output], axis=None)
        self.output = self.stepper.advance(events.reshape(self.input_shape))


def _side_by_side(projections: list[Projection], index: int) -> Projection:
    """The input's synapses and the loop's, as one matrix."""
    first, *loops = sorted(projections, key=lambda projection: projection.source)
    if len(loops) > 1 or any(
        (p.is_dense, p.is_plain, p.pool, p.port, p.exponent) != (True, True, (1, 1), 0, first.exponent)
        for p in projections
    ):
        raise InputError(f"layer {index} has a loop that this Process cannot run with a reset_interval")
    weight = np.hstack([first.weight, loops[0].weight])
    return Projection(INPUT, weight.shape[1:], weight, exponent=first.exponent)


class ClockedChain:
    """The layers that have synapses. Its counts lie in memory that stays shared when Lava forks."""

    def __init__(self, network: Network, reset_interval: int | None, reset_offset: int) -> None:
        self.network = network
        self.layers = [
            ClockedLayer(network, index, reset_interval, reset_offset + index)
            for index, layer in enumerate(network.layers)
            if layer.projections
        ]
        shapes = network.input_shape, *(layer.shape for layer in network.layers if layer.projections)
        self._events = [_shared_zeros(shape) for shape in shapes]
        self._steps, self._graded = _shared_zeros(()), _shared_zeros(())

    @property
    def output(self) -> np.ndarray:
        return self.layers[-1].output[..., 0]

    def receive(self, events: np.ndarray) -> None:
        """Finish a step, in which `events` came from the host or the input layer."""
        sent = [events.reshape(self.network.input_shape), *(layer.output[..., 0] for layer in self.layers)]
        for total, output in zip(self._events, sent, strict=True):
            total += output != 0
        self._steps += 1
        self._graded |= are_graded(events.min(), events.max())
        for layer, output in zip(self.layers, sent, strict=False):
            layer.receive(output)

    @property
    def activity(self) -> Activity:
        """All the steps so far, as one sample."""
        layers, events = self.network.layers, [total.copy() for total in self._events]
        takes_events = bool(layers[0].projections)
        from_host = events.pop(0) if takes_events else np.zeros_like(events[0])
        spikes = tuple(
            sent * (not layer.neuron.is_readout) for sent, layer in zip(events, layers, strict=True)
        )
        return Activity(
            1, int(self._steps), from_host, spikes, takes_events and bool(self._graded), False, None
        )


def _shared_zeros(shape: Shape) -> np.ndarray:
    return np.ndarray(shape, np.int64, buffer=mmap.mmap(-1, 8 * int(np.prod(shape))))
