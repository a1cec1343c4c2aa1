"""Folding linear operations into projections, so that only activations and spiking neurons become layers."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from toolchain.floating.graph import FloatLayer, FloatProjection, is_idle
from toolchain.network import INPUT, Shape, as_grid
from toolchain.network.geometry import Axis, Pair, undilated, ungrouped
from toolchain.support.errors import InputError
from toolchain.support.limits import check_limit

MOST_GROWTH = 2  # of the taps, zeros included, when two kernels are combined into one


def identity(source: int, shape: Shape) -> FloatProjection:
    return FloatProjection(source, shape, np.ones((shape[0], 1, 1, 1), np.float32), groups=shape[0])


def summing(shape: Shape, window: Pair, stride: Pair, padding: Pair = (0, 0)) -> FloatProjection:
    """Sum pooling, as a conv."""
    check_limit("its pooling", shape[0] * math.prod(window), "weights")
    ones = np.ones((shape[0], 1, *window), np.float32)
    return FloatProjection(INPUT, shape, ones, stride, padding, groups=shape[0])


def matrix(shape: Shape, factors: np.ndarray | float = 1.0) -> FloatProjection:
    """Dense weights that multiply each input by its own factor."""
    check_limit("its input as a matrix", math.prod(shape) ** 2, "weights")
    return FloatProjection(INPUT, shape, np.eye(math.prod(shape)) * np.ravel(factors))


def merged(first: FloatProjection, second: FloatProjection) -> FloatProjection | None:
    """One projection that does exactly what both do in a row, if there is one.

    The first must feed all the channels between them, and the second must read them all: see `meeting`.
    """
    both = _merged(first, replace(second, unfed=(0, 0)))
    return both and replace(both, unread=first.unread, unfed=second.unfed)


def _merged(first: FloatProjection, second: FloatProjection) -> FloatProjection | None:
    if first.is_dense:
        if math.prod(second.output_grid[1:]) > 1:
            return None
        return replace(first, weight=second(first.weight.T)[:, :, 0, 0].T)
    if not second.is_dense and first.output_grid != as_grid(second.source_shape):
        return None
    if first.is_diagonal:
        second = _with_pool(second).scaled_inputs(first.weight)
        pool = _product(first.pool, second.pool)
        return replace(second, source=first.source, source_shape=first.source_shape, pool=pool)
    if second.is_diagonal and second.pool == (1, 1):
        return first.scaled_outputs(second.weight)
    if second.pool != (1, 1) and not (second.is_plain and second.padding == (0, 0)):
        return None
    second = second.without_pool()
    return _convolved(first, second) if all(map(_may_follow, first.axes, second.axes)) else None


def _may_follow(first: Axis, second: Axis) -> bool:
    """Padding between two convs is zero, where a merged one would see any fringe of the first."""
    if second.spacing > 1:
        return is_idle(first)
    fringes = first.position(-1, first.taps - 1) >= 0, first.position(first.outputs, 0) < first.length
    return not any(
        has_fringe and margin > 0 for has_fringe, margin in zip(fringes, second.margins, strict=True)
    )


def _with_pool(conv: FloatProjection) -> FloatProjection:
    """A conv that only sums blocks becomes a `pool`, which takes the chip one weight a channel."""
    is_block = (conv.weight.shape[1:], conv.padding, conv.dilation) == ((1, *conv.stride), (0, 0), (1, 1))
    is_depthwise = conv.is_plain and conv.groups == len(conv.weight)
    if not is_block or not is_depthwise or np.ptp(conv.weight, axis=(2, 3)).any():
        return conv
    return replace(
        conv, weight=conv.weight[..., :1, :1], stride=(1, 1), pool=_product(conv.pool, conv.stride)
    )


def _convolved(first: FloatProjection, second: FloatProjection) -> FloatProjection:
    groups = math.gcd(first.groups, second.groups)
    inner = np.concatenate(
        [ungrouped(block, first.groups // groups) for block in np.split(first.weight, groups)]
    )
    outer = second.weight.reshape(-1, *first.output_grid) if second.is_dense else second.weight
    # The gaps between the taps of each kernel, in units of the merged kernel's dilation.
    inner_gap = np.multiply(first.dilation, np.greater(inner.shape[2:], 1))
    outer_gap = np.multiply(first.stride, second.dilation) * np.greater(outer.shape[2:], 1)
    dilation = np.gcd(inner_gap, outer_gap).clip(1)
    inner, step = undilated(inner, _pair((inner_gap // dilation).clip(1))), outer_gap // dilation
    size = len(outer), inner.shape[1], *_pair(np.subtract(outer.shape[2:], 1) * step + inner.shape[2:])
    check_limit("its merged kernel", math.prod(size), "weights")
    kernel = np.zeros(size, np.result_type(inner, outer))
    for y, x in np.ndindex(outer.shape[2:]):
        taps = outer[:, :, y, x].reshape(second.groups, -1, outer.shape[1])
        part = taps @ inner.reshape(second.groups, outer.shape[1], -1)
        rows, columns = map(slice, step * (y, x), step * (y, x) + inner.shape[2:])
        kernel[:, :, rows, columns] += part.reshape(-1, *inner.shape[1:])
    if second.is_dense:
        return _dense(first, undilated(kernel, _pair(dilation)))
    return replace(
        first,
        weight=kernel,
        stride=_product(first.stride, second.stride),
        padding=_pair(np.multiply(second.padding, first.stride) + first.padding),
        extra_padding=_pair(np.multiply(second.extra_padding, first.stride) + first.extra_padding),
        spacing=_product(first.spacing, second.spacing),
        dilation=_pair(dilation),
        groups=groups,
    )


def _dense(conv: FloatProjection, kernel: np.ndarray) -> FloatProjection:
    """From a kernel that starts in the conv's padding, and may end short of its source's last rows."""
    for number, axis in enumerate(conv.axes, 2):
        taps = np.arange(axis.inputs) * axis.spacing + axis.padding
        is_read = (taps >= 0) & (taps < kernel.shape[number])
        kernel = kernel.take(taps, number, mode="clip") * is_read.reshape(-1, *[1] * (3 - number))
    return FloatProjection(conv.source, conv.source_shape, kernel.reshape(len(kernel), -1), pool=conv.pool)


def meeting(
    first: FloatProjection, second: FloatProjection
) -> tuple[FloatProjection, FloatProjection] | None:
    """Both, cut down to the channels that the first feeds and the second reads. None if there are none."""
    if first.unfed == second.unread == (0, 0):
        return first, second
    fed, read = first.fed_channels, second.read_channels
    start, stop = max(fed.start, read.start), min(fed.stop, read.stop)
    if start >= stop:
        return None
    first = replace(replace(first, **first.stretch(0, start - fed.start, stop - fed.start)), unfed=(0, 0))
    second = replace(second, **second.stretch(1, start - read.start, stop - read.start))
    return first, replace(second, source_shape=(stop - start, *second.source_shape[1:]), unread=(0, 0))


def combined(first: FloatProjection, second: FloatProjection) -> FloatProjection | None:
    """One conv that gives the sum of both, if they read the same channels in the same steps."""
    pair = first, second
    kinds = {(p.source, p.stride, p.spacing, p.pool, p.groups, p.unread, p.unfed) for p in pair}
    if len(kinds) > 1 or first.is_dense or second.is_dense:
        return None
    # For each axis and conv, where the first output's taps read.
    places = [[p.axes[axis].position(0, np.arange(p.axes[axis].taps)) for p in pair] for axis in (0, 1)]
    starts = [min(each[0] for each in both) for both in places]
    gaps = [
        np.gcd.reduce(np.concatenate(both) - start) or 1 for both, start in zip(places, starts, strict=True)
    ]
    rows, columns = ([(each - starts[axis]) // gaps[axis] for each in places[axis]] for axis in (0, 1))
    size = max(map(max, rows)) + 1, max(map(max, columns)) + 1
    if math.prod(size) > MOST_GROWTH * sum(p.weight[0, 0].size for p in pair):
        return None
    kernel = np.zeros((*first.weight.shape[:2], *size), first.weight.dtype)
    for p, y, x in zip(pair, rows, columns, strict=True):
        kernel[:, :, y[:, None], x] += p.weight
    both = replace(first, weight=kernel, padding=_pair(np.negative(starts)), dilation=_pair(gaps))
    return with_outputs(both, first.output_grid[1:])


def with_outputs(conv: FloatProjection, size: Sequence[int]) -> FloatProjection:
    """With the least change to the padding below and on the right that gives this height and width."""
    extras = []
    for axis, outputs in zip(conv.axes, size, strict=True):
        least = axis.extent(outputs) - axis.length - 2 * axis.padding
        extras.append(np.clip(0, least, least + axis.stride - 1))
    return replace(conv, extra_padding=_pair(extras))


def regrouped(conv: FloatProjection) -> FloatProjection:
    """With as many groups as its zeros allow, so that the chip stores none of those."""
    kernel = conv.weight
    common = math.gcd(*kernel.shape[:2]) if conv.groups == 1 and not conv.is_dense else 1
    for groups in (count for count in range(common, 1, -1) if common % count == 0):
        blocks = kernel.reshape(groups, len(kernel) // groups, groups, -1, *kernel.shape[2:])
        diagonal = blocks[np.arange(groups), :, np.arange(groups)]
        if np.count_nonzero(diagonal) == np.count_nonzero(kernel):
            return replace(conv, weight=diagonal.reshape(len(kernel), -1, *kernel.shape[2:]), groups=groups)
    return conv


def folded(chain: Sequence[FloatProjection], shape: Shape) -> FloatProjection:
    """Projections in a row between spiking neurons, where no layer can be put, so they must merge."""
    left: list[FloatProjection] = []
    for projection in chain:
        while left and (both := merged(left[-1], projection)):
            left, projection = left[:-1], both
        left.append(projection)
    if len(left) == 1 and shape in (projection.output_shape, projection.output_grid):
        return regrouped(projection)
    if math.prod(shape[1:]) > 1:
        raise InputError("the nodes before it do not merge into one convolution")
    return folded([*left, matrix(projection.output_grid)], shape[:1])


def output_of(source: int, shape: Shape) -> FloatLayer:
    return FloatLayer(as_grid(shape), (identity(source, shape),), np.zeros((shape[0], 1, 1), np.float32))


def added(first: FloatLayer, second: FloatLayer) -> FloatLayer:
    projections = list(first.projections)
    for projection in second.projections:
        for index, earlier in enumerate(projections):
            if joined := combined(earlier, projection):
                projections[index] = joined
                break
        else:
            projections.append(projection)
    shape = max(first.shape, second.shape, key=len)
    both = FloatLayer(shape, tuple(projections), first.bias, first.name).shifted(second.bias)
    return replace(both, operations=first.operations | second.operations)


def _product(first: Pair, second: Pair) -> Pair:
    return first[0] * second[0], first[1] * second[1]


def _pair(numbers: Any) -> Pair:
    return int(numbers[0]), int(numbers[1])
