"""Which source feeds which target through which weight. Strides, padding, pooling and upsampling are here."""

import math
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, TypeVar

import numpy as np

from toolchain.network.shapes import Grid, Shape, as_grid
from toolchain.support.errors import InputError
from toolchain.support.limits import check_limit

Pair = tuple[int, int]
Window = tuple[slice, slice]  # rows and columns
Kind = TypeVar("Kind", bound="Connection")

IN_INPUTS = "stride", "padding", "extra_padding"  # the lengths that count pooled inputs
_BLOCK_VALUES = 2**18


@dataclass(frozen=True)
class Axis:
    """The rows or the columns of a convolution. Sources are pooled into inputs, which the taps read."""

    sources: int = 1
    taps: int = 1
    stride: int = 1
    padding: int = 0
    dilation: int = 1
    pool: int = 1
    extra_padding: int = 0
    spacing: int = 1

    @property
    def inputs(self) -> int:
        return self.sources // self.pool

    @property
    def length(self) -> int:
        """From the first input to the last, with the gaps between them."""
        return (self.inputs - 1) * self.spacing + 1

    @property
    def margins(self) -> Pair:
        """The padding before and after."""
        return self.padding, self.padding + self.extra_padding

    @property
    def outputs(self) -> int:
        return (self.length + sum(self.margins) - self.extent(1)) // self.stride + 1

    @property
    def mean_taps(self) -> float:
        """The taps that meet an input and not a gap, for an output far from the ends."""
        places = self.position(*np.indices((self.spacing, self.taps), sparse=True))
        return int(np.count_nonzero(places % self.spacing == 0)) / self.spacing

    def extent(self, outputs: Any) -> Any:
        """The length that so many neighbouring outputs read, gaps and padding included."""
        return (outputs - 1) * self.stride + (self.taps - 1) * self.dilation + 1

    def most_inputs(self, outputs: np.ndarray) -> np.ndarray:
        """At most how many inputs so many neighbouring outputs read."""
        within = -(-self.extent(outputs) // self.spacing)
        return np.minimum(np.minimum(within, outputs * self.taps), self.inputs)

    def fewest_sources(self, outputs: int) -> int:
        """The size of the smallest source that gives so many outputs."""
        return (self.extent(outputs) - 2 * self.padding) * self.pool

    def position(self, output: Any, tap: Any) -> Any:
        """The place along `length` that an output reads through a tap. One outside it is padding."""
        return output * self.stride + tap * self.dilation - self.padding

    def reads(self) -> np.ndarray:
        """The input that each [output, tap] reads, or -1 for padding or a gap."""
        inputs, gap = np.divmod(self.position(*np.indices((self.outputs, self.taps))), self.spacing)
        return np.where((inputs >= 0) & (inputs < self.inputs) & (gap == 0), inputs, -1)

    def members(self) -> np.ndarray:
        """For each input, the sources that it sums. Those left over at the end belong to none."""
        return np.arange(self.inputs * self.pool, dtype=np.int32).reshape(-1, self.pool)

    def uses(self) -> np.ndarray:
        """How many outputs each [source, tap] feeds."""
        outputs = slice(0, self.outputs)
        uses, members = np.zeros((self.sources, self.taps)), self.members()[self.seen_by(outputs)]
        for tap, _, inputs in self.joins(outputs):
            uses[members[inputs], tap] += 1
        return uses

    def seen_by(self, outputs: slice) -> slice:
        """The stretch of inputs that those outputs read."""
        first, last = self.position(outputs.start, 0), self.position(outputs.stop - 1, self.taps - 1)
        return slice(max(-(-first // self.spacing), 0), max(last // self.spacing + 1, 0))

    def joins(self, outputs: slice) -> Iterator[tuple[int, slice, slice]]:
        """Each tap with the outputs and inputs that it joins, counted within `outputs` and `seen_by` them."""
        stride, spacing, origin = self.stride, self.spacing, self.seen_by(outputs).start
        common = math.gcd(stride, spacing)
        for tap in range(self.taps):
            start = self.position(outputs.start, tap)
            first = max(0, -(start // stride))
            stop = min(outputs.stop - outputs.start, -((start - self.length) // stride))
            while first < stop and (start + first * stride) % spacing:
                first += 1
            if first < stop:
                low, high = ((start + step * stride) // spacing - origin for step in (first, stop - 1))
                yield tap, slice(first, stop, spacing // common), slice(low, high + 1, stride // common)


def joins(axes: tuple[Axis, Axis], outputs: Window) -> Iterator[tuple[Pair, Window, Window]]:
    """`Axis.joins` for rows and columns at once."""
    across = list(axes[1].joins(outputs[1]))
    for y, output_rows, input_rows in axes[0].joins(outputs[0]):
        for x, output_columns, input_columns in across:
            yield (y, x), (output_rows, output_columns), (input_rows, input_columns)


@dataclass(frozen=True, eq=False)
class Connection:
    """Dense or convolutional weights of any number type, with torch's conventions. Nothing is checked.

    `weight` is (outputs, inputs) over the flattened source, or (out channels, in channels / groups, height,
    width). A dense connection is the conv whose kernel covers its source, so `kernel` and `axes` describe
    both. Around the weights, in this order:

        unread    leaves out so many of the source's channels, before and after those that are read
        pool      sums blocks of that size, dropping rows and columns left over
        spacing   sets the inputs so far apart, with zeros between: upsampling, or a transposed conv
        padding   adds zeros on all sides, and `extra_padding` more below and on the right. Less than 0 crops
        unfed     is the target's channels before and after those that are fed, as in a concatenation
    """

    source: int
    source_shape: Shape
    weight: np.ndarray
    stride: Pair = (1, 1)
    padding: Pair = (0, 0)
    dilation: Pair = (1, 1)
    groups: int = 1
    pool: Pair = (1, 1)
    _: KW_ONLY
    extra_padding: Pair = (0, 0)
    spacing: Pair = (1, 1)
    unread: Pair = (0, 0)
    unfed: Pair = (0, 0)

    @property
    def is_dense(self) -> bool:
        return self.weight.ndim == 2

    @property
    def is_plain(self) -> bool:
        """Whether it is a usual conv or dense layer, after any pooling."""
        is_whole = self.unread == self.unfed == self.extra_padding == (0, 0)
        return is_whole and self.spacing == (1, 1) and min(self.padding) >= 0

    @property
    def read_channels(self) -> slice:
        return slice(self.unread[0], self.source_shape[0] - self.unread[1])

    @property
    def fed_channels(self) -> slice:
        return slice(self.unfed[0], self.unfed[0] + len(self.weight))

    @property
    def pooled_grid(self) -> Grid:
        channels, height, width = as_grid(self.source_shape)
        return channels - sum(self.unread), height // self.pool[0], width // self.pool[1]

    @property
    def kernel(self) -> np.ndarray:
        """The weights as (out channels, in channels / groups, height, width)."""
        return self.weight.reshape(-1, *self.pooled_grid) if self.is_dense else self.weight

    @property
    def axes(self) -> tuple[Axis, Axis]:
        sizes = as_grid(self.source_shape)[1:], self.kernel.shape[2:]
        pairs = self.stride, self.padding, self.dilation, self.pool, self.extra_padding, self.spacing
        rows, columns = map(Axis, *sizes, *pairs)
        return rows, columns

    @property
    def output_grid(self) -> Grid:
        """That of the whole target."""
        return len(self.weight) + sum(self.unfed), self.axes[0].outputs, self.axes[1].outputs

    @property
    def output_shape(self) -> Shape:
        return self.output_grid[:1] if self.is_dense else self.output_grid

    @property
    def fan_in(self) -> float:
        """The weights into the target's mean neuron, far from any border."""
        taps = math.prod(axis.mean_taps for axis in self.axes)
        return self.kernel.shape[1] * taps * len(self.weight) / self.output_grid[0]

    @property
    def gain(self) -> float:
        """The largest sum that inputs of size 1 can give."""
        rows = np.abs(self.weight).reshape(len(self.weight), -1)
        return rows.sum(axis=1).max().item() * math.prod(self.pool)

    def stretch(self, axis: int, start: int, stop: int) -> dict[str, Any]:
        """Its fields with only a stretch of its outputs (axis 0) or of its inputs (1), and their groups."""
        kernel, groups = self.kernel, self.groups
        in_group = len(kernel) // groups, kernel.shape[1]
        if groups == 1 or start % in_group[axis] or stop % in_group[axis]:
            kernel = ungrouped(kernel, groups).take(range(start, stop), axis)
            return {"weight": kernel.reshape(len(kernel), -1) if self.is_dense else kernel, "groups": 1}
        first, last = start // in_group[axis], stop // in_group[axis]
        outside = np.outer(in_group, (first, groups - last)) + np.array([self.unfed, self.unread])
        unfed, unread = map(tuple, outside.tolist())
        kernel = kernel[first * in_group[0] : last * in_group[0]]
        return {"weight": kernel, "groups": last - first, "unfed": unfed, "unread": unread}

    def pool_pixels(self) -> np.ndarray:
        """The source's pixels that each pool sums, as (row, column, members)."""
        width = as_grid(self.source_shape)[2]
        rows, columns = (axis.members() for axis in self.axes)
        return (rows[:, None, :, None] * width + columns[:, None]).reshape(len(rows), len(columns), -1)

    def pooled(self, values: np.ndarray) -> np.ndarray:
        """From (samples, *source_shape) to the pools' sums, as (samples, *pooled_grid)."""
        images = values.reshape(len(values), *as_grid(self.source_shape))[:, self.read_channels]
        if self.pool != (1, 1):
            rows, columns = (axis.members().T for axis in self.axes)
            images = np.sum([images.take(row, axis=2) for row in rows], axis=0)
            images = np.sum([images.take(column, axis=3) for column in columns], axis=0)
        return images

    def apply(self, values: np.ndarray, weight: np.ndarray | None = None) -> np.ndarray:
        """The weighted sums of (samples, *source_shape), in the values' type. `weight` replaces its own."""
        images, weight = self.pooled(values), self.weight if weight is None else weight
        if self.is_dense:
            total = images.reshape(len(images), -1) @ weight.astype(images.dtype, copy=False).T
            return np.pad(total, [(0, 0), self.unfed]) if any(self.unfed) else total
        total = np.zeros((len(images), *self.output_grid), images.dtype)
        matrices = weight.astype(images.dtype, copy=False).reshape(self.groups, -1, weight[0].size)
        # What a block of outputs reads is laid out tap by tap, for one matrix product within the cache.
        axes, (_, height, width) = self.axes, self.output_grid
        rows = max(_BLOCK_VALUES // (self.groups * weight[0].size * width), 1)
        samples = max(rows // height, 1)
        for top in range(0, height, rows):
            block = slice(top, min(top + rows, height)), slice(0, width)
            taps, window = list(joins(axes, block)), list(map(Axis.seen_by, axes, block))
            for first in range(0, len(images), samples):
                seen = images[first : first + samples, :, window[0], window[1]].swapaxes(0, 1)
                sums = total[first : first + samples, self.fed_channels, block[0]].swapaxes(0, 1)
                laid_out = np.zeros((len(seen), *weight.shape[2:], *sums.shape[1:]), images.dtype)
                for (y, x), fed, read in taps:
                    laid_out[:, y, x, :, fed[0], fed[1]] = seen[:, :, read[0], read[1]]
                sums[:] = (matrices @ laid_out.reshape(self.groups, weight[0].size, -1)).reshape(sums.shape)
        return total

    def patches(self, values: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """What the kernel reads at (samples, picks) flat output positions, as (groups, all picks, fan-in)."""
        images = np.pad(self.pooled(values), [(0, 0), (0, 0), (0, 1), (0, 1)])  # so that -1 reads a zero
        y, x = np.divmod(positions, self.output_grid[2])
        rows, columns = self.axes[0].reads()[y], self.axes[1].reads()[x]
        samples = np.arange(len(images))[:, None, None, None]
        seen = np.moveaxis(images[samples, :, rows[..., :, None], columns[..., None, :]], -1, 2)
        return seen.reshape(positions.size, self.groups, -1).swapaxes(0, 1)

    def without_pool(self: Kind) -> Kind:
        """The pooling spelt out in the kernel. With padding, that may read rows that the pooling drops."""
        if self.pool == (1, 1):
            return self
        if self.spacing != (1, 1):
            raise InputError("pooling and then upsampling are not one convolution")
        pool, kernel = np.array(self.pool), undilated(self.kernel, self.dilation)
        check_limit("the layer with its pooling spelt out", kernel.size * math.prod(self.pool), "weights")
        kernel = kernel.repeat(pool[0], axis=2).repeat(pool[1], axis=3)
        if self.is_dense:
            kernel = np.pad(kernel, [(0, 0), (0, 0), *((0, axis.sources % axis.pool) for axis in self.axes)])
            return replace(self, weight=kernel.reshape(len(kernel), -1), pool=(1, 1))
        scaled: Any = {name: tuple((pool * getattr(self, name)).tolist()) for name in IN_INPUTS}
        return replace(self, weight=kernel, dilation=(1, 1), pool=(1, 1), **scaled)

    def zero_taps(self) -> tuple[Pair, ...]:
        """The taps of zero, before and after on each axis, that would make its padding even.

        None for spaced inputs, or where they would more than double the kernel or miss its dilation.
        """
        taps = []
        for axis in self.axes:
            lacking = max(*axis.margins, 0) - np.array(axis.margins)
            is_awkward = (lacking % axis.dilation).any() or lacking.sum() > axis.taps * axis.dilation
            if is_awkward or axis.spacing > 1:
                return (0, 0), (0, 0)
            taps.append(tuple((lacking // axis.dilation).tolist()))
        return tuple(taps)

    def evenly_padded(self: Kind) -> Kind:
        """With its `zero_taps`, for tools that pad both sides alike."""
        if not np.any(taps := self.zero_taps()):
            return self
        padding: Any = tuple(max(*axis.margins, 0) for axis in self.axes)
        weight = np.pad(self.weight, [(0, 0), (0, 0), *taps])
        return replace(self, weight=weight, padding=padding, extra_padding=(0, 0))


def transposed(
    weight: np.ndarray,
    stride: Pair,
    padding: Pair = (0, 0),
    output_padding: Pair = (0, 0),
    dilation: Pair = (1, 1),
    groups: int = 1,
) -> dict[str, Any]:
    """The fields of the connection that equals torch's `conv_transpose2d` with these arguments."""
    taps = weight.shape[2:]
    kernel = weight.reshape(groups, -1, *weight.shape[1:]).swapaxes(1, 2)[..., ::-1, ::-1]
    return {
        "weight": np.ascontiguousarray(kernel).reshape(-1, len(weight) // groups, *taps),
        "padding": tuple((np.subtract(taps, 1) * dilation - padding).tolist()),
        "extra_padding": tuple(output_padding),
        "dilation": tuple(dilation),
        "spacing": tuple(stride),
        "groups": groups,
    }


def undilated(kernel: np.ndarray, dilation: Pair) -> np.ndarray:
    """A dilated kernel, with zeros between its taps."""
    extent = [
        Axis(taps=taps, dilation=gap).extent(1) for taps, gap in zip(kernel.shape[2:], dilation, strict=True)
    ]
    check_limit("the layer's dilated kernel", math.prod([*kernel.shape[:2], *extent]), "weights")
    spread = np.zeros((*kernel.shape[:2], *extent), kernel.dtype)
    spread[:, :, :: dilation[0], :: dilation[1]] = kernel
    return spread


def ungrouped(kernel: np.ndarray, groups: int) -> np.ndarray:
    """A grouped kernel over all input channels, with zeros between the groups."""
    if groups == 1:
        return kernel
    check_limit("its kernel", kernel.size * groups, "weights")
    blocks = kernel.reshape(groups, -1, *kernel.shape[1:])
    full = np.zeros((groups, blocks.shape[1], groups, *kernel.shape[1:]), kernel.dtype)
    full[np.arange(groups), :, np.arange(groups)] = blocks
    return full.reshape(len(kernel), -1, *kernel.shape[2:])
