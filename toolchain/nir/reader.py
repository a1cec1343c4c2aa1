"""From a NIR graph to a Network."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from toolchain.activity import Inputs
from toolchain.floating import Dynamics, FloatLayer, FloatProjection, Graph, Quantiser
from toolchain.floating.folding import folded
from toolchain.floating.quantiser import STATE_RANGE
from toolchain.hardware import load_chip
from toolchain.hardware.chip import Formats
from toolchain.network import INPUT, STATE_SHIFT, Encoding, Head, Interface, Layer, Network, Readout, Shape
from toolchain.network.projection import MOST_EXPONENT
from toolchain.network.shapes import agree, checked_shape, integers, shape_text
from toolchain.netx.schema import parse_additions
from toolchain.nir import analog, ranges
from toolchain.nir.delays import axonal_delays
from toolchain.nir.frameworks import FLOAT32_SLACK, NIR
from toolchain.nir.nodes import DENSE, NEURONS, SLIDING, SPIKING, Chain, Node, NodeGraph
from toolchain.nir.operators import bias_of, on_grid, sizes, weights_along
from toolchain.nir.rules import Rules
from toolchain.options import ChipOptions
from toolchain.support import hdf5
from toolchain.support.errors import InputError, within
from toolchain.support.limits import check_limit

OWN_SCALE = 64  # in a graph that we wrote, a weight or threshold of 1.0 is this integer
VARIANT_FLAGS = "inclusive", "floor"
_MOST_LOST = 0.1  # of one route's weights, by rounding
_MOST_FINER = 12  # bits, since a layer's sums are added at the finest exponent and must stay within 32 bits


def read(source: Any, dt: float | None = None, reset: str | None = None, **options: Any) -> Network:
    """The network of a .nir file or a `nir.NIRGraph`, rounded for the chip. The options are `load`'s."""
    return load(source, dt, reset, **options).network


def load(
    source: Any,
    dt: float | None = None,
    reset: str | None = None,
    *,
    input_scale: int = 1,
    framework: str | None = None,
    formats: Formats | None = None,
) -> "Imported":
    """The network, with what was assumed and the float graph beside it.

    `framework` names the library that exported it, `dt` is the time step in seconds, and `reset` is one of
    `RESETS`. For inputs other than spikes, `input_scale` is the host's integer for 1.0, a power of two.
    `formats` are a chip profile's, by default those of the default chip.
    """
    is_file, formats = isinstance(source, Path | str), formats or load_chip(ChipOptions.profile).formats
    # What overflows is refused as it is rounded.
    with within(source if is_file else None), np.errstate(all="ignore"):
        nodes = NodeGraph(hdf5.load(source).get("node") if is_file else source.to_dict())
        return Imported(Rules.of(nodes, dt, reset, framework), input_scale, formats)


class _Exact(Quantiser):
    """A graph that we wrote keeps its integers, whatever their width."""

    def rounded(self, weights: np.ndarray) -> np.ndarray:
        return np.rint(weights)

    def closest_scales(self, layer: FloatLayer, exponents: Any) -> np.ndarray:
        return np.full(layer.shape[0], float(OWN_SCALE))


class Imported:
    """A file's float `graph`, its `network`, and `notes` on what was assumed and lost on the way."""

    def __init__(self, rules: Rules, input_scale: int, formats: Formats) -> None:
        if input_scale < 1 or input_scale.bit_count() != 1:
            raise InputError(f"the input scale must be a power of two, not {input_scale}")
        self._nodes, self._rules = rules.graph, rules
        own = self._nodes.root.metadata.get("toolchain")
        self._own = None if own is None else parse_additions(own)
        self._input_scale = 1 if self._own else input_scale
        self._quantiser = _Exact(formats) if self._own else Quantiser(formats, step=2)
        self._shapes = {self._nodes.input: _input_shape(self._nodes)}  # of every node's output
        self._layers: dict[Node, FloatLayer] = {}
        self._scales: dict[Node, np.ndarray] = {}
        self._peaks = {self._nodes.input: float(self._input_scale)}  # the largest event, where it is not 1
        self._squares = np.zeros(2)  # of the weights' rounding errors, and of the weights
        for step in self._find_shape, self._parse:
            for node in self._nodes.order:
                with node.named():
                    step(node)
        # Neurons that never spike send their voltage. They go first, since their readers need its unit.
        read = {chain.source for node in self._layers for chain in self._nodes.chains[node]}
        self._analog = {node for node in self._layers if node in read and node.type not in SPIKING}
        delays, layers = axonal_delays(rules, self._layers, self._shapes), {}
        for node in sorted(delays, key=lambda node: node not in self._analog):
            with node.named():
                self._layers[node] = replace(self._layers[node], delay=delays[node])
                layers[node] = self._rounded(node)
        self.graph = Graph(self._shapes[self._nodes.input], tuple(self._layers.values()))
        self.network = Network(
            self.graph.input_shape, tuple(map(layers.__getitem__, self._layers)), self._interface()
        )

    def _find_shape(self, node: Node) -> None:
        chain = next((each for each in self._nodes.chains[node] if each.source in self._shapes), None)
        if chain is None:  # only loops feed it
            self._shapes[node] = checked_shape(np.atleast_1d(node.array("r", finite=False)).shape)
        else:
            weights_along(chain, INPUT, self._shapes)
            self._shapes[node] = self._shapes[(chain.source, *chain.through)[-1]]
        sources = (each for each in (self._nodes.input, *self._nodes.order) if each in self._shapes)
        check_limit("the graph", sum(math.prod(self._shapes[each]) for each in sources), "neurons")

    def _parse(self, node: Node) -> None:
        """Add the layer of a group of neurons, or of an output that has weights of its own."""
        chains, shape, weights = self._nodes.chains[node], self._shapes[node], {}
        sources = [self._nodes.input, *self._nodes.order]
        for chain in chains:
            weights[chain] = weights_along(chain, INPUT + sources.index(chain.source), self._shapes)
            if not agree(shape, brought := self._shapes[(chain.source, *chain.through)[-1]]):
                raise InputError(
                    f"its edges bring inputs of shapes {shape_text(shape)} and {shape_text(brought)}"
                )
        if node is self._nodes.output:
            if not agree(declared := _declared_shape(self._nodes, node), shape):
                raise InputError(f"its shape is {shape_text(declared)}, and its input {shape_text(shape)}")
            if len(chains) == 1 and chain.source.type in NEURONS and len(weights[chain]) == 1:
                return
        dynamics, gain = self._rules.dynamics(node, shape)
        if not np.allclose(gain, gain[:, :1, :1], rtol=FLOAT32_SLACK, atol=0):
            raise InputError("its neurons weigh their input differently within a channel")
        dynamics = _as_written(dynamics, node, shape) if self._own else dynamics
        projections = tuple(folded(weights[chain], shape) for chain in chains)
        layer = FloatLayer(
            shape, projections, bias_of(chains, self._shapes, shape), node.name, dynamics=dynamics
        )
        unit = np.full(self._shapes[self._nodes.input][0], 1 / self._input_scale)
        self._layers[node] = layer.scaled(gain[:, 0, 0]).reading({INPUT: unit})

    def _rounded(self, node: Node) -> Layer:
        layer, chains = self._layers[node], self._nodes.chains[node]
        index_of, senders = self._nodes.order.index, self._analog & {chain.source for chain in chains}
        if not senders <= self._scales.keys():
            raise InputError("a loop ends in it from neurons that never spike, and it never spikes either")
        layer = layer.reading({index_of(s): np.full(self._shapes[s][0], 1 / self._unit(s)) for s in senders})
        exponents = [self._exponent(chain) for chain in chains]
        if node in self._analog:
            peaks = [self._peaks.get(chain.source, 1.0) for chain in chains]
            exponents, peak = analog.within_range(layer, exponents, peaks, self._quantiser)
        self._scales[node] = scales = self._quantiser.closest_scales(layer, exponents)
        if len(chains) > 1 and not self._own:
            exponents = list(map(self._fine_enough, layer.scaled(scales).projections, exponents))
        rounded = self._quantiser.layer(layer, scales, exponents)
        if node in self._analog:
            rounded = replace(rounded, neuron=replace(rounded.neuron, output="analog"))
            self._peaks[node] = peak * self._unit(node)
        for real, whole in zip(layer.projections, rounded.projections, strict=True):
            exact = real.weight.T / 2.0**whole.exponent
            self._squares += np.square(whole.weight.T / scales - exact).sum(), np.square(exact).sum()
        if self._own:
            return replace(rounded, projections=()) if "driven_by_host" in node.metadata else rounded
        if not any(p.weight.any() for p in rounded.projections if p.source != index_of(node)):
            raise InputError(
                "all its weights round to zero beside its threshold and bias, so no input would reach it: "
                "check --framework and --dt"
            )
        return rounded

    def _fine_enough(self, scaled: FloatProjection, exponent: int) -> int:
        """Weights far smaller than the layer's others take a lower exponent, and so keep their digits."""
        weights = scaled.weight / 2.0**exponent
        if np.linalg.norm(self._quantiser.rounded(weights) - weights) <= _MOST_LOST * np.linalg.norm(weights):
            return exponent
        spare = math.floor(math.log2(self._quantiser.most_weight) - math.log2(np.abs(weights).max()))
        return max(exponent - min(max(spare, 0), _MOST_FINER), -MOST_EXPONENT)

    def _exponent(self, chain: Chain) -> int:
        if chain.source in self._analog:
            return max(-round(math.log2(self._unit(chain.source))), -MOST_EXPONENT)
        if not self._own:
            return (1 - self._input_scale.bit_length()) * (chain.source is self._nodes.input)
        stored = [node.metadata["exponent"] for node in chain.through if "exponent" in node.metadata]
        return int(integers("exponent", stored or 0, -16, 16).flat[0])

    def _interface(self) -> Interface:
        if self._own:
            return self._own.interface
        # Without neurons of its own, the output is each step's weighted spikes, which add up.
        output, index = self._output, self._nodes.order.index(self._output)
        kind: Any = "sum" if output is self._nodes.output else "last" if output in self._analog else None
        heads = () if index == len(self._layers) - 1 else (Head(index),)
        encoding = Encoding("raw" if self._input_scale == 1 else "direct", self._input_scale)
        return Interface(None, encoding, Readout(kind, scale=(1 / self.output_unit,), heads=heads))

    @property
    def notes(self) -> tuple[str, ...]:
        dt, spiking = self._rules.dt, [node for node in self._layers if node.type in SPIKING]
        resets = " and ".join(sorted({str(self._rules.reset_of(node)) for node in spiking})) or "none"
        error = math.sqrt(self._squares[0] / (self._squares[1] or 1))
        step = "one step per input step" if dt is None else f"time step {dt:g} s"
        library = "" if self._rules.framework is NIR else f" as {self._rules.framework.name} runs it,"
        return (
            f"Read from NIR{library} with {step} and reset {resets}; "
            f"rounding moves its weights by {error:.2%} (RMS).",
        )

    def check(self, inputs: Inputs) -> str | None:
        """Why the network would not follow the graph on these inputs, if it would not."""
        if self._own:  # the network is the source, and the graph only its record
            return None
        spiking = (layer.dynamics for node, layer in self._layers.items() if node.type in SPIKING)
        drops_spikes = any(each and each.bursts and not each.subtracts for each in spiking)
        index = self.network.output_index

        def output(values: np.ndarray, bounded: bool = False) -> np.ndarray:
            return self.unrounded(values, bounded)[index]

        failure = ranges.beyond_range(self.network, output, drops_spikes, inputs)
        return failure or (ranges.too_coarse(self.network, output, inputs) if self._analog else None)

    @property
    def output_unit(self) -> float:
        """The network's integer for an output of 1.0."""
        return self._unit(self._output)

    @property
    def _output(self) -> Node:
        output = self._nodes.output
        return output if output in self._layers else self._nodes.chains[output][0].source

    def _unit(self, node: Node) -> float:
        return 1.0 if node.type in SPIKING else float(self._scales[node][0]) * 2**STATE_SHIFT

    def unrounded(self, inputs: np.ndarray, bounded: bool = False) -> list[np.ndarray]:
        """Each layer's output in the floating-point graph, in the network's units, for the host's input.

        `bounded` holds it within the chip's ranges.
        """
        most = {i: STATE_RANGE / self._scales[node][:, None, None] for i, node in enumerate(self._layers)}
        traces = self.graph.trace(inputs, most if bounded else None)
        return [self._unit(node) * trace for node, trace in zip(self._layers, traces, strict=True)]


def _as_written(dynamics: Dynamics, node: Node, shape: Shape) -> Dynamics:
    """With what NIR lacks of a `Subtractive`, from the metadata of a graph that we wrote."""
    stored = Node(node.name, node.type, node.metadata)
    flags: Any = {flag: bool(stored.array(flag).all()) for flag in VARIANT_FLAGS if flag in stored.keys}
    initial = Node(node.name, node.type, {"initial": stored.array("initial", 0)[..., None]})
    return replace(dynamics, initial=on_grid(initial, "initial", shape) / OWN_SCALE, **flags)


def _declared_shape(graph: NodeGraph, end: Node) -> Shape:
    """Of the input or the output. Norse and Sinabs leave their example's batch or time before the features.

    Those axes are known by a matrix that takes only the last, in a graph that has no use for an image.
    """
    shape, (*example, features) = sizes(end, "shape"), sizes(graph.input, "shape")
    matrices = (node for node in graph.nodes if node.type in DENSE)
    takes_features = any(np.shape(node.keys.get("weight", ()))[-1:] == (features,) for node in matrices)
    has_example = takes_features and not graph.has(*SLIDING, "Flatten") and [*shape[:-1]] == example
    return shape[-1:] if has_example and not graph.is_ours and features > 1 else shape


def _input_shape(graph: NodeGraph) -> Shape:
    with graph.input.named():
        shape = _declared_shape(graph, graph.input)
        check_limit("it", math.prod(shape), "neurons")
        if not graph.has(*SLIDING) and max(shape) == math.prod(shape) and not graph.is_ours:
            return (max(shape),)
        while shape[0] == 1 and len(shape) > 3:  # an axis of samples
            shape = shape[1:]
        if len(shape) == 2:
            return (shape[0], 1, shape[1]) if graph.has("Conv1d") else (1, *shape)
        return checked_shape(shape)
