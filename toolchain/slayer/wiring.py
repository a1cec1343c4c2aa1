"""Which blocks a SLAYER model runs, and what each one reads: found by running it once.

Each block's output is swapped for a probe. In a sample of that block's own, the probe holds the numbers of
its channels, which show where they go even in a silent network. The last sample is noise, on which the
wiring so found must give what each block reads.
"""

import inspect
import math
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn

from toolchain.lava_bridge.compat import import_slayer
from toolchain.network import INPUT, Shape
from toolchain.network.preprocessing import Operation, preprocessed
from toolchain.network.shapes import checked_shape, shape_text
from toolchain.slayer.host import Trail, Trails
from toolchain.slayer.modules import at_rest, computes, is_bootstrap, output_block, spiking_mode
from toolchain.support.errors import InputError
from toolchain.support.limits import check_limit
from toolchain.support.modules import tensors_in

_PROBE_STEPS, _PROBE_VALUES = 16, 2**18  # a large input gets fewer steps
_BLANK, _NOISE = -2, -1  # the samples that belong to no block


@dataclass(frozen=True)
class Part:
    """Some channels of an earlier call's output, or the preprocessed INPUT, within what a block reads."""

    source: int
    channels: range
    start: int  # in what is read, flattened


@dataclass(frozen=True)
class Call:
    name: str
    block: Any
    parts: tuple[Part, ...]  # which add up where they overlap
    read_shape: Shape
    shape: Shape  # of its output


@dataclass(frozen=True)
class Wiring:
    input_shape: Shape
    calls: list[Call]
    preprocessing: tuple[Operation, ...]
    outputs: list[int]  # calls, in the order that the model returns them
    left_to_host: list[str]  # the functions and modules after those
    steps: int | None  # of a model that takes a sample without a time axis, and repeats it
    shifts: bool = False  # some block had delay_shift set


class _ForwardFails(InputError):
    """The model's own code raised an error."""


def wiring_of(model: nn.Module, input_shape: Shape) -> Wiring:
    """The blocks are those of a copy of the model."""
    input_shape = checked_shape(input_shape)
    check_limit("the input", math.prod(input_shape), "neurons")
    with torch.random.fork_rng(devices=[]):  # a model that never ran draws its delays now
        wiring = _with_or_without_time(model, input_shape)
    return replace(wiring, shifts=any(getattr(block, "delay_shift", False) for block in model.modules()))


def _with_or_without_time(model: nn.Module, input_shape: Shape) -> Wiring:
    steps = min(max(_PROBE_VALUES // math.prod(input_shape), 2), _PROBE_STEPS)
    try:
        return _Tracer(at_rest(model), input_shape, steps).wiring()
    except InputError as with_time:
        try:
            return _Tracer(at_rest(model), input_shape, None).wiring()
        except InputError as without:
            is_closer = isinstance(with_time, _ForwardFails) and not isinstance(without, _ForwardFails)
            raise (without if is_closer else with_time) from with_time.__cause__


def joined(parts: Sequence[Part], signals: Mapping[int, np.ndarray], shape: Shape) -> np.ndarray:
    """What a block reads, from signals as (samples, *shape, steps)."""
    first = signals[parts[0].source]
    samples, steps = len(first), first.shape[-1]
    total = np.zeros((samples, math.prod(shape), steps), first.dtype)
    for part in parts:
        values = signals[part.source][:, part.channels].reshape(samples, -1, steps)
        total[:, part.start : part.start + values.shape[1]] += values
    return total.reshape(samples, *shape, steps)


class _Tracer:
    def __init__(self, model: nn.Module, input_shape: Shape, steps: int | None) -> None:
        self.model, self.input_shape, self.has_time = model, input_shape, steps is not None
        self.trails, self.rng = Trails(input_shape), np.random.default_rng(0)
        self.calls: list[Call] = []
        self.noise: dict[int, np.ndarray] = {}  # that sample of each call's probe, and of the input
        self.preprocessing: tuple[Operation, ...] = ()
        self.read: Any = None  # by the block that is running
        # The latest synapse outside a block: its output, its name, itself and its input.
        self.bare: tuple[Any, ...] = (None,)
        self.hooks = ExitStack()
        self.samples = self._watch("", model) + 2
        self.inputs = np.ones((self.samples, *input_shape, steps or 1), np.float32)
        self.inputs[_NOISE] = self._random(self.inputs.shape[1:])

    def _watch(self, name: str, module: nn.Module) -> int:
        """Hook the module and those within it, and count the ones that may become calls."""
        slayer = import_slayer()
        if computes(module):
            self.hooks.enter_context(module.register_forward_pre_hook(self._before_block))
            self.hooks.enter_context(module.register_forward_hook(partial(self._after_block, name)))
            return 1
        children = list(module.named_children())
        if name and not children:
            self.hooks.enter_context(module.register_forward_hook(partial(self.trails.name_after, name)))
        if isinstance(module, slayer.dendrite.Sigma):
            self.hooks.enter_context(module.register_forward_hook(self._after_sigma))
        if isinstance(module, slayer.synapse.layer.GenericLayer):
            self.hooks.enter_context(module.register_forward_hook(partial(self._after_synapse, name)))
            return 1
        return sum(self._watch(f"{name}.{own}".lstrip("."), child) for own, child in children)

    def wiring(self) -> Wiring:
        returned = self._run()
        if not self.calls:
            raise InputError("the model runs no SLAYER block. For a CNN, use `bench convert`")
        read = {part.source for call in self.calls for part in call.parts}
        ends = [index for index in range(len(self.calls)) if index not in read]
        outputs: list[int] = []
        names: list[str] = []
        for tensor in tensors_in(returned):
            trail = self.trails.of.get(tensor, Trail())
            size = tensor[0].numel() if tensor.shape[:1] == (self.samples,) else 0
            # A small result with no end of its own is a statistic, such as an event rate.
            has_end = any(index in ends and index not in outputs for index in trail.origins)
            if size and (has_end or all(size >= math.prod(self.calls[i].shape) for i in trail.origins)):
                outputs, names = [*outputs, *trail.origins], [*names, *trail.names * bool(trail.origins)]
        outputs = outputs or ends
        steps = None if self.has_time else self.noise[INPUT].shape[-1]
        return Wiring(
            self.input_shape,
            self.calls,
            self.preprocessing,
            [*dict.fromkeys(outputs)],
            [*dict.fromkeys(names)],
            steps,
        )

    def _run(self) -> Any:
        inputs = torch.tensor(self.inputs if self.has_time else self.inputs[..., 0])
        self.trails.of[inputs] = Trail()
        takes_mode = "mode" in inspect.signature(self.model.forward).parameters
        mode = {"mode": spiking_mode()} if takes_mode and any(map(is_bootstrap, self.model.modules())) else {}
        try:
            with self.hooks, torch.no_grad(), self.trails:
                return self.model(inputs, **mode)
        except InputError:
            raise
        except Exception as error:
            raise _ForwardFails(
                f"the model fails on an input of shape {shape_text(tuple(inputs.shape))}: "
                f"{type(error).__name__}: {error}"
            ) from error

    def _before_block(self, block: nn.Module, arguments: tuple[torch.Tensor]) -> torch.Tensor:
        """One silent sample is enough to give the block its shape."""
        self.read = arguments[0]
        return torch.zeros(1, *self.read.shape[1:], dtype=self.read.dtype)

    def _after_block(self, name: str, block: nn.Module, arguments: Any, result: Any) -> Any:
        if isinstance(result, tuple):  # with its event count
            return self._add(name, block, self.read, result[0]), *result[1:]
        return self._add(name, block, self.read, result)

    def _after_synapse(self, name: str, synapse: nn.Module, arguments: Any, output: torch.Tensor) -> None:
        self.bare = output, name, synapse, arguments[0]

    def _after_sigma(self, sigma: nn.Module, arguments: Any, output: torch.Tensor) -> torch.Tensor | None:
        if arguments[0] is not self.bare[0]:
            return None
        _, name, synapse, read = self.bare
        return self._add(name, output_block(synapse), read, output)

    def _add(self, name: str, block: nn.Module, read: torch.Tensor, output: torch.Tensor) -> torch.Tensor:
        """Record the call, and give its probe."""
        if any(call.name == name for call in self.calls):
            raise InputError(f"block {name} runs more than once in a forward pass")
        if read.ndim not in (3, 5):
            raise _ForwardFails(f"block {name} gets an input of shape {shape_text(tuple(read.shape))}")
        trail, index = self.trails.of.get(read, Trail()), len(self.calls)
        if not index:
            self.preprocessing = trail.operations
            noise = preprocessed(self.inputs[_NOISE:], trail.operations)
            self.noise[INPUT] = noise if self.has_time else noise.repeat(read.shape[-1], axis=-1)
        if not (parts := self._parts(read.detach().numpy())):
            raise InputError(
                f"the model's forward computes something before block {name} that NetX cannot hold "
                f"({', '.join(trail.names) or 'outside torch'}): a block may read the input after "
                "elementwise arithmetic, and channels of other blocks, added up or concatenated"
            )
        shape = tuple(output.shape[1:-1])
        self.calls.append(Call(name, block, parts, tuple(read.shape[1:-1]), shape))
        probe = np.zeros((self.samples, *output.shape[1:]), np.float32)
        probe[index].T[...] = np.arange(1, shape[0] + 1)
        probe[_NOISE] = self._random(probe.shape[1:])
        self.noise[index], tensor = probe[_NOISE:].copy(), torch.from_numpy(probe)
        self.trails.of[tensor] = Trail((index,))
        return tensor

    def _random(self, shape: Shape) -> np.ndarray:
        """Small and large values of both signs, in the steps of a graded event, which add up exactly."""
        return (self.rng.integers(-(2**20), 2**20, shape) >> self.rng.integers(0, 12, shape)) / 2**12

    def _parts(self, read: np.ndarray) -> tuple[Part, ...]:
        """None if the block reads anything else."""
        if len(read) != self.samples or read.shape[-1] != self.noise[INPUT].shape[-1]:
            return ()
        parts, ends, size = [], [0], read[0, ..., 0].size
        for source in reversed(range(len(self.calls))):
            numbers = np.nan_to_num(read[source, ..., 0] - read[_BLANK, ..., 0]).ravel().round()
            if (places := np.flatnonzero(numbers)).size:
                channels = range(int(numbers[places[0]]) - 1, int(numbers[places[-1]]))
                count, *pixels = self.calls[source].shape
                ends.append(int(places[0]) + len(channels) * math.prod(pixels))
                if not 0 <= channels.start < channels.stop <= count or ends[-1] > size:
                    return ()
                parts.append(Part(source, channels, int(places[0])))
        starts = [end for end in ends if end + math.prod(self.input_shape) <= size]
        for guess in parts, *([*parts, Part(INPUT, range(self.input_shape[0]), start)] for start in starts):
            if guess and np.allclose(
                joined(guess, self.noise, read.shape[1:-1]), read[_NOISE:], 1e-6, 1e-4, equal_nan=True
            ):
                return tuple(guess)
        return ()
