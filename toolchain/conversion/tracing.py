"""From any torch module to a graph, by running it on one sample and following each function that it calls."""

import re
from collections import defaultdict
from collections.abc import Callable, Container, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from toolchain.conversion.calls import READS_VALUES, SOFTMAXES, Call, Calls
from toolchain.conversion.lowering import Lowering
from toolchain.conversion.rounding import Unrounded
from toolchain.conversion.traced import Traced
from toolchain.floating import Graph
from toolchain.floating.building import Unsupported
from toolchain.floating.folding import output_of
from toolchain.network import INPUT
from toolchain.support.errors import InputError
from toolchain.support.modules import tensors_in

SAMPLED_VALUES = 2**19  # of the input: fewer samples are fitted and checked where they hold more
TOLERANCES = (0.02, 0.01, 0.005, 0.002)  # of each curve's pieces, tried in turn
WANTED_CURVE_ERROR = 0.02  # at the outputs, over their spread
MOST_CURVE_ERROR = 0.25
SHAPE_ONLY = re.compile(r"(zeros|ones|full|empty)_like|new_(zeros|ones|full|empty|tensor)")


@torch.no_grad()
def trace(model: nn.Module, samples: Tensor, signed: bool = False) -> tuple[Graph, str]:
    """The graph of a model in eval mode, checked on these samples, and any last softmax left out.

    Curves are fitted to half of them and measured on the rest. With `signed`, hidden layers may be linear.
    """
    affordable = max(SAMPLED_VALUES // samples[0].numel(), 2)
    model, checked = Unrounded(model, samples), samples[len(samples) // 2 :][:affordable]
    fitted = samples[: max(len(samples) // 2, 1)][:affordable]
    tracer = _Tracer(Lowering(fitted, signed, tolerance=None))
    graph = tracer.graph(model, samples[:1])
    if shared := tracer.shared_results():
        graph = _Tracer(Lowering(fitted, signed, tolerance=None), shared).graph(model, samples[:1])
    with WithoutSoftmax():
        expected = model(checked.clone()).reshape(len(checked), -1).numpy()
    if not np.isfinite(expected).all():
        raise InputError("the model's output holds NaN or infinity")
    ours = graph(checked.numpy())
    if ours.shape != expected.shape or np.linalg.norm(ours - expected) > 1e-3 * np.linalg.norm(expected):
        raise InputError(
            "the model does more than tracing can follow, such as mixing the samples of a batch, or changing "
            "a view of a tensor in place"
        )
    for tolerance in TOLERANCES if tracer.lowering.has_curves else ():
        graph = _Tracer(Lowering(fitted, signed, tolerance), shared).graph(model, samples[:1])
        error = np.sqrt(np.square(graph(checked.numpy()) - expected).mean()) / (_spread(expected) or 1)
        graph = replace(graph, curve_error=float(error))
        if error <= WANTED_CURVE_ERROR:
            break
    if graph.curve_error > MOST_CURVE_ERROR:
        raise InputError(
            f"straight pieces in place of the model's curved activations change its outputs by "
            f"{graph.curve_error:.0%} of their spread: train it with ReLU or leaky ReLU, which are exact"
        )
    return graph, tracer.softmax


def _spread(outputs: np.ndarray) -> float:
    """From sample to sample, since much of an output may be its bias, unless they hardly differ."""
    between = float(np.sqrt(outputs.var(axis=0).mean()))
    return max(between, float(outputs.std()) / 100) if between else float(outputs.std())


def refusal(blockers: dict[str, list[str]]) -> InputError:
    """For each operation that stands in the way, the modules that use it."""
    lines = []
    for what, modules in blockers.items():
        names = ", ".join(filter(None, dict.fromkeys(modules)))
        lines.append(f"{what} (in {names})" if names else what)
    if len(lines) == 1:
        return InputError(f"cannot convert {lines[0]}: see docs/operations.md")
    return InputError("\n  ".join(["cannot convert these operations (see docs/operations.md):", *lines]))


class WithoutSoftmax(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        return args[0] if func.__name__ in SOFTMAXES else func(*args, **(kwargs or {}))


class _Tracer(TorchFunctionMode):
    """After an operation that cannot be converted it goes on with a stand-in, to find all the others."""

    def __init__(self, lowering: Lowering, shared: Container[int] = ()) -> None:
        super().__init__()
        self.lowering, self.calls = lowering, Calls(lowering)
        self.traced: dict[int, tuple[Tensor, Traced]] = {}  # holding the tensor keeps its id its own
        self.readers: dict[Traced, set[int | None]] = {}  # of each result so far, by the call's number
        self.shared = shared
        self.modules = [""]
        self.blockers: dict[str, list[str]] = defaultdict(list)
        self.softmax = ""

    def graph(self, model: nn.Module, example: Tensor) -> Graph:
        example = example.clone()
        self._record(example, self.lowering.input)
        with ExitStack() as stack:
            for name, module in _users_own(model).named_modules():
                entering = self._entering(getattr(module, "name_in_file", name))
                stack.enter_context(module.register_forward_pre_hook(entering))
                stack.enter_context(module.register_forward_hook(self._leaving))
            with self:
                output = model(example)
        last = self._known(output)
        if isinstance(last, Traced) and last.last and last.last[0] not in SOFTMAXES:
            self._block(*last.last)
        if self.blockers:
            raise refusal(self.blockers)
        if not isinstance(last, Traced) or last.normalisation:
            raise InputError("the model has no conv or linear layer between its input and its output")
        self.softmax = last.last[0] if last.last else ""
        try:
            return self.lowering.graph(last)
        except Unsupported as reason:
            raise refusal({f"an output {reason}": []}) from None

    def shared_results(self) -> set[int]:
        """The numbers of those with more readers than it takes layers to hold them."""
        layers = 1 if self.lowering.builder.signed else 2
        return {
            number
            for number, (result, readers) in enumerate(self.readers.items())
            if len(readers) > layers and any(map(self.lowering.is_costly, result.parts))
        }

    def _entering(self, name: str) -> Callable[..., None]:
        return lambda *_: self.modules.append(name)

    def _leaving(self, *_: Any) -> None:
        self.modules.pop()

    def __torch_function__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        result = func(*args, **kwargs)
        name = func.__name__.strip("_")
        name = func.__self__.__name__ if name == "get" else name  # a property, such as `shape` or `T`
        inputs = [self._known(tensor) for tensor in tensors_in([args, kwargs]) if id(tensor) in self.traced]
        results = list(tensors_in(args[0] if name == "setitem" else result))
        if not inputs or not (results or name in READS_VALUES) or SHAPE_ONLY.fullmatch(name):
            return result
        named = {key: self._known(value) for key, value in kwargs.items()}
        call = Call(
            func, name.removesuffix("_with_indices"), self._known(args), named, inputs, self.modules[-1]
        )
        for last in (tensor.last for tensor in inputs if tensor.last and not call.only_moves):
            self._block(f"{last[0]} before the model's end" if last[0] in SOFTMAXES else last[0], last[1])
        try:
            followed = self.calls.results(call, results)
        except Unsupported as reason:
            self._block(f"{call.name} {reason}".strip(), call.module)
            followed = [_stand_in(tensor, inputs[0]) for tensor in results]
        is_formula = bool(followed) and followed[0].parts[0] in self.lowering.formulas and not call.only_moves
        for tensor in inputs:  # all the steps of a formula are one reader
            self.readers[tensor].add(None if is_formula else len(self.readers))
        for tensor, traced in zip(results, followed, strict=False):
            self._record(tensor, traced)
        for indices in results[len(followed) :]:
            self._record(
                indices,
                replace(_stand_in(indices, inputs[0]), last=(f"the indices of {call.name}", call.module)),
            )
        return result

    def _block(self, what: str, module: str) -> None:
        self.blockers[what].append(module)
        self.lowering.settled(self.lowering.input)
        self.lowering.builder.sent.clear()  # they are no values of a stand-in

    def _known(self, argument: Any) -> Any:
        if type(argument) in (list, tuple):
            return type(argument)(map(self._known, argument))
        return self.traced[id(argument)][1] if id(argument) in self.traced else argument

    def _record(self, tensor: Tensor, traced: Traced) -> None:
        traced = self.lowering.shared(traced) if len(self.readers) in self.shared else traced
        traced = replace(traced, positions=traced.positions.reshape(tensor.shape))
        self.traced[id(tensor)], self.readers[traced] = (tensor, traced), set()


def _users_own(model: Any) -> nn.Module:
    """Without the toolchain's wrappers, so that modules have the names that the user knows."""
    is_wrapper = type(model).__module__.startswith("toolchain.") and hasattr(model, "model")
    return _users_own(model.model) if is_wrapper else model


def _stand_in(tensor: Tensor, given: Traced) -> Traced:
    """Laid out as the operation's input was, where it can be, so that what follows is not blamed for it."""
    if given.positions.shape == tensor.shape and given.is_whole:
        return Traced(tuple(output_of(INPUT, part.shape) for part in given.parts), given.positions)
    shape = tuple(tensor.shape[1:]) if tensor.shape[:1] == (1,) else ()
    grid = {2: (*shape[:1], 1, *shape[1:]), 3: shape}.get(len(shape), (tensor.numel(),))
    return Traced.of(output_of(INPUT, grid))
