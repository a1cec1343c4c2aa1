"""SLAYER's blocks and the engine on the same input."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import compress

import numpy as np
import torch
from torch import nn

from toolchain import engine
from toolchain.activity import Inputs
from toolchain.agreement import Agreement, compare, error_over_spread
from toolchain.network import INPUT, Network
from toolchain.network.preprocessing import checked_preprocessing
from toolchain.slayer.translation import Translation
from toolchain.slayer.wiring import joined


def agreement_with(network: Network, translation: Translation, inputs: np.ndarray) -> Agreement:
    host = _host_input(translation, inputs)
    # Sums of graded events need more than the 24 bits of a float32.
    has_graded = any(layer.neuron.is_graded for layer in network.layers)
    with _computing_in(torch.float64 if has_graded else torch.float32, translation.rounded):
        exact = _outputs(translation, translation.rounded, _as_held(translation, host), on_lavas_clock=True)
    as_trained = checked_preprocessing(inputs, translation.wiring.preprocessing)
    unrounded = _outputs(translation, translation.unrounded, as_trained, on_lavas_clock=False)
    notes = translation.notes
    if any(not layer.neuron.is_resettable and layer.neuron.bias.any() for layer in network.layers):
        bias_first = _outputs(translation, translation.unrounded, as_trained, on_lavas_clock=True)
        notes.append(_early_bias_note(network, bias_first, unrounded))
    return compare(network, host, exact, unrounded, notes)


def _early_bias_note(network: Network, bias_first: list[np.ndarray], as_trained: list[np.ndarray]) -> str:
    def answers(traces: list[np.ndarray]) -> np.ndarray:
        heads = ((traces[i], network.layers[i].neuron.is_readout) for i in network.output_indices)
        return np.concatenate(
            [trace[..., -1] if is_state else trace.sum(-1) for trace, is_state in heads], None
        )

    share = error_over_spread(answers(bias_first), answers(as_trained))
    return (
        "Sigma-delta layers send their bias before the input arrives, as on Lava, so their thresholds hold "
        f"back other remainders than in SLAYER. That alone moves the outputs by {share:.1%} of their spread."
    )


def sums_overflow(translation: Translation, inputs: np.ndarray) -> bool:
    """Whether a sigma-delta layer leaves the chip's 24 bits."""
    network = translation.network
    if not any(coding := [layer.neuron.codes_changes for layer in network.layers]):
        return False
    overflows = engine.simulate(network, Inputs.of(_host_input(translation, inputs))).activity.overflows
    return any(compress(overflows or (), coding))


@contextmanager
def _computing_in(dtype: torch.dtype, model: nn.Module) -> Iterator[None]:
    before = torch.get_default_dtype()
    torch.set_default_dtype(dtype)  # SLAYER makes its states in the default type
    try:
        model.to(dtype)
        yield
    finally:
        torch.set_default_dtype(before)


def _host_input(translation: Translation, inputs: np.ndarray) -> np.ndarray:
    network, values = translation.network, checked_preprocessing(inputs, translation.encoded)
    has_weights = network.layers[0].projections
    host = (
        np.rint(values * translation.input_scale)
        if has_weights
        else network.interface.encoding.levels(values)
    )
    return host.astype(np.int32)


def _as_held(translation: Translation, host: np.ndarray) -> np.ndarray:
    """What the rounded blocks must read to get just the host's integers."""
    if translation.network.layers[0].projections:
        return host / translation.input_unit
    block = translation.rounded[0]  # an Input block, whose arithmetic the host has done
    block.weight = block.bias = None
    block.pre_hook_fx = torch.clone
    return host / block.neuron.w_scale


@torch.no_grad()
def _outputs(
    translation: Translation, blocks: nn.Sequential, inputs: np.ndarray, on_lavas_clock: bool
) -> list[np.ndarray]:
    """On Lava's clock a layer that cannot be reset has run on its bias before the input comes."""
    steps, signals = inputs.shape[-1], {INPUT: inputs}
    outputs: list[np.ndarray] = []
    for index, (call, block) in enumerate(zip(translation.wiring.calls, blocks, strict=True)):
        sources = {part.source: signals[part.source] for part in call.parts}
        length = max(signal.shape[-1] for signal in sources.values())
        if is_layer := call.name in translation.units:
            length = steps + on_lavas_clock * translation.network.warm_up(len(outputs))
        read = joined(
            call.parts, {key: _last(length, each) for key, each in sources.items()}, call.read_shape
        )
        result = block(torch.as_tensor(read, dtype=torch.get_default_dtype()))
        signals[index] = (result[0] if isinstance(result, tuple) else result).numpy()
        if is_layer:
            is_readout = translation.network.layers[len(outputs)].neuron.is_readout
            sent = signals[index][..., -steps:] if is_readout else signals[index]
            # SLAYER leaves a readout without dynamics in floating point, which the chip cuts toward zero.
            outputs.append(np.trunc(sent * translation.units[call.name]))
    return outputs


def _last(steps: int, signal: np.ndarray) -> np.ndarray:
    """Its last steps, after silence if it has fewer."""
    silence = max(steps - signal.shape[-1], 0)
    return np.pad(signal[..., -steps:], [(0, 0)] * (signal.ndim - 1) + [(silence, 0)])
