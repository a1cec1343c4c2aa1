"""Running on a real Loihi 2: everything on this side of Intel's extension. The other side is `child.chip`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from toolchain import engine, netx
from toolchain.activity import BoardReading, Inputs, Progress, Simulation, TraceSink
from toolchain.hardware import load_chip
from toolchain.lava_bridge.compat import require_lava
from toolchain.lava_bridge.interpreter import start_interpreter
from toolchain.lava_bridge.request import (
    ChipRequest,
    NotRunnable,
    Source,
    choose_loading,
    file_for,
    spike_exp_of,
)
from toolchain.mapping import cut_into_cores, format_faults
from toolchain.network import Graded, Network, Neuron, Resonator
from toolchain.support.errors import CheckFailed
from toolchain.support.limits import check_limit

EXTENSION = "lava.utils.loihi2_profiler"  # the module by which Lava itself detects it
INPUT_BITS = 16  # of the input adapters' graded events
MEASURED_STEPS = 10_000  # at least: the board reads its power only now and then
PATIENCE_S = 3600.0  # covers waiting for a board, and compiling for it


def require_extension() -> None:
    require_lava()
    if find_spec(EXTENSION) is None:
        raise NotRunnable(
            "cannot run on Loihi 2: Intel's Loihi extension for Lava is not installed "
            "(--target loihi-sim needs none)"
        )


def simulate(
    network: Network,
    inputs: Inputs,
    source: Source,
    stream: bool,
    on_trace: TraceSink | None,
    progress: Progress | None,
) -> Simulation:
    require_extension()
    if faults := list(faults_on_chip(network, inputs.steps, inputs.samples, stream)):
        raise NotRunnable(f"cannot run on Loihi 2: {'; '.join(faults)}")
    cut_into_cores(network, load_chip("loihi2"))  # refuses what does not fit
    loading, _ = choose_loading(network, source)

    def ask_chip(measures: bool) -> Any:
        with start_interpreter() as lava:
            file = None if network.is_graded else file_for(network, loading, source, lava.folder)
            request = chip_request(network, inputs, file, stream)
            return lava.ask(repeated(request) if measures else request, PATIENCE_S)

    output = ask_chip(measures=False)
    expected = np.empty((inputs.samples, *network.output_layer.shape, inputs.steps), np.int32)

    def keep_output(first: int, step: int, traces: Sequence[np.ndarray]) -> None:
        piece = traces[network.output_index]
        expected[first : first + len(piece), ..., step : step + piece.shape[-1]] = piece
        if on_trace:
            on_trace(first, step, traces)

    counted = engine.simulate(network, inputs, stream=stream, on_trace=keep_output, progress=progress)
    differs = in_windows(network, output, inputs.steps) != expected
    if differs.any():
        sample, *neuron, step = np.argwhere(differs)[0].tolist()
        where = f"sample {sample}, step {step}, neuron {neuron}"
        raise CheckFailed(f"Loihi 2 differs from the engine in {differs.sum():,} outputs, first in {where}")
    measured = ask_chip(measures=True)
    seconds = measured["step_s"] * output.shape[-1]
    return replace(counted, seconds=seconds, measured=BoardReading(**measured))


def faults_on_chip(network: Network, steps: int, samples: int, stream: bool) -> Iterator[str]:
    """Why the chip, with Intel's own neurons and resets, would not compute what the engine does."""
    yield from format_faults(network, load_chip("loihi2"))
    if not network.output_layer.projections:
        yield "the network has no synapses"
    if set(network.output_indices) != {len(network.layers) - 1}:
        yield "the host reads only the last layer from the chip, and the model has other outputs"
    if network.is_graded:  # it is wired from Lava's own Processes, and has nothing to reset
        yield from _graded_faults(network)
    else:
        yield from netx.beyond_stock(network)
        yield from _reset_faults(network, steps, samples, stream)


def _graded_faults(network: Network) -> Iterator[str]:
    for index, layer in enumerate(network.layers):
        if layer.projections and (network.feedback(index) or layer.delay.any()):
            yield f"layer {index} has a loop or a delay, which graded neurons are not wired with"
        if layer.projections and layer.neuron.threshold.ndim:
            yield f"layer {index} has several thresholds, and Lava's graded neurons share one"
        spelt_out = sum(int(p.fan_out.sum()) for p in layer.projections if not p.is_plain or p.pool != (1, 1))
        check_limit(f"layer {index}, spelt out for Lava's Sparse,", spelt_out, "weights")


def _reset_faults(network: Network, steps: int, samples: int, stream: bool) -> Iterator[str]:
    is_reset = _reset_interval(network, steps, stream) is not None
    if is_reset and steps & (steps - 1):
        yield f"the chip resets neurons at an interval that is a power of two, and a sample has {steps} steps"
    on_chip = {index: layer for index, layer in enumerate(network.layers) if layer.projections}
    lasting = [index for index in on_chip if _outlasts_reset(network, index)]
    if lasting and samples > 1 and not stream:
        yield f"layer {lasting[0]} keeps state that the chip cannot reset: run one sample, or use --stream"
    biased = [i for i, layer in on_chip.items() if layer.neuron.is_resettable and layer.neuron.bias.any()]
    if biased and (stream or lasting):
        yield f"layer {biased[0]} has a bias that would act before the input arrives, and cannot be reset"


def _outlasts_reset(network: Network, index: int) -> bool:
    layer = network.layers[index]
    return bool(network.feedback(index) or layer.delay.any()) or not _is_reset_on_chip(layer.neuron)


def _is_reset_on_chip(neuron: Neuron) -> bool:
    return neuron.is_resettable and not isinstance(neuron, Graded | Resonator)


def _reset_interval(network: Network, steps: int, stream: bool) -> int | None:
    has_reset = any(_is_reset_on_chip(layer.neuron) and layer.projections for layer in network.layers)
    return steps if has_reset and not stream else None


def chip_request(network: Network, inputs: Inputs, file: Path | None, stream: bool) -> ChipRequest:
    """An input layer runs on the host, as in Intel's sigma-delta tutorials, and the chip gets its events."""
    first, steps = network.layers[0], inputs.steps
    check_limit("the chip's input", inputs.samples * steps * int(np.prod(network.input_shape)), "values")
    events = inputs.read(0, inputs.samples)
    if not first.projections:
        (events,) = engine.trace(Network(network.input_shape, (first,)), events, steps, stream)
    if not -(2 ** (INPUT_BITS - 1)) <= events.min() <= events.max() < 2 ** (INPUT_BITS - 1):
        raise NotRunnable(f"cannot run on Loihi 2: its input adapters carry {INPUT_BITS} bits")
    sequence = np.concatenate(np.broadcast_to(events, (*events.shape[:-1], steps)), axis=-1, dtype=np.int32)
    sequence = np.pad(sequence, [*((0, 0) for _ in network.input_shape), (0, _latency(network))])
    options = {
        "skip_layers": 0 if first.projections else 1,
        "input_message_bits": 0 if file and np.isin(events, (0, 1)).all() else INPUT_BITS,
        "reset_interval": _reset_interval(network, steps, stream),
        "reset_offset": 1,  # the first synapses take a step
        "spike_exp": spike_exp_of(network),
    }
    return ChipRequest(network, file, options, sequence)


def repeated(request: ChipRequest) -> ChipRequest:
    """The request's samples over and over, with no gap and in step with the resets, for measuring power."""
    events = request.events[..., : -_latency(request.network)]
    first = next(layer for layer in request.network.layers if layer.projections)
    if first.neuron.codes_changes:  # it adds its input up, so each round has to end at zero
        back = np.zeros((*events.shape[:-1], request.options["reset_interval"] or 1), events.dtype)
        back[..., -1] = np.clip(-events.sum(axis=-1), -(2 ** (INPUT_BITS - 1)), 2 ** (INPUT_BITS - 1) - 1)
        events = np.concatenate([events, back], axis=-1)
        request = replace(request, options=request.options | {"input_message_bits": INPUT_BITS})
    rounds = -(-MEASURED_STEPS // events.shape[-1])
    return replace(request, events=events, measured_steps=rounds * events.shape[-1])


def _latency(network: Network) -> int:
    """A voltage is read after its step, and sent in the next."""
    return network.depth + network.output_layer.neuron.is_voltage_readout


def in_windows(network: Network, output: np.ndarray, steps: int) -> np.ndarray:
    """(samples, *shape, steps) from the chip's output, which is (*shape, time) in 24 unsigned bits."""
    signed = output[..., _latency(network) :].astype(np.int32) << 8 >> 8
    return np.moveaxis(signed.reshape(*network.output_layer.shape, -1, steps), -2, 0)
