"""What kernels are written in: whole numbers, vectors of them, arrays and loops.

A kernel is a Python function that runs once, while Numba compiles it. Each operation on a `Value` then adds
an instruction to the compiled code. Python's own `if` and `for` leave no trace there, so they fit the code to
a kind of layer, whereas `when` and `loop` decide as it runs. Nothing checks bounds.
"""

import operator
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from llvmlite import ir
from numba.core import cgutils

LANE_BITS = 5
LANES = 1 << LANE_BITS
"""The neurons that are stepped together."""

BUILDER: ContextVar[ir.IRBuilder] = ContextVar("builder")
"""Where the kernel that is being compiled goes."""

Number = Any
"""A `Value`, or an int. Records of arguments hold ints in Python, and values in a kernel."""


def _type(bits: int, lanes: int = 0) -> ir.Type:
    return ir.VectorType(ir.IntType(bits), lanes) if lanes else ir.IntType(bits)


def _binary(instruction: str, *symbol: str, swapped: bool = False) -> Callable:
    def apply(*pair: Number) -> "Value":
        return Value(getattr(BUILDER.get(), instruction)(*symbol, *_alike(*pair)[:: -1 if swapped else 1]))

    return apply


class Value:
    """A signed number of 64 bits, or lanes of narrower ones, which wrap at their own width.

    A number stands for every lane. A comparison gives one bit in each lane, and `//` rounds toward zero.
    """

    def __init__(self, llvm: ir.Value) -> None:
        self._llvm, kind = llvm, llvm.type
        self.bits, self.lanes = getattr(kind, "element", kind).width, getattr(kind, "count", 0)

    @property
    def llvm(self) -> ir.Value:
        return self._llvm

    __add__ = __radd__ = _binary("add")
    __mul__ = __rmul__ = _binary("mul")
    __and__, __or__, __floordiv__ = _binary("and_"), _binary("or_"), _binary("sdiv")
    __sub__, __rsub__ = _binary("sub"), _binary("sub", swapped=True)
    __lshift__, __rlshift__ = _binary("shl"), _binary("shl", swapped=True)
    __rshift__, __rrshift__ = _binary("ashr"), _binary("ashr", swapped=True)
    __lt__, __le__ = _binary("icmp_signed", "<"), _binary("icmp_signed", "<=")
    __gt__, __ge__ = _binary("icmp_signed", ">"), _binary("icmp_signed", ">=")
    __eq__, __ne__ = _binary("icmp_signed", "=="), _binary("icmp_signed", "!=")
    exceeds_unsigned = _binary("icmp_unsigned", ">")

    def __bool__(self) -> bool:
        raise TypeError("a kernel decides by `when` or `where`")

    def to(self, bits: int, signed: bool = True) -> "Value":
        """Widened, or cut to its low bits."""
        builder = BUILDER.get()
        resize = builder.trunc if bits < self.bits else builder.sext if signed else builder.zext
        return Value(resize(self.llvm, _type(bits, self.lanes)))

    def view(self, bits: int) -> "Value":
        """The same bytes in lanes of another width."""
        return Value(BUILDER.get().bitcast(self.llvm, _type(bits, self.bits * self.lanes // bits)))

    def take(self, lanes: Iterable[int], following: "Value | None" = None) -> "Value":
        """These lanes, counted on through a `following` vector."""
        order, own = list(lanes), self.llvm
        other = own if following is None else following.llvm
        return Value(BUILDER.get().shuffle_vector(own, other, _type(32, len(order))(order)))

    def split(self, lanes: int) -> list["Value"]:
        return [self.take(range(start, start + lanes)) for start in range(0, self.lanes, lanes)]

    def lane(self, index: Number) -> "Value":
        return Value(BUILDER.get().extract_element(self.llvm, constant(index).llvm))


class Variable(Value):
    """A value that a loop or a `when` changes."""

    def __init__(self, first: Number) -> None:
        super().__init__(constant(first).llvm)
        self._place = cgutils.alloca_once(BUILDER.get(), self._llvm.type)
        self.set(first)

    @property
    def llvm(self) -> ir.Value:
        return BUILDER.get().load(self._place)

    def set(self, value: Number) -> "Variable":
        BUILDER.get().store(spread(value, self.bits, self.lanes).llvm, self._place)
        return self

    def __iadd__(self, other: Number) -> "Variable":  # type: ignore[misc]
        return self.set(self + other)


def constant(number: Number) -> Value:
    return number if isinstance(number, Value) else Value(_type(64)(int(number)))


def spread(number: Number, bits: int, lanes: int) -> Value:
    """A number in every lane. A vector stays as it is."""
    if (value := constant(number)).lanes:
        return value
    if not lanes:
        return value.to(bits)
    first = BUILDER.get().insert_element(_type(bits, lanes)(None), value.to(bits).llvm, _type(32)(0))
    return Value(BUILDER.get().shuffle_vector(first, first, _type(32, lanes)(None)))


def counting(bits: int, lanes: int) -> Value:
    """0, 1, 2 and so on."""
    return Value(_type(bits, lanes)(list(range(lanes))))


def _alike(*numbers: Number, bits: int = 0, lanes: int = 0) -> list[ir.Value]:
    model = max(map(constant, numbers), key=lambda value: (value.lanes, value.bits))
    if model.lanes or not lanes:
        bits, lanes = model.bits, model.lanes
    return [spread(number, bits, lanes).llvm for number in numbers]


def where(condition: Value, chosen: Number, other: Number) -> Value:
    return Value(BUILDER.get().select(condition.llvm, *_alike(chosen, other, bits=32, lanes=condition.lanes)))


def smaller(one: Number, other: Number) -> Value:
    return where(one < other, one, other)


def larger(one: Number, other: Number) -> Value:
    return where(one > other, one, other)


def folded(vector: Value, lanes: int, combine: Callable = operator.add) -> Value:
    """With its halves combined until so many lanes are left."""
    return (
        vector if vector.lanes <= lanes else folded(combine(*vector.split(vector.lanes // 2)), lanes, combine)
    )


def reduced(vector: Value, combine: Callable = operator.add) -> Value:
    return folded(vector, 1, combine).lane(0).to(64)


def bits_of(mask: Value) -> Value:
    """A comparison's lanes as one number, with lane 0 in the lowest bit."""
    return Value(BUILDER.get().bitcast(mask.llvm, _type(mask.lanes))).to(64, signed=False)


def count_ones(number: Value) -> Value:
    return Value(BUILDER.get().ctpop(number.llvm))


def lowest_one(number: Value) -> Value:
    return Value(BUILDER.get().cttz(number.llvm, cgutils.true_bit))


@dataclass(frozen=True)
class Array:
    """Signed items of `bits` each. Adding a number skips so many, and one item reads as 64 bits."""

    start: ir.Value
    bits: int

    @classmethod
    def at(cls, address: Value, bits: int) -> "Array":
        return cls(BUILDER.get().inttoptr(address.llvm, _type(bits).as_pointer()), bits)

    @property
    def address(self) -> Value:
        return Value(BUILDER.get().ptrtoint(self.start, _type(64)))

    def view(self, bits: int) -> "Array":
        return Array(self._pointer(0, _type(bits)), bits)

    def __add__(self, items: Number) -> "Array":
        return Array(BUILDER.get().gep(self.start, [constant(items).llvm]), self.bits)

    def _pointer(self, index: Number, kind: ir.Type) -> ir.Value:
        return BUILDER.get().bitcast((self + index).start, kind.as_pointer())

    def __getitem__(self, index: Number) -> Value:
        return self.load(index, 0).to(64)

    def load(self, index: Number, lanes: int = LANES) -> Value:
        return Value(BUILDER.get().load(self._pointer(index, _type(self.bits, lanes)), align=1))

    def __setitem__(self, index: Number, value: Number) -> None:
        """A vector fills as many items as it has lanes."""
        fitted = constant(value).to(self.bits).llvm
        BUILDER.get().store(fitted, self._pointer(index, fitted.type), align=1)

    def merge(self, index: Number, how: str, number: Number) -> Value:
        """Take the `add`, `min` or `max` of an item and a number, among threads. Gives the item before."""
        given = constant(number).to(self.bits).llvm
        return Value(BUILDER.get().atomic_rmw(how, (self + index).start, given, "acq_rel")).to(64)

    def merged(self, index: Number) -> Value:
        """An item that other threads `merge` into. What they wrote before that is then in view."""
        return Value(BUILDER.get().load_atomic((self + index).start, "acquire", self.bits // 8)).to(64)


def call(address: Value, *arguments: Value) -> Value:
    """Compiled code that takes and gives numbers of 64 bits."""
    signature = ir.FunctionType(_type(64), [_type(64)] * len(arguments))
    code = BUILDER.get().inttoptr(address.llvm, signature.as_pointer())
    return Value(BUILDER.get().call(code, [argument.llvm for argument in arguments]))


def when(condition: Value, rarely: bool = False) -> AbstractContextManager:
    return BUILDER.get().if_then(condition.llvm, likely=False if rarely else None)


def repeat_while(condition: Callable[[], Value]) -> Iterator[None]:
    builder = BUILDER.get()
    test, body, after = (builder.append_basic_block() for _ in range(3))
    builder.branch(test)
    builder.position_at_end(test)
    builder.cbranch(condition().llvm, body, after)
    builder.position_at_end(body)
    yield
    # LLVM would unroll each loop in several ways, which only makes compiling slow.
    as_written = builder.module.add_metadata(["llvm.loop.disable_nonforced"])
    mark = ir.MDValue(builder.module, [], name=str(len(builder.module.metadata)))
    mark.operands = mark, as_written
    builder.branch(test).set_metadata("llvm.loop", mark)
    builder.position_at_end(after)


def loop(start: Number, stop: Number, step: Number = 1) -> Iterator[Value]:
    """As `range`, with a positive step."""
    index = Variable(start)
    for _ in repeat_while(lambda: index < stop):
        yield Value(index.llvm)
        index.set(index + step)
