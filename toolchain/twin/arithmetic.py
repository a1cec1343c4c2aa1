"""Three ways to compute a neuron: in real numbers, and in the chip's integers as float32 or as float64.

Gradients pass straight through rounding, wrapping and clipping, and by a surrogate through spikes.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from toolchain.network import STATE_BITS

LIMIT = 2 ** (STATE_BITS - 1)
SURROGATE_WIDTH = 0.25  # in thresholds


class _StraightThrough(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor, change: Callable[[Tensor], Tensor]) -> Tensor:
        return change(values)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return gradient, None


def through(values: Tensor, change: Callable[[Tensor], Tensor]) -> Tensor:
    """`change(values)`, with the gradient of the values unchanged."""
    return _StraightThrough.apply(values, change) if values.requires_grad else change(values)


class _Exceeds(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, value: Tensor, level: Tensor, unit: Tensor, compare: Any, slope: Any) -> Tensor:
        context.save_for_backward(value, level, unit)
        context.slope = slope
        return compare(value, level, out=torch.empty_like(value))  # much faster than by way of booleans

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        value, level, unit = context.saved_tensors
        by_value = context.slope((value - level).abs_(), unit.clamp(min=1)).mul_(gradient)
        by_level = -by_value.sum_to_size(level.shape) if context.needs_input_grad[1] else None
        return by_value, by_level, None, None, None


def peak(values: Tensor) -> float:
    values = values.detach()
    return torch.maximum(values.amax(), -values.amin()).item()


class Real:
    """Nothing is rounded, wrapped or clipped, as a GPU user would write it."""

    dtype, is_exact = torch.float32, False

    def __init__(self, surrogate_width: float = SURROGATE_WIDTH) -> None:
        self.surrogate_width = surrogate_width

    def exceeds(self, value: Tensor, level: Tensor, inclusive: bool = False, unit: Any = None) -> Tensor:
        """1 where the value is above the level. The surrogate's width goes by `unit`, or else the level."""
        compare, unit = torch.ge if inclusive else torch.gt, level if unit is None else unit
        return _Exceeds.apply(value, level, unit, compare, self.slope)

    def slope(self, distance: Tensor, threshold: Tensor) -> Tensor:
        """SLAYER's surrogate. It overwrites `distance`, and the cap keeps slow denormal numbers out."""
        width = self.surrogate_width * threshold
        return distance.div_(-width).clamp_(min=-16).exp_().div_(2 * width)

    def leaked(self, state: Any, kept: Tensor | float, added: Any = 0) -> Any:
        """The share of a state that is kept, plus what is added. A state at rest is a plain 0."""
        if not torch.is_tensor(state) or (isinstance(kept, float) and kept == 0):
            return added
        if isinstance(kept, float) and torch.is_tensor(added) and not self.is_exact:
            return added.add(state, alpha=kept)  # one kernel on a GPU
        if not (isinstance(kept, float) and kept == 1):
            state = self._decayed(state, kept)
        return state + added if torch.is_tensor(added) else state

    def _decayed(self, state: Tensor, kept: Tensor | float) -> Tensor:
        return state * kept

    def shifted(self, values: Tensor, bits: int) -> Tensor:
        """values / 2**bits, which the chip rounds toward zero."""
        values = values / 2**bits if bits else values
        return through(values, torch.trunc) if bits > 0 and self.is_exact else values

    def floored(self, values: Tensor) -> Tensor:
        return through(values, torch.floor) if self.is_exact else values

    def wrapped(self, values: Tensor, bits: int = 32) -> Tensor:
        return values

    def current(self, values: Tensor) -> Tensor:
        """Wrapped into 24 bits, once."""
        return self.wrapped(values)

    def clipped(self, values: Tensor) -> Tensor:
        """Held within 24 bits."""
        return self.wrapped(values)


class _Whole(Real):
    is_exact = True

    def _decayed(self, state: Tensor, kept: Tensor | float) -> Tensor:
        return through(state.double() * kept, torch.trunc).to(self.dtype)  # the product needs 36 bits


class TooWide(Exception):
    """A value left the range in which `Narrow` is exact."""


class Narrow(_Whole):
    """Within 24 bits nothing wraps or clips, and float32 holds the sum of any two values. It only checks."""

    _checked: Tensor | None = None

    def wrapped(self, values: Tensor, bits: int = 32) -> Tensor:
        if values is not self._checked and peak(values) >= min(LIMIT, 2 ** (bits - 1)):
            raise TooWide
        self._checked = values.to(self.dtype)
        return self._checked


class Wide(_Whole):
    dtype = torch.float64

    def wrapped(self, values: Tensor, bits: int = 32) -> Tensor:
        return through(values.double(), lambda x: x - 2**bits * (x / 2**bits + 0.5).floor())

    def current(self, values: Tensor) -> Tensor:
        return through(
            self.wrapped(values), lambda u: u - 2 * LIMIT * (u > LIMIT) + 2 * LIMIT * (u <= -LIMIT)
        )

    def clipped(self, values: Tensor) -> Tensor:
        return through(self.wrapped(values), lambda v: v.clamp(1 - LIMIT, LIMIT - 1))
