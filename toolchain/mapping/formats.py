"""Whether a network's numbers can be stored on a chip, wherever it is mapped."""

from collections.abc import Iterator

import numpy as np

from toolchain.hardware import Chip
from toolchain.hardware.capacity import layer_text
from toolchain.hardware.chip import Formats
from toolchain.network import STATE_SHIFT, Layer, Network, Projection
from toolchain.network.shapes import shared_shift, signed_bits


def format_faults(network: Network, chip: Chip) -> list[str]:
    """A sentence for each kind of number in each layer that the chip cannot hold exactly."""
    return [
        f"{layer_text(network, index)}: {fault}"
        for index, layer in enumerate(network.layers)
        for _, fault in number_faults(layer, chip)
    ]


def number_faults(layer: Layer, chip: Chip) -> Iterator[tuple[str, str]]:
    """Each kind of number that is too wide, and how."""
    formats, name = chip.formats, chip.name
    for projection in layer.projections:
        yield from (("weight", fault) for fault in _weight_faults(projection, formats, name))
    if layer.neuron.rounds_each_projection and (exponent := exponent_below_range(layer, formats)):
        least = formats.least_exponent
        yield "exponent", f"a weight exponent of {exponent} is below the {least} that {name} allows"
    if (delay := layer.delay.max()) > formats.delay.value:
        yield "delay", f"a delay of {delay:,} steps is beyond the {int(formats.delay):,} that {name} allows"
    if not layer.neuron.has_fixed_formats:
        return
    if (threshold := int(layer.neuron.threshold.max())) >= 2 ** int(formats.threshold):
        yield (
            "threshold",
            f"a threshold of {threshold:,} is beyond the {int(formats.threshold)} bits of {name}",
        )
    # A network counts its biases in units of 2**6. On the chip, each has an exponent of its own.
    biases = [values for name, values in layer.neuron.parameters.items() if name.endswith("bias")]
    bias = np.concatenate(biases, axis=None).astype(np.int64) << STATE_SHIFT
    shift = np.minimum(_trailing_zeros(bias), 2 ** int(formats.bias_exponent) - 1)
    mantissa, half = bias >> shift, 2 ** (int(formats.bias) - 1)
    if (wide := (mantissa < -half) | (mantissa >= half)).any():
        yield (
            "bias",
            (
                f"a bias of {bias[wide][0] >> STATE_SHIFT:,} is beyond the {int(formats.bias)} bits "
                f"and the exponent of {name}"
            ),
        )


def exponent_below_range(layer: Layer, formats: Formats) -> int | None:
    """That of the layer's finest weights, if the chip's synapses cannot scale so far down."""
    exponents = (p.exponent + shared_shift(p.weight) for p in layer.projections if p.weight.any())
    return finest if (finest := min(exponents, default=0)) < formats.least_exponent else None


def _weight_faults(projection: Projection, formats: Formats, chip: str) -> Iterator[str]:
    least, most = int(projection.weight.min()), int(projection.weight.max())
    if least == most == 0:
        return
    if least < 0 < most:
        bits = signed_bits(projection.weight)
    else:
        bits = (max(-least, most) >> shared_shift(projection.weight)).bit_length()
    if bits > int(formats.weight):
        yield f"weights from {least:,} to {most:,} need {bits} bits, and {chip} has {int(formats.weight)}"
    largest = max(-least, most) * 2.0**projection.exponent
    if largest > (limit := 2 ** (int(formats.weight) + formats.most_exponent)):
        yield f"a weight of magnitude {largest:,.0f} is beyond the {limit:,} that {chip} can scale to"


def _trailing_zeros(values: np.ndarray) -> np.ndarray:
    return np.log2(np.maximum(values & -values, 1)).astype(np.int64)
