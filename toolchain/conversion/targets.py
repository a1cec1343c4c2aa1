"""From a graph to a network, by each target's route."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from toolchain.conversion import calibration
from toolchain.conversion.calibration import Spiking
from toolchain.conversion.graph import Graph
from toolchain.conversion.options import Options
from toolchain.conversion.sigma_delta import sigma_delta_layers
from toolchain.conversion.spiking import spiking_layers
from toolchain.network import INPUT, Encoding, Interface, Network, Readout

PEAK_INPUT = 511  # fine enough to keep 8-bit pixels apart, with room for brighter ones
PEAK_SIGMA_DELTA_INPUT = 127  # its input layer multiplies by 64


@dataclass(frozen=True, eq=False)
class Built:
    """A network, and for each stage of the graph its layer and the worth of a unit of that layer's output."""

    network: Network
    places: dict[int, tuple[int, Tensor]]


def calibrated(graph: Graph, samples: Tensor, options: Options) -> Built:
    steps, is_signed = options.window, options.target == "signed"
    # A binary neuron cannot take back an early spike, so the steps in which the layers settle go unread.
    spiking = Spiking(steps, 0 if is_signed else steps // 2, signed=is_signed)
    values = graph.values(samples)
    direct, inputs, encoding = _direct(graph, values[INPUT], PEAK_INPUT)
    values[INPUT] *= encoding.scale
    tuned, thresholds = calibration.fit_to_spikes(direct, values, inputs[:, None], spiking)
    return _summed(tuned, inputs, spiking, encoding, thresholds)


def fine_tuned(graph: Graph, samples: Tensor, spiking: Spiking) -> Built:
    """For a graph that was trained in units of thresholds. Its layers no longer follow the CNN's."""
    direct, inputs, encoding = _direct(graph, graph.normalised(samples), PEAK_INPUT)
    return replace(_summed(direct, inputs, spiking, encoding, {}), places={})


def sigma_delta(graph: Graph, samples: Tensor, options: Options) -> Built:
    values = graph.values(samples)
    direct, inputs, encoding = _direct(graph, values[INPUT], PEAK_SIGMA_DELTA_INPUT)
    values[INPUT] *= encoding.scale
    layers, places, offset = sigma_delta_layers(direct, values, inputs, options.delta_threshold)
    scale = places[len(graph.stages) - 1][1]
    readout = Readout("last", scale=_per_output(graph, scale), offset=_per_output(graph, offset))
    return Built(
        Network(graph.input_shape, tuple(layers), Interface(options.window, encoding, readout)), places
    )


def paper(graph: Graph, samples: Tensor, options: Options) -> Built:
    settings, spiking = options.paper, Spiking(options.window, initial=0, floor=True)
    least, most = settings.f_min_hz * settings.step_s, settings.f_max_hz * settings.step_s
    values = graph.values(samples)
    grids = samples.reshape(values[INPUT].shape)
    low = grids.amin((0, 2, 3))[:, None, None]
    span = (grids.amax((0, 2, 3))[:, None, None] - low).clamp(min=1e-12)
    encoding = Encoding("rate", mean=_numbers(low), std=_numbers(span), rate_min=least, rate_max=most)
    rates = least + (most - least) * (grids - low) / span
    gain = span / (most - least) / graph.std
    coded = graph.with_input(gain, (low - graph.mean) / graph.std - gain * least)
    if settings.scaling == "balancing":
        generator = torch.Generator().manual_seed(0)
        spikes = torch.stack([torch.rand(spiking.steps, *r.shape, generator=generator) < r for r in rates])
        tuned, thresholds = calibration.balance_thresholds(coded, spikes, spiking)
    else:
        tuned, thresholds = calibration.normalise_weights(coded, values)
    layers, unit = spiking_layers(tuned, rates, spiking, integrates=True)
    interface = Interface(spiking.steps, encoding, Readout("softmax", scale=_per_output(graph, unit)))
    places = {
        index: (index, worth) for index, worth in enumerate([*thresholds.values(), unit / spiking.steps])
    }
    return Built(Network(graph.input_shape, tuple(layers), interface), places)


ROUTES = {"signed": calibrated, "binary": calibrated, "sigma-delta": sigma_delta, "paper": paper}


def _direct(graph: Graph, normalised: Tensor, peak: int) -> tuple[Graph, Tensor, Encoding]:
    """The graph that reads direct input, that input, and its encoding."""
    # Whole where it can be, since a NetX input layer's weight is an integer in SLAYER's files.
    scale = peak / (normalised.abs().max().item() or 1)
    scale = float(math.floor(scale)) if scale > 8 else scale
    encoding = Encoding("direct", scale, mean=_numbers(graph.mean), std=_numbers(graph.std))
    direct = graph.with_input(torch.full_like(graph.std, 1 / scale), torch.zeros_like(graph.mean))
    return direct, torch.round(normalised * scale), encoding


def _summed(
    graph: Graph, inputs: Tensor, spiking: Spiking, encoding: Encoding, thresholds: dict[int, Tensor]
) -> Built:
    layers, unit = spiking_layers(graph, inputs, spiking, integrates=False)
    readout = Readout("mean", spiking.first_step, scale=_per_output(graph, unit))
    places = {index: (index, worth) for index, worth in enumerate([*thresholds.values(), unit])}
    return Built(
        Network(graph.input_shape, tuple(layers), Interface(spiking.steps, encoding, readout)), places
    )


def _per_output(graph: Graph, values: Tensor) -> tuple[float, ...]:
    return _numbers((values[:, None, None] if values.ndim == 1 else values).expand(graph.stages[-1].grid))


def _numbers(values: Tensor) -> tuple[float, ...]:
    return tuple(np.ravel(values).tolist())
