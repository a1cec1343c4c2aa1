"""From a network to the stages that run it. Every thread shares a plan."""

import math
import threading
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from toolchain.engine.packing import pack_neurons, whole
from toolchain.engine.parameters import Form, Scales, Table, exponent_of, form_of, scales_of, table_of
from toolchain.engine.synapses.bundle import Bounds, Bundle, is_depthwise
from toolchain.network import INPUT, Layer, Network, Projection, Shape
from toolchain.raster import step_words, word_ranges
from toolchain.support.limits import check_limit

_BOUNDS = {"binary": Bounds(0, 1), "signed": Bounds(-1, 1)}
ANY_VALUE = Bounds(-(2**31), 2**31 - 1)
USUAL_RATES = {"binary": 0.1, "signed": 0.15, "graded": 0.4}  # until some events have been counted


@dataclass(eq=False)
class Link:
    """A projection, from the stage that sends its events."""

    projection: Projection
    source: "Stage"
    is_loop: bool
    bundles: list[Bundle]

    @cached_property
    def gain(self) -> int:
        """The largest sum that events of size 1 can give."""
        return int(self.projection.gain) << self.bundles[0].shift


@dataclass(eq=False)
class Stage:
    """A layer's neurons, or else a stage that passes on the host's input or a layer's delayed events."""

    shape: Shape
    layer: Layer | None = None
    bounds: Bounds | None = None  # of its events, unless they are the host's
    rate: float = USUAL_RATES["binary"]  # its events per neuron and step
    delayed: "Stage | None" = None
    links: list[Link] = field(default_factory=list)
    fan_out: np.ndarray | None = None  # if its events are the ones counted
    first_step: int = 0  # neurons that cannot be reset start before their window
    is_looped_back: bool = False
    first_word: int | None = None  # of its events in a raster's step

    def __post_init__(self) -> None:
        self.size = math.prod(self.shape)
        self.padded = whole(self.size)
        self.form, self.scales = (
            (form_of(self.layer), scales_of(self.layer)) if self.layer else (Form(), Scales())
        )

    @property
    def relays_host(self) -> bool:
        return self.bounds is None

    @property
    def depends_on_host_alone(self) -> bool:
        return not self.delayed and all(link.source.relays_host for link in self.links)

    @property
    def weights(self) -> int:
        return sum(link.projection.weight.size for link in self.links)

    @cached_property
    def table(self) -> Table:
        table, self.fan_out = table_of(self.shape, self.fan_out, self.layer), None
        return table

    @cached_property
    def most_fan_out(self) -> int:
        return int(self.table.rows[:, 0].max())

    @cached_property
    def order(self) -> np.ndarray:
        """Where each neuron's input lies in the host's."""
        return pack_neurons(np.arange(self.size, dtype=np.int32).reshape(self.shape))

    @cached_property
    def delays(self) -> np.ndarray:
        assert self.delayed and self.delayed.layer
        return pack_neurons(self.delayed.layer.spread(self.delayed.layer.delay))


class Plan:
    def __init__(self, network: Network) -> None:
        self.blocks: list[tuple[list[Stage], bool]] = []  # and whether they take each step together
        self.senders: dict[int, Stage] = {}  # of the input's events and each layer's
        self.neurons = [_neuron_stage(network, index) for index in range(len(network.layers))]
        self.rest: tuple[np.ndarray, np.ndarray] | None = None  # what the first worker's warm-up left
        self.lock = threading.RLock()  # for what is made when first needed
        if network.layers[0].projections:
            self.senders[INPUT] = Stage(network.input_shape)
            self.blocks.append(([self.senders[INPUT]], False))
        for block in network.blocks:
            stages = [stage for index in block for stage in self._stages_of(network, index)]
            self.blocks.append((stages, any(map(network.feedback, block))))
        self.stages = [stage for stages, _ in self.blocks for stage in stages]
        links = (link for stage in self.stages for link in stage.links if not is_depthwise(link.projection))
        staged = max((bundle.view.staged_size for link in links for bundle in link.bundles), default=0)
        check_limit("a conv's padded input", staged, "values")
        self.step_size = sum(stage.padded for stage in self.stages) + staged // 4  # about its values
        self.event_bytes = sum(s.size * np.dtype(s.bounds.dtype).itemsize for s in self.stages if s.bounds)
        self.weights = network.weights
        for source, stage in self.senders.items():
            stage.fan_out = network.fan_out(source)
        self.raster_words = step_words(network)
        for source, words in word_ranges(network).items():
            self.senders[source].first_word = words.start

    def _stages_of(self, network: Network, index: int) -> list[Stage]:
        layer, stage = network.layers[index], self.neurons[index]
        for projection in layer.projections:
            is_loop = projection.source >= index
            source = self.neurons[projection.source] if is_loop else self.senders[projection.source]
            source.is_looped_back |= is_loop
            bundles = Bundle.all_of(projection, projection.exponent - exponent_of(layer))
            stage.links.append(Link(projection, source, is_loop, bundles))
        if not layer.delay.any():
            self.senders[index] = stage
            return [stage]
        check_limit("a delay line", (int(layer.delay.max()) + 1) * layer.size, "values")
        self.senders[index] = Stage(
            layer.shape, None, stage.bounds, stage.rate, stage, first_step=-network.depth
        )
        return [stage, self.senders[index]]


def _neuron_stage(network: Network, index: int) -> Stage:
    layer = network.layers[index]
    bounds, rate = _BOUNDS.get(layer.neuron.sends, ANY_VALUE), USUAL_RATES.get(layer.neuron.sends, 1.0)
    return Stage(layer.shape, layer, bounds, rate, first_step=-network.warm_up(index))
