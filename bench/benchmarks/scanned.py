"""The compiled peer's step in JAX, with all of a sample's steps in one `scan` under `jit`."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import lax
from jax import numpy as jnp
from jax.extend.backend import clear_backends

from bench.benchmarks.compiled import Step, Synapses
from toolchain.network import Network


def use_threads(threads: int) -> None:
    """XLA sizes its pool of threads when its back end starts."""
    os.environ["PJRT_NPROC"] = str(threads)
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    clear_backends()


def can_express(network: Network) -> bool:
    projections = (p for layer in network.layers for p in layer.projections)
    return not any(any(p.unread + p.unfed) or p.spacing != (1, 1) for p in projections)


def _weighing(synapses: Synapses, precision: str) -> Callable:
    """On arrays with the channels last."""
    projection, weight = synapses.projection, synapses.weight.numpy()
    (channels, height, width), (down, across) = projection.pooled_grid, projection.pool
    if projection.is_dense:
        weight = weight.reshape(-1, channels, height, width)
    kernel = jnp.array(weight.transpose(2, 3, 1, 0), precision)
    bias = 0 if synapses.bias is None else jnp.array(synapses.bias.numpy(), precision)

    def weigh(events: Any) -> Any:
        if projection.pool != (1, 1):
            windows = events[:, : height * down, : width * across]
            events = windows.reshape(-1, height, down, width, across, channels).sum(axis=(2, 4))
        if projection.is_dense:
            return events.reshape(len(events), -1) @ kernel.reshape(-1, len(weight)) + bias
        margins, layout = [axis.margins for axis in projection.axes], ("NHWC", "HWIO", "NHWC")
        geometry = projection.stride, margins, None, projection.dilation, layout, projection.groups
        return lax.conv_general_dilated(events, kernel, *geometry) + bias

    return weigh


def compile_scan(step: Step, inputs: np.ndarray, steps: int, precision: str) -> Callable[[], Any]:
    """A call that simulates these inputs, and gives the output summed over time with its channels last."""
    synapses = [[_weighing(each, precision) for each in layer] for layer in step.synapses]

    def simulate(frames: Any) -> Any:
        held = step.hold(frames[0], synapses) if len(frames) == 1 else None
        states = [
            {
                name: jnp.full((len(inputs), *shape[1:], shape[0]), value.numpy(), precision)
                for name, value in start.items()
            }
            for start, shape in zip(step.start, step.shapes, strict=True)
        ]

        def advance(states: Any, frame: Any) -> tuple[Any, None]:
            return step.advance(frame if held is None else held, states, synapses, jnp), None

        return lax.scan(advance, states, frames if held is None else None, steps)[0][-1]["total"]

    frames = jnp.array(np.moveaxis(inputs, (-1, 1), (0, -1)), precision)
    run = partial(jax.jit(simulate).lower(frames).compile(), frames)
    return lambda: run().block_until_ready()
