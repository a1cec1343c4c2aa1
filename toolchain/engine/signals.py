"""What the neurons of a watched layer compute in each step."""

import numpy as np

from toolchain.engine.packing import unpack_steps, whole
from toolchain.network import Layer
from toolchain.support.lanes import LANES

Signals = dict[str, np.ndarray]
"""The neuron's states, and `input`, `tested` and `needed`. Each is (samples, *shape, steps).

The neuron fires when `tested` passes `needed`. `input` is what the step brings to `tested`, with the bias.
"""


def signal_names(layer: Layer) -> tuple[str, ...]:
    return *layer.neuron.state_names, "input", "tested", *["needed"] * layer.neuron.has_threshold


def values_per_step(layer: Layer) -> int:
    return len(signal_names(layer)) * whole(layer.size)


def unpack_signals(shown: np.ndarray, layer: Layer) -> Signals:
    """From what `fire` wrote, given as (samples, steps, values)."""
    names = signal_names(layer)
    by_row = shown.reshape(*shown.shape[:2], -1, len(names), LANES)
    return {
        name: unpack_steps(by_row[..., row, :].reshape(*shown.shape[:2], -1), layer.shape)
        for row, name in enumerate(names)
    }
