"""Floating-point numbers for kernels, beside the whole numbers of `lanes`."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from toolchain.support.lanes import BUILDER, Value

DOUBLE = ir.DoubleType()


def _binary(instruction: str, swapped: bool = False) -> Callable[[Any, Any], "Real"]:
    def apply(*pair: Any) -> "Real":
        return Real(getattr(BUILDER.get(), instruction)(*_operands(*pair)[:: -1 if swapped else 1]))

    return apply


def _comparison(symbol: str) -> Callable[[Any, Any], Value]:
    return lambda *pair: Value(BUILDER.get().fcmp_ordered(symbol, *_operands(*pair)))


def _operands(*numbers: Any) -> list[ir.Value]:
    return [real(number).llvm for number in numbers]


class Real:
    """A number of 64 bits."""

    def __init__(self, llvm: ir.Value) -> None:
        self._llvm = llvm

    @property
    def llvm(self) -> ir.Value:
        return self._llvm

    __add__ = __radd__ = _binary("fadd")
    __mul__ = __rmul__ = _binary("fmul")
    __sub__, __rsub__ = _binary("fsub"), _binary("fsub", swapped=True)
    __truediv__, __rtruediv__ = _binary("fdiv"), _binary("fdiv", swapped=True)
    __lt__, __le__ = _comparison("<"), _comparison("<=")
    __gt__, __ge__ = _comparison(">"), _comparison(">=")

    def whole(self) -> Value:
        """Rounded toward zero."""
        return Value(BUILDER.get().fptosi(self.llvm, ir.IntType(64)))


class RealVariable(Real):
    """One that a loop or a `when` changes."""

    def __init__(self, first: Any) -> None:
        self._place = cgutils.alloca_once(BUILDER.get(), DOUBLE)
        self.set(first)

    @property
    def llvm(self) -> ir.Value:
        return BUILDER.get().load(self._place)

    def set(self, value: Any) -> None:
        BUILDER.get().store(real(value).llvm, self._place)


def real(number: Real | Value | float) -> Real:
    if isinstance(number, Value):
        return Real(BUILDER.get().sitofp(number.llvm, DOUBLE))
    return number if isinstance(number, Real) else Real(DOUBLE(float(number)))


def _function(name: str) -> Callable[..., Real]:
    def call(*numbers: Any) -> Real:
        builder, signature = BUILDER.get(), ir.FunctionType(DOUBLE, [DOUBLE] * len(numbers))
        function = cgutils.get_or_insert_function(builder.module, signature, name)
        return Real(builder.call(function, _operands(*numbers)))

    return call


sqrt, exp, log, power, floor, ceil, least, greatest = (
    _function(f"llvm.{name}.f64")
    for name in ("sqrt", "exp", "log", "pow", "floor", "ceil", "minnum", "maxnum")
)
acos, atan2 = _function("acos"), _function("atan2")
