"""Functions that are written in `lanes` and called with NumPy arrays.

Numba compiles them five times sooner than the same loops in plain Python, and a first run waits for that.
"""

import hashlib
import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from toolchain.support.compiling import cached_callback, cached_kernel
from toolchain.support.lanes import BUILDER, Array, Value, constant, loop
from toolchain.support.reals import DOUBLE, Real, real

PROCESSOR = cpu_target.target_context.codegen().magic_tuple()  # its family, its name and its features
_BY_NAME: dict[str, Callable] = {}


@dataclass(frozen=True)
class Tensor:
    """What a kernel sees of an array in C order, of signed numbers. Fewer indices than axes give a part."""

    start: ir.Value
    shape: tuple[Value, ...]

    @property
    def length(self) -> Value:
        return self.shape[0]

    @property
    def flat(self) -> Array:
        """For loading and storing vectors."""
        return Array(self.start, self.start.type.pointee.width)

    def _part(self, indices: Any) -> "Tensor":
        indices = indices if isinstance(indices, tuple) else (indices,)
        offset = constant(indices[0])
        for axis, size in enumerate(self.shape[1:], 1):
            offset = offset * size + indices[axis] if axis < len(indices) else offset * size
        return Tensor(BUILDER.get().gep(self.start, [offset.llvm]), self.shape[len(indices) :])

    def __getitem__(self, indices: Any) -> Any:
        part = self._part(indices)
        return part if part.shape else _number(BUILDER.get().load(part.start))

    def __setitem__(self, indices: Any, number: Any) -> None:
        builder, place = BUILDER.get(), self._part(indices).start
        if isinstance(kind := place.type.pointee, ir.IntType):
            builder.store(constant(number).to(kind.width).llvm, place)
        else:
            builder.store(builder.fptrunc(real(number).llvm, kind), place)


def stretches(length: Value, lanes: int) -> Iterator[tuple[Value, int]]:
    """Loop over whole vectors, and then over the items left. Gives where each starts, and its lanes."""
    whole = length & -lanes
    yield from ((start, lanes) for start in loop(0, whole, lanes))
    yield from ((start, 0) for start in loop(whole, length))


def sources_of(*files: Path) -> bytes:
    """A digest of what a kernel is written in. Read it on import, in case the package is upgraded in a run.

    Numba's cache watches this file alone, but it is also keyed by a function's closure, which holds this.
    """
    language = (Path(__file__).with_stem(stem) for stem in ("kernels", "lanes", "reals"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, (*files, *language)))).digest()


def _enrolled(write: Callable, title: str, variant: object) -> str:
    """A name, and so a cache file, of its own: two processes could mix up the entries of a shared one."""
    name = f"{title}_{hashlib.sha256(repr((variant, PROCESSOR)).encode()).hexdigest()[:16]}"
    _BY_NAME[name] = write
    return name


def kernel(write: Callable) -> Callable[..., int]:
    """The function takes arrays as `Tensor`s, numbers and tuples of both, and may return a whole number."""
    beside = sorted(Path(inspect.getfile(write)).parent.glob("*.py"))
    name, sources = _enrolled(write, write.__name__, write.__module__), sources_of(*beside)

    def call(*arguments: Any) -> int:
        sources  # noqa: B018
        return _body(name, arguments)  # type: ignore[call-arg]

    call.__qualname__ = name
    return cached_kernel(_nrt=False, no_cfunc_wrapper=True)(call)


def callback(write: Callable, title: str, variant: object, sources: bytes) -> Any:
    """A function of two numbers, compiled now. Other kernels `call` its `address`."""
    name = _enrolled(write, title, variant)

    def call(first: int, second: int) -> int:
        sources  # noqa: B018
        return _body(name, (first, second))  # type: ignore[call-arg]

    call.__qualname__ = name
    return cached_callback(call, (types.int64, types.int64), types.int64)


@intrinsic(prefer_literal=True)
def _body(_: Any, name: Any, arguments: Any) -> Any:
    def build(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        BUILDER.set(builder)
        result = _BY_NAME[name.literal_value](*_argument(context, arguments, values[1]))
        return constant(0 if result is None else result).llvm

    return types.int64(name, arguments), build


def _argument(context: Any, kind: Any, value: ir.Value) -> Any:
    builder = BUILDER.get()
    if isinstance(kind, types.Tuple | types.UniTuple):
        return [
            _argument(context, *each)
            for each in zip(kind.types, cgutils.unpack_tuple(builder, value), strict=True)
        ]
    if not isinstance(kind, types.Array):
        return _number(value)
    if kind.layout != "C":
        raise TypeError("a kernel takes arrays in C order")
    array = context.make_array(kind)(context, builder, value)
    return Tensor(array.data, tuple(map(Value, cgutils.unpack_tuple(builder, array.shape))))


def _number(value: ir.Value) -> Value | Real:
    if isinstance(value.type, ir.IntType):
        return Value(value).to(64)
    return Real(BUILDER.get().fpext(value, DOUBLE))
