"""Samples that are read through others: in longer steps, or one set after another."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from toolchain.data.samples import Samples
from toolchain.network import Network


def binned_for(network: Network, samples: Samples) -> Samples:
    """Event recordings in steps of the length that the network records."""
    step_ms, read_steps = network.interface.step_ms, samples.read_steps
    if not (read_steps and step_ms and samples.step_ms) or step_ms == samples.step_ms:
        return samples
    longest = math.ceil((samples.steps or 1) * samples.step_ms / step_ms)

    def read(chosen: np.ndarray, steps: int = longest, step_ms: float = step_ms) -> np.ndarray:
        return read_steps(chosen, steps, step_ms)

    return replace(samples, read=read, read_steps=read, steps=longest, step_ms=step_ms, note="")


def concatenated(first: Samples, second: Samples) -> Samples:
    steps = first.steps and max(first.steps, second.steps or 1)

    def read_steps(chosen: np.ndarray, steps: int | None = steps, *step_ms: float) -> np.ndarray:
        places = ((first, i) if i < len(first) else (second, i - len(first)) for i in chosen[:, None])
        return np.concatenate(
            [
                part.read_steps(i, steps or 1, *step_ms) if part.read_steps else part.read(i)
                for part, i in places
            ]
        )

    def both(name: str) -> Any:
        return (
            None
            if getattr(first, name) is None
            else np.concatenate([getattr(first, name), getattr(second, name)])
        )

    return replace(
        first,
        names=[*first.names, *second.names],
        read=read_steps,
        read_steps=first.read_steps and read_steps,
        steps=steps,
        parts=None,
        **{name: both(name) for name in ("labels", "groups", "spans_s")},
    )
