"""A kernel with its arguments. Numba compiles it for each kind of arguments that it meets, and keeps that.

Whole numbers and arrays reach the compiled code as it runs, and so do named tuples of them. An array's type
and any other argument, such as a flag or a frozen dataclass, are fixed in it.
"""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from toolchain.engine import machine
from toolchain.support.kernels import callback, sources_of
from toolchain.support.lanes import Array, Number, Value, when

SOURCES = sources_of(*sorted(Path(__file__).parent.rglob("*.py")))

Buffer = Any
"""A NumPy array or a `Socket` in Python, and an `Array` in a kernel."""


class Turn(NamedTuple):
    """A kernel's first argument: the share of the work that it is called for."""

    part: Number  # of its task
    sample: Number  # of the call
    step: Number  # the first one, within the sample
    moment: Number  # the same, counted on through the samples of the call
    slot: Number  # the same, within the span
    steps: Number
    at_rest: Number  # the neurons start from rest
    input_steps: Number
    # Addresses of the thread's own scratch space.
    drive: Number
    cells: Number


class Gate(NamedTuple):
    """An operation is skipped while `watched[0]` is below `least`."""

    watched: Buffer
    least: Number


OPEN = Gate(np.zeros(1, np.int32), 0)


class Socket:
    """Stands for an array that changes from call to call."""

    def __init__(self, dtype: Any) -> None:
        self.dtype, self.address = np.dtype(dtype), np.zeros(1, np.int64)

    def plug(self, array: np.ndarray) -> None:
        self.address[0] = array.ctypes.data


class Operation:
    """`words` are the address of the compiled code, then the gate and the arguments."""

    def __init__(self, kernel: Callable, *arguments: Any, gate: Gate = OPEN) -> None:
        self._alive = gate, *arguments
        words: list[int] = []
        kinds = tuple(_kind(argument, words) for argument in self._alive)
        self.words = np.array(
            [_compiled(kernel, kinds, machine.VECTOR_BYTES, machine.FEATURES).address, *words], np.int64
        )

    @property
    def address(self) -> int:
        return self.words.ctypes.data


def _kind(argument: Any, words: list[int]) -> tuple:
    """What of an argument is fixed. The rest is added to `words`."""
    if isinstance(argument, np.ndarray):
        words.append(argument.ctypes.data)
        return "array", 8 * argument.itemsize
    if isinstance(argument, Socket):
        words.append(argument.address.ctypes.data)
        return "socket", 8 * argument.dtype.itemsize
    if isinstance(argument, int | np.integer) and not isinstance(argument, bool):
        words.append(int(argument))
        return ("number",)
    if hasattr(argument, "_fields"):
        return "record", type(argument), tuple(_kind(field, words) for field in argument)
    return "fixed", argument


def _within_kernel(kind: tuple, words: Iterator[Value]) -> Any:
    match kind:
        case "array", bits:
            return Array.at(next(words), bits)
        case "socket", bits:
            return Array.at(Array.at(next(words), 64)[0], bits)
        case "record", record, fields:
            return record(*(_within_kernel(field, words) for field in fields))
        case "fixed", argument:
            return argument
    return next(words)


@cache
def _compiled(kernel: Callable, kinds: tuple, *processor: Any) -> Any:
    def write(words: Value, turn: Value) -> None:
        given, now = Array.at(words, 64), Array.at(turn, 64)
        remaining = (given[index] for index in count(1))
        gate, *arguments = (_within_kernel(kind, remaining) for kind in kinds)
        with when(gate.watched[0] >= gate.least):
            kernel(Turn(*(now[index] for index in range(len(Turn._fields)))), *arguments)

    return callback(write, kernel.__name__, (kinds, processor), SOURCES)
