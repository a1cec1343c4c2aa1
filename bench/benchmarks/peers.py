"""Seconds per sample for each peer, at the best of a workload's batch sizes."""

import copy
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from importlib.util import find_spec

import numpy as np
import torch

from bench.benchmarks.compiled import Step, compiling
from bench.benchmarks.timing import quickest
from bench.benchmarks.workloads import Workload
from toolchain.support.memory import keeping_freed_memory
from toolchain.twin.sums import in_fast_layout, without_denormals

OUT_OF_THE_RACE = 2  # a peer that takes this many times as long as the best tries no other batch
STREAM_PIECES = 16
MOST_STEPS = 300  # a peer's steps all cost the same, so a longer sample is cut and its time scaled up

Peer = Callable[[Workload, np.ndarray, int], AbstractContextManager[Callable[[], object]]]
"""Takes a batch of inputs and the steps, and lends a call that simulates them, compiled already."""


@dataclass(frozen=True)
class PeerSpeed:
    seconds: float
    batch: int


def time_peers(workload: Workload, threads: int, eager: bool) -> dict[str, PeerSpeed]:
    torch.set_num_threads(threads)
    speeds: dict[str, PeerSpeed] = {}
    sample_steps, workload = workload.steps, _in_pieces(workload) if workload.stream else workload
    steps = min(workload.steps, MOST_STEPS)
    with torch.no_grad(), without_denormals(), keeping_freed_memory():
        for name, peer in _peers(workload, threads, eager).items():
            for batch in workload.batches:
                inputs = workload.inputs[np.arange(batch) % len(workload.inputs), ..., :steps]
                with peer(workload, inputs, steps) as simulate:
                    speed = PeerSpeed(quickest(simulate) / (batch * steps) * sample_steps, batch)
                if name not in speeds or speed.seconds < speeds[name].seconds:
                    speeds[name] = speed
                if speed.seconds > OUT_OF_THE_RACE * min(each.seconds for each in speeds.values()):
                    break
    return speeds


def _in_pieces(stream: Workload) -> Workload:
    """A peer may run pieces of a stream side by side, as if they were independent."""
    pieces = np.split(np.concatenate(list(stream.inputs), axis=-1), STREAM_PIECES, axis=-1)
    return replace(stream, inputs=np.stack(pieces), steps=pieces[0].shape[-1])


def _peers(workload: Workload, threads: int, eager: bool) -> dict[str, Peer]:
    """The likely winners come first."""
    precisions = ["float32", "bfloat16"] if workload.network.is_graded or _bfloat16_can_win() else ["float32"]
    compiled = _cnn if workload.cnn else _inductor
    peers: dict[str, Peer] = {f"torch.compile {each}": partial(compiled, each) for each in precisions}
    if workload.network.is_graded:
        return peers
    if find_spec("jax"):
        from bench.benchmarks import scanned

        scanned.use_threads(threads)
        if scanned.can_express(workload.network):
            peers |= {f"JAX {each}": partial(_jax, each) for each in precisions}
    if eager:
        from bench.benchmarks.eager import LIBRARIES

        simulators = {name: build(workload.network) for name, build in LIBRARIES.items()}
        peers |= {name: partial(_eager, simulate) for name, simulate in simulators.items() if simulate}
    return peers


@cache
def _bfloat16_can_win() -> bool:
    """A CPU without its instructions takes several times as long for a conv."""
    seconds = []
    for precision in torch.float32, torch.bfloat16:
        grids = in_fast_layout(torch.ones(4, 64, 16, 16, dtype=precision))
        seconds.append(quickest(partial(torch.nn.Conv2d(64, 64, 3, dtype=precision), grids)))
    return seconds[1] < OUT_OF_THE_RACE * seconds[0]


def _step(workload: Workload) -> Step:
    return Step(workload.network, is_held=workload.inputs.shape[-1] < workload.steps)


def _frames(inputs: np.ndarray, precision: str) -> list[torch.Tensor]:
    values = torch.tensor(inputs, dtype=getattr(torch, precision))
    return [in_fast_layout(frame.contiguous()) for frame in values.unbind(-1)]


@contextmanager
def _inductor(precision: str, workload: Workload, inputs: np.ndarray, steps: int) -> Iterator[Callable]:
    step, frames = _step(workload).to(getattr(torch, precision)).eval(), _frames(inputs, precision)
    with compiling(step) as compiled:
        step.simulate(frames[:1], 1, compiled)
        yield partial(step.simulate, frames, steps, compiled)


@contextmanager
def _cnn(precision: str, workload: Workload, inputs: np.ndarray, steps: int) -> Iterator[Callable]:
    cnn = copy.deepcopy(workload.cnn).to(getattr(torch, precision), memory_format=torch.channels_last)
    (images,) = _frames(inputs / np.abs(inputs).max(), precision)
    with compiling(cnn) as compiled:
        compiled(images)
        yield partial(compiled, images)


@contextmanager
def _jax(precision: str, workload: Workload, inputs: np.ndarray, steps: int) -> Iterator[Callable]:
    from bench.benchmarks.scanned import compile_scan

    yield compile_scan(_step(workload), inputs, steps, precision)


@contextmanager
def _eager(simulate: Callable, workload: Workload, inputs: np.ndarray, steps: int) -> Iterator[Callable]:
    if workload.stream:  # it is batched along time
        inputs, steps = np.concatenate(list(inputs), axis=-1)[None], len(inputs) * steps
    with torch.inference_mode():
        yield partial(simulate, torch.tensor(inputs, dtype=torch.float32), steps)
