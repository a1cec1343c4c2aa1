"""The conversion from end to end: trace, retrain if asked, calibrate, and record what the file must know.

Calibration takes the samples a few at a time, so their number does not change the memory that it needs.
Ranges come from all of them, and leave room for other data: 8 times for a graded event, and 4 times for a
sigma-delta event or a voltage. The targets other than `graded` then refit each layer on as many samples as
fit in 1 GB.
"""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from toolchain import netx
from toolchain.conversion import targets
from toolchain.conversion.graded import with_pools_apart
from toolchain.conversion.options import Options, Target
from toolchain.conversion.retraining import AveragePooled, Retrainer
from toolchain.conversion.sources import as_module, in_order_of, open_for
from toolchain.conversion.spiking import RateCode
from toolchain.conversion.survey import Calibration
from toolchain.conversion.tracing import trace
from toolchain.data import Samples
from toolchain.data.channels import match_channels
from toolchain.data.classes import match_labels
from toolchain.data.task import interface_for
from toolchain.floating import Graph, Quantiser
from toolchain.floating.graph import Arrays
from toolchain.hardware import load_chip
from toolchain.network import Interface, Layer, Network, ReferenceCnn, Shape, Subtractive
from toolchain.support.limits import check_limit
from toolchain.support.settings import validate
from toolchain.training.inputs import Normalised, read
from toolchain.training.loop import Watch

TRACED_SAMPLES = 32  # curved activations are fitted on these


@dataclass(frozen=True, eq=False)
class Conversion:
    network: Network
    target: Target
    cnn: nn.Module  # the model as it was given, taking samples as they are read
    graph: Graph
    units: Arrays  # as `targets.Built` has them
    calibrated_on: np.ndarray  # the samples' numbers
    notes: tuple[str, ...]
    swapped: nn.Module | None = None  # the CNN as it was converted, if its max pooling was swapped

    def save(self, path: Path | str) -> None:
        netx.write(self.network, path)


def convert(
    model: nn.Module | Path | str,
    data: Any,
    *,
    mean: Sequence[float] = (0.0,),
    std: Sequence[float] = (1.0,),
    shape: Shape | None = None,
    bit_depth: int | None = None,
    seed: int = 0,
    validation: Samples | None = None,
    checkpoints: Path | None = None,
    watch: Watch = lambda status: None,
    **settings: Any,
) -> Conversion:
    """Convert a torch module or an ONNX file, calibrating on `data`: anything that `open_data` reads.

    The model is given (sample - mean) / std, and is left unchanged. `settings` are the fields of `Options`,
    such as `steps` and `target`. Retraining validates on `validation`, or else on a tenth of the data.
    """
    options = validate(Options, settings, "conversion")
    chip = load_chip(options.profile)
    quantiser, target = Quantiser(chip.formats), options.target_on(chip)
    options = options.model_copy(update={"target": target})
    module = as_module(model)
    samples = open_for(module, data, shape, bit_depth)
    cnn = Normalised(module, samples.shape, mean, std).eval()
    order = np.random.default_rng(seed).permutation(len(samples))
    examples = read(samples, order[:TRACED_SAMPLES])
    source = AveragePooled(copy.deepcopy(cnn)) if options.swap_max_pool else cnn
    graph, softmax = trace(source, examples, signed=target == "graded")
    samples = in_order_of(cnn, samples)
    interface = interface_for(samples, graph.output_size, options.task)
    samples = _matched(samples, interface, graph)
    retrainer = Retrainer(validation and _matched(validation, interface, graph), seed, checkpoints, watch)
    if options.swap_max_pool:
        retrainer.adapt(source, samples, options.swap_max_pool, softmax == "softmax")
        graph, _ = trace(source, examples, signed=target == "graded")
    _check_size(graph, options)
    graph = with_pools_apart(graph) if target == "graded" else graph
    chosen = order[: options.samples]
    calibration = Calibration(samples.take(chosen))
    if options.fine_tune:
        code = RateCode(options.window, signed=target == "signed")
        tuned = retrainer.step(graph, calibration, samples, code, options.fine_tune)
        built = targets.fine_tuned(tuned, calibration, code, quantiser)
    else:
        built = targets.METHODS[target](graph, calibration, options, quantiser)
    network = _described(built, interface, graph, calibration)
    notes, swapped = _notes(graph, options, bool(softmax)), source if options.swap_max_pool else None
    return Conversion(network, target, cnn, graph, built.units, chosen, notes, swapped)


def _check_size(graph: Graph, options: Options) -> None:
    sizes = [math.prod(graph.input_shape), *(math.prod(layer.grid) for layer in graph.layers)]
    check_limit("the model", sum(sizes), "neurons")
    check_limit("a sample's spikes", max(sizes) * options.window, "values")


def _matched(samples: Samples, interface: Interface, graph: Graph) -> Samples:
    """Check the labels before any work, against a stand-in network with the same outputs."""
    outputs, samples = (graph.output_size,), match_channels(samples, interface.channel_names)
    return match_labels(samples, Network(outputs, (Layer(outputs, Subtractive(1)),), interface))


def _described(built: targets.Built, interface: Interface, graph: Graph, calibration: Calibration) -> Network:
    network, (least, most) = built.network, calibration.ranges
    encoding = replace(network.interface.encoding, sample_range=(least.min().item(), most.max().item()))
    described = replace(
        network.interface,
        encoding=encoding,
        task=interface.task,
        output_names=interface.output_names,
        bit_depth=interface.bit_depth,
        channel_names=interface.channel_names,
        cnn=_reference(built, graph, calibration.densities(graph)),
    )
    return replace(network, interface=described)


def _reference(built: targets.Built, graph: Graph, densities: Sequence[float]) -> ReferenceCnn:
    """By layer of the network. The relays that lead up to a layer share its density, and do no MAC."""
    own_densities: list[float] = []
    own_macs: list[int] = []
    for number, density, macs in zip(
        built.units or range(len(graph.layers)), densities, graph.macs, strict=True
    ):
        relays = number - len(own_macs)
        own_densities += [density] * (relays + 1)
        own_macs += [0] * relays + [macs]
    return ReferenceCnn(tuple(own_densities), macs=tuple(own_macs))


def _notes(graph: Graph, options: Options, had_softmax: bool) -> tuple[str, ...]:
    is_paper, notes = options.target == "paper", []
    if had_softmax and not is_paper:
        notes.append("The last softmax is left out: the outputs are its logits.")
    if is_paper and any(layer.bias.any() for layer in graph.layers):
        notes.append("Javanshir et al. have no bias or batch norm. This CNN's are kept, as neuron biases.")
    if graph.curve_error:
        notes.append(
            "Curved activations are made of straight pieces, which changes the outputs by "
            f"{graph.curve_error:.1%} of their spread."
        )
    if options.swap_max_pool:
        notes.append("Max pooling was swapped for average pooling, and the CNN was retrained.")
    return tuple(notes)
