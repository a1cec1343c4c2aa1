"""The scale of neurons that never spike, and whose voltage other neurons read as an event."""

import math
from collections.abc import Sequence

import numpy as np

from toolchain.floating import FloatLayer, Quantiser
from toolchain.network import STATE_BITS, STATE_SHIFT
from toolchain.network.projection import MOST_EXPONENT

_LONGEST_MEMORY = 512  # steps, assumed of a state that does not leak
_MOST_AT_THEIR_PEAK = 256  # neurons, in one step


def within_range(
    layer: FloatLayer, exponents: Sequence[int], peaks: Sequence[float], quantiser: Quantiser
) -> tuple[list[int], float]:
    """Exponents at which its events, times 8-bit weights, add up within 32 bits; and its highest voltage.

    That voltage comes when each projection's source sends its `peaks` at every step.
    """
    assert layer.dynamics
    pairs = zip(layer.projections, peaks, strict=True)
    drive = sum(p.gain * peak for p, peak in pairs)
    current, voltage = (
        max(np.min(decay), 1 / _LONGEST_MEMORY)
        for decay in (layer.dynamics.current_decay, layer.dynamics.voltage_decay)
    )
    peak = float(
        ((drive + np.abs(layer.bias).max()) / current + np.abs(layer.dynamics.drift).max()) / voltage
    )
    most = 2 ** (STATE_BITS - 1 - STATE_SHIFT) / min(math.prod(layer.shape), _MOST_AT_THEIR_PEAK)
    while peak * quantiser.closest_scales(layer, exponents)[0] > most and min(exponents) > -MOST_EXPONENT:
        exponents = [exponent - 1 for exponent in exponents]
    return list(exponents), peak
