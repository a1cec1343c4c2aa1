"""The synapses from one source into a layer."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from toolchain.network.geometry import Connection
from toolchain.network.shapes import as_grid, checked_shape, integers, range_text, shape_text
from toolchain.support.errors import InputError

INPUT = -1
"""The `source` of a projection that reads the network's input."""

MOST_EXPONENT = 16  # either way
_LEAST = {
    **dict.fromkeys(("stride", "dilation", "pool", "spacing"), 1),
    **dict.fromkeys(("padding", "extra_padding"), -(2**20)),
    **dict.fromkeys(("unread", "unfed"), 0),
}


@dataclass(frozen=True, eq=False, repr=False)
class Projection(Connection):
    """A connection whose weights are whole numbers, checked against its source.

    One from the layer itself or from a later one closes a loop: it carries the last step's events, before
    any axonal delay.
    """

    exponent: int = 0  # the weights count 2**exponent times
    port: int = 0  # which of the neuron's `ports` it feeds

    def __post_init__(self) -> None:
        object.__setattr__(self, "source_shape", checked_shape(self.source_shape))
        object.__setattr__(self, "weight", integers("weight", self.weight, -(2**23), 2**23))
        for name, least in _LEAST.items():
            pair = integers(name, getattr(self, name), least, 2**20)
            if pair.shape != (2,):
                raise InputError(f"{name} needs two numbers, not {pair.tolist()}")
            object.__setattr__(self, name, tuple(pair.tolist()))
        integers("weight exponent", self.exponent, -MOST_EXPONENT, MOST_EXPONENT)
        if not self._weight_fits_source():
            raise InputError(
                f"a weight of shape {shape_text(self.weight.shape)} does not fit "
                f"its input of shape {shape_text(self.pooled_grid[: len(self.source_shape)])}"
            )

    def __repr__(self) -> str:
        source = "the input" if self.source == INPUT else f"layer {self.source}"
        weights = f"{shape_text(self.weight.shape)} weights of {range_text(self.weight)}"
        return f"<Projection from {source}: {weights}{f' times 2**{self.exponent}' if self.exponent else ''}>"

    def _weight_fits_source(self) -> bool:
        if self.is_dense:
            plain = self.padding == self.extra_padding == (0, 0) and self.dilation == self.spacing == (1, 1)
            return plain and self.groups == 1 and self.weight.shape[1] == math.prod(self.pooled_grid)
        return (
            self.weight.ndim == 4
            and self.weight.shape[1] * self.groups == self.pooled_grid[0]
            and len(self.weight) % self.groups == 0
            and min(*self.pooled_grid, *self.output_grid) > 0
        )

    @cached_property
    def nonzero_weights(self) -> int:
        return int(np.count_nonzero(self.weight))

    @cached_property
    def fan_out(self) -> np.ndarray:
        """The non-zero weights that each source neuron drives: its synaptic ops per event."""
        return self.fan_out_into(np.ones(len(self.weight), bool))

    def fan_out_into(self, channels: np.ndarray) -> np.ndarray:
        """The part of `fan_out` that reaches the fed channels that are marked true."""
        _, inputs, *taps = self.kernel.shape
        is_live = (self.kernel != 0).reshape(self.groups, -1, inputs, *taps)
        is_live[~channels.reshape(self.groups, -1)] = False
        counts = self._per_source(is_live.sum(axis=1, dtype=np.int32).reshape(-1, *taps))
        if any(self.unread):
            counts = np.pad(counts, [self.unread, (0, 0), (0, 0)])
        return counts.reshape(self.source_shape)

    def fan_out_with_zeros(self) -> np.ndarray:
        """All the weights that a source neuron drives, by row and column. The `read_channels` are alike."""
        return self._per_source(np.full((1, *self.kernel.shape[2:]), len(self.weight) // self.groups))[0]

    def synops(self, events: np.ndarray, fan_out: np.ndarray | None = None) -> int:
        """Those that so many events of each source neuron cause. `fan_out` replaces its own."""
        grid, fan_out = as_grid(self.source_shape), self.fan_out if fan_out is None else fan_out
        return int(np.einsum("cyx,cyx->", events.reshape(grid), fan_out.reshape(grid)))

    def synops_by_target(self, events: np.ndarray) -> np.ndarray:
        """The same, by the neuron that receives them, flat."""
        counts = self.apply(events[None].astype(np.float64), self.weight != 0)  # exact below 2**53
        return counts.astype(np.int64).ravel()

    def _per_source(self, per_tap: np.ndarray) -> np.ndarray:
        """From a count for each (channel, tap row, tap column), the totals by (channel, row, column).

        Channels lie innermost in memory, as they do in the engine's counts of events.
        """
        if self.is_dense and self.pool == (1, 1):
            return per_tap.astype(np.int64)
        rows, columns = (axis.uses() for axis in self.axes)
        totals = np.tensordot(rows, columns @ np.moveaxis(per_tap, 0, -1), 1)
        return np.moveaxis(totals.astype(np.int64), -1, 0)
