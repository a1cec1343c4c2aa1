"""What a model's forward computes outside its blocks, which is the host's share of the work."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from toolchain.network import Encoding, Shape
from toolchain.network.preprocessing import FUNCTIONS, Operation
from toolchain.support.modules import tensors_in

# torch's names for the functions of an `Operation`, where they differ, each with the constant that it implies
_ALIASES: dict[str, tuple[Any, ...]] = {
    "sub": ("subtract",),
    "mul": ("multiply",),
    **dict.fromkeys(("div", "truediv", "true_divide"), ("divide",)),
    **dict.fromkeys(("int", "long"), ("trunc",)),
    "neg": ("multiply", -1),
    "pow": ("power",),
    "square": ("power", 2),
    "relu": ("maximum", 0),
    "clamp_min": ("maximum",),
    "clamp_max": ("minimum",),
    "round": ("rint",),
    "gt": ("greater",),
    "ge": ("greater_equal",),
    "lt": ("less",),
    "le": ("less_equal",),
    "ne": ("not_equal",),
    "bool": ("not_equal", 0),
}


@dataclass(frozen=True)
class Trail:
    """How a tensor came about."""

    origins: tuple[int, ...] = ()  # the calls of blocks that it depends on
    names: tuple[str, ...] = ()  # the functions and modules since then
    operations: tuple[Operation, ...] = ()  # those of them that an encoding can hold


class Trails(TorchFunctionMode):
    """While it is entered, whatever is computed from a tensor in `of` gets a trail there too."""

    def __init__(self, input_shape: Shape) -> None:
        super().__init__()
        self.of: Any = WeakIdKeyDictionary()
        self._input_shape = input_shape

    def __torch_function__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, func.__name__.strip("_")
        # Intel's YOLO-KP takes the abs of booleans, which torch has only on a GPU.
        result = args[0] if name == "abs" and args[0].dtype == torch.bool else func(*args, **kwargs)
        trails = [self.of[each] for each in tensors_in([args, kwargs]) if each in self.of]
        for tensor in tensors_in(args[0] if name == "setitem" else result) if trails else ():
            operations = trails[0].operations
            if len(trails) == 1 and not trails[0].origins:
                operations += tuple(self._operations(name, args, kwargs, tensor))
            origins = dict.fromkeys(origin for trail in trails for origin in trail.origins)
            names = dict.fromkeys([*(earlier for trail in trails for earlier in trail.names), name])
            self.of[tensor] = Trail(tuple(origins), tuple(names), operations)
        return result

    def name_after(self, name: str, module: Any, arguments: tuple, result: Any) -> None:
        """A forward hook, by which a module's own name stands for the functions that it called."""
        if all(torch.is_tensor(each) and each in self.of for each in (result, *arguments[:1])) and arguments:
            names = *self.of[arguments[0]].names, f"{name} ({type(module).__name__})"
            self.of[result] = replace(self.of[result], names=names)

    def _operations(self, name: str, args: Sequence[Any], kwargs: Any, result: Any) -> Iterator[Operation]:
        """A first guess, which the caller checks against the values."""
        constants = [each for each in args if not (torch.is_tensor(each) and each in self.of)]
        is_swapped = name in ("rsub", "rdiv", "rtruediv") or bool(constants and constants[0] is args[0])
        if name[1:] in ("add", "sub", "mul", "div", "truediv"):  # as in iadd and radd
            name = name[1:]
        function, *constants = (*_ALIASES.get(name, (name,)), *constants)
        steps: list[tuple[str, Any]] = []
        if name in ("clamp", "clip"):
            bounds = dict(zip(("min", "max"), constants, strict=False)) | kwargs
            steps = [("maximum", bounds.get("min")), ("minimum", bounds.get("max"))]
            steps = [step for step in steps if step[1] is not None]
        elif is_swapped and function == "subtract":
            steps = [("multiply", -1), ("add", constants[0])]
        elif is_swapped and function == "divide":
            steps = [("power", -1), ("multiply", constants[0])]
        elif function in FUNCTIONS and FUNCTIONS[function].nin == 1:
            yield Operation(function)
        elif function in FUNCTIONS and constants:
            steps = [(function, constants[0])]
        if steps and result.ndim and result[0].numel() % math.prod(self._input_shape) == 0:
            for function, constant in steps:
                values = torch.as_tensor(constant, dtype=torch.float64).detach().broadcast_to(result.shape)
                yield Operation.of(function, values[0].reshape(*self._input_shape, -1)[..., 0].numpy())


def followed_by(encoding: Encoding, operations: Sequence[Operation], input_shape: Shape) -> Encoding:
    """The encoding that goes on to do these. Shifts and scales at the end become its mean and std."""
    given = Operation("subtract", encoding.mean), Operation("divide", encoding.std)
    kept = [*encoding.operations, *(given if encoding.standardises else ()), *operations]
    mean, std = np.zeros(1), np.ones(1)
    while encoding.kind != "raw" and kept and len(kept[-1].constant) in (1, input_shape[0]):
        function, constant = kept[-1].function, np.array(kept[-1].constant)
        if function in ("add", "subtract"):
            mean = mean + (constant if function == "subtract" else -constant)
        elif function in ("multiply", "divide") and constant.all():
            divisor = constant if function == "divide" else 1 / constant
            mean, std = mean * divisor, std * divisor
        else:
            break
        kept.pop()
    return replace(encoding, operations=tuple(kept), mean=tuple(mean.tolist()), std=tuple(std.tolist()))
