"""From what the output layers send over time to a sample's answer."""

import zlib
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from toolchain.network.interface import Head
from toolchain.network.layers import Network
from toolchain.support.errors import InputError


def _softmax(values: np.ndarray) -> np.ndarray:
    odds = np.exp(values - values.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


FUNCTIONS: dict[str | None, Callable[[np.ndarray], np.ndarray]] = {
    None: np.asarray,
    "sigmoid": lambda values: np.exp(-np.logaddexp(0, -values)),
    "softmax": _softmax,
}
"""A head's function of (samples, channels, ...)."""


def read_out(network: Network, traces: Sequence[np.ndarray] | Mapping[int, np.ndarray]) -> np.ndarray:
    """(samples, outputs) from the traces of the layers, by index. Each is (samples, *shape, steps)."""
    readout, steps = network.interface.readout, traces[network.output_index].shape[-1]
    if readout.first_step >= steps:
        raise InputError(
            f"the model reads its output from step {readout.first_step} on: {steps} steps are too few"
        )

    def scaled(values: np.ndarray) -> np.ndarray:
        picked = values.reshape(len(values), -1)[:, list(readout.order) or slice(None)]
        grouped = picked.reshape(len(values), network.outputs, -1).mean(axis=2)
        return grouped * np.array(readout.scale) + np.array(readout.offset)

    windows = [traces[index][..., readout.first_step :] for index in network.output_indices]
    if readout.kind == "softmax":
        return np.stack([_softmax_spikes(scaled(np.moveaxis(sample, -1, 0))) for sample in windows[0]])
    return scaled(
        np.hstack([_read_head(network, *pair) for pair in zip(network.heads, windows, strict=True)])
    )


def kind_of(network: Network, head: Head) -> str:
    """How the head's layer is reduced over time."""
    is_state = network.layers[head.layer].neuron.is_readout
    return network.interface.readout.kind or ("last" if is_state else "sum")


def _read_head(network: Network, head: Head, window: np.ndarray) -> np.ndarray:
    kind = kind_of(network, head)
    total = np.int32 if window.itemsize == 1 else np.int64  # spikes sum twice as fast in 32 bits
    values = window[..., -1] if kind == "last" else window.sum(axis=-1, dtype=total)
    values = values.reshape(*values.shape[:2], -1) / (window.shape[-1] if kind == "mean" else 1)
    scale, offset = (by_channel(numbers, values.shape[1]) for numbers in (head.scale, head.offset))
    return FUNCTIONS[head.function](values * scale + offset).reshape(len(values), -1)


def by_channel(numbers: tuple[float, ...], channels: int) -> np.ndarray:
    """A head's scale or offset, in a shape that broadcasts to (channels, pixels)."""
    return np.reshape(numbers, (min(len(numbers), channels), -1))


def _softmax_spikes(logits: np.ndarray) -> np.ndarray:
    """Spikes per class of a generator that draws one class a step from the softmax of (steps, classes)."""
    # Seeded by the sample itself, so that it depends on neither its neighbours nor the back end.
    noise = np.random.default_rng(zlib.crc32(logits.tobytes())).gumbel(size=logits.shape)
    return np.bincount((logits + noise).argmax(axis=1), minlength=logits.shape[1]).astype(np.float64)
