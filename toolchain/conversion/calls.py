"""Which kind of operation each torch function is: a move, an exact operation, or a step of a curve."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from toolchain.conversion.elementwise import Elementwise
from toolchain.conversion.lowering import Function, Lowering
from toolchain.conversion.operations import Operations
from toolchain.conversion.traced import Traced, over_the_same_parts
from toolchain.floating import FloatLayer
from toolchain.floating.building import Unsupported
from toolchain.support.modules import tensors_in

ALIASES = {
    "matmul": "mm",
    "add": "radd iadd",
    "sub": "isub",
    "mul": "rmul imul",
    "div": "truediv itruediv idiv",
    "clamp": "clip",
    "amax": "max",
    "dropout": "dropout1d dropout2d dropout3d",
}
METHOD_OF = {
    function: method  # a 1-D function shares the method of the 2-D one
    for method in dir(Operations)
    if not method.startswith("_")
    for function in (method, method.replace("2d", "1d"), *ALIASES.get(method, "").split())
}
MOVES = {
    *("view", "view_as", "reshape", "reshape_as", "flatten", "unflatten", "squeeze", "unsqueeze"),
    *("permute", "transpose", "movedim", "swapaxes", "T", "mT", "expand", "expand_as", "repeat_interleave"),
    *(
        "cat",
        "concat",
        "concatenate",
        "stack",
        "split",
        "split_with_sizes",
        "chunk",
        "tensor_split",
        "unbind",
    ),
    *("getitem", "setitem", "narrow", "select", "index_select"),
    *("channel_shuffle", "pixel_shuffle", "pixel_unshuffle"),
}
COPIES = {"contiguous", "clone", "detach", "data", "float", "double", "to", "type", "type_as", "cpu"}
CURVES = {
    "silu",
    "hardswish",
    "elu",
    "celu",
    "selu",
    "gelu",
    "mish",
    "softplus",
    "sigmoid",
    "tanh",
    "erf",
    "pow",
}
ARITHMETIC = {"add", "sub", "rsub", "mul", "div"}
SOFTMAXES = {"softmax", "log_softmax"}
READS_VALUES = {"item", "tolist", "numpy", "array", "bool", "int", "float"}


@dataclass(frozen=True)
class Call:
    """A call of a torch function, with a `Traced` in place of each tensor that depends on the input."""

    function: Callable[..., Any]
    name: str
    args: Sequence[Any]
    kwargs: dict[str, Any]
    inputs: list[Traced]
    module: str

    @property
    def method(self) -> str:
        return METHOD_OF.get(self.name, "")

    @property
    def only_moves(self) -> bool:
        return self.name in MOVES | COPIES

    def replacing(self, inputs: Sequence[Any]) -> "Call":
        new = dict(zip(self.inputs, inputs, strict=True))

        def replaced(argument: Any) -> Any:
            if type(argument) in (list, tuple):
                return type(argument)(map(replaced, argument))
            return new[argument] if isinstance(argument, Traced) else argument

        named = {key: replaced(value) for key, value in self.kwargs.items()}
        return replace(self, args=replaced(self.args), kwargs=named, inputs=list(inputs))

    def on(self, tensors: Sequence[Tensor]) -> Any:
        call = self.replacing(tensors)
        return self.function(*call.args, **call.kwargs)


class Calls:
    def __init__(self, lowering: Lowering) -> None:
        self.lowering, self.operations = lowering, Operations(lowering)

    def results(self, call: Call, tensors: Sequence[Tensor]) -> list[Traced]:
        """What the first of the call's results are in the graph. Any others are indices."""
        if not tensors or not tensors[0].is_floating_point():
            raise Unsupported("")
        if call.name in COPIES:
            return call.inputs[:1]
        if call.name in SOFTMAXES:
            return [replace(call.inputs[0], last=(call.name, call.module))]
        if call.name in MOVES:
            return self._moved(call)
        if call.name in CURVES or (call.method in vars(Elementwise) and call.method != "dropout"):
            return [self._elementwise(call)]
        return [self._exact(call)]

    def _moved(self, call: Call) -> list[Traced]:
        sets_constant = call.name == "setitem" and not isinstance(call.args[2], Traced)
        if sets_constant or any(each.is_floating_point() for each in tensors_in([call.args, call.kwargs])):
            raise Unsupported("with a tensor that does not depend on the input")
        inputs = call.inputs
        if len(inputs) > 1:
            inputs = over_the_same_parts([*map(self.lowering.settled, inputs)])
        given = [tensor.positions.clone(memory_format=torch.contiguous_format) for tensor in inputs]
        moved = call.on(given)
        moved = given[0] if call.name == "setitem" else moved
        like = replace(inputs[0], last=next((tensor.last for tensor in inputs if tensor.last), None))
        return [replace(like, positions=positions).without_unused_parts() for positions in tensors_in(moved)]

    def _exact(self, call: Call) -> Traced:
        if not call.method:
            raise Unsupported("")
        if call.method not in ARITHMETIC and call.inputs != [*call.args, *call.kwargs.values()][:1]:
            raise Unsupported("of two tensors that both depend on the input")
        self.operations.module = call.module or call.name
        try:
            return replace(getattr(self.operations, call.method)(*call.args, **call.kwargs), last=None)
        except TypeError:
            raise Unsupported("with these arguments") from None

    def _elementwise(self, call: Call) -> Traced:
        """Follows formulas in one value, so that x * sigmoid(x) is known for a curve, as `silu` is."""
        lowering, is_curve = self.lowering, call.name in CURVES
        has_constants = any(constant.numel() > 1 for constant in tensors_in([call.args, call.kwargs]))
        if not is_curve and (has_constants or call.method == "batch_norm" or _normalises(call)):
            return self._exact(call)
        call = call.replacing([lowering.compact(lowering.settled(tensor)) for tensor in call.inputs])
        formulas = None if has_constants else self._formulas(call)
        if formulas is None:
            return self._exact(call)
        is_curve |= call.method in ("mul", "div") and len(call.inputs) > 1
        if is_curve or any(part in lowering.curves for tensor in call.inputs for part in tensor.parts):
            parts = tuple(replace(base, name=base.name or call.module) for base, _ in formulas)
            lowering.curves |= dict.fromkeys(parts)
        else:
            parts = tuple(
                replace(part) if part in call.inputs[0].parts else part for part in self._exact(call).parts
            )
        lowering.formulas |= zip(parts, formulas, strict=True)
        if call.name == "sigmoid":
            lowering.sigmoids |= zip(parts, call.inputs[0].parts, strict=True)
        return Traced(parts, call.inputs[0].positions)

    def _formulas(self, call: Call) -> list[tuple[FloatLayer, Function]] | None:
        """Each part of the result as a function of one earlier value, if all the inputs come from that."""
        first, formulas = call.inputs[0], []
        if any(
            each.sizes != first.sizes or not torch.equal(each.positions, first.positions)
            for each in call.inputs
        ):
            return None
        for parts in zip(*(tensor.parts for tensor in call.inputs), strict=True):
            bases, steps = zip(
                *(self.lowering.formulas.get(part, (part, torch.clone)) for part in parts), strict=True
            )
            if len(set(bases)) > 1:
                return None
            formulas.append((bases[0], _composed(call, steps)))
        return formulas


def _normalises(call: Call) -> bool:
    return call.method in ARITHMETIC and [bool(tensor.normalisation) for tensor in call.inputs] == [True]


def _composed(call: Call, steps: Sequence[Function]) -> Function:
    return lambda values: call.on([step(values) for step in steps]).reshape(values.shape)
