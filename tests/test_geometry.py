"""The one geometry, against torch."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from toolchain.network import INPUT, Projection
from toolchain.network.geometry import Connection, transposed, undilated, ungrouped

torch = pytest.importorskip("torch")
functional = torch.nn.functional


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


@st.composite
def connections(draw):
    rng, groups = np.random.default_rng(draw(st.integers(0, 99))), draw(st.integers(1, 3))
    ranges = {"unread": draw(pairs(0, 2)), "unfed": draw(pairs(0, 2))}
    shape, pool = (2 * groups + sum(ranges["unread"]), *draw(pairs(3, 11))), draw(pairs(1, 3))
    if draw(st.integers(0, 4)) == 4:
        inputs = 2 * groups * (shape[1] // pool[0]) * (shape[2] // pool[1])
        return Connection(INPUT, shape, rng.integers(-1, 2, (4, inputs)).astype(float), pool=pool, **ranges)
    weight = rng.integers(-1, 2, (3 * groups, 2, *draw(pairs(1, 3)))).astype(float)
    conv = Connection(
        INPUT, shape, weight, draw(pairs(1, 3)), draw(pairs(-1, 4)), draw(pairs(1, 2)), groups, pool
    )
    conv = replace(conv, extra_padding=draw(pairs(-2, 2)), spacing=draw(pairs(1, 4)), **ranges)
    assume(min(conv.output_grid) > 0)
    return conv


def in_torch(c, weight, values):
    pooled, weight = functional.avg_pool2d(values, c.pool, divisor_override=1), torch.tensor(weight).double()
    pooled = pooled[:, c.unread[0] : pooled.shape[1] - c.unread[1]]
    if c.is_dense:
        return functional.pad(pooled.flatten(1) @ weight.T, c.unfed)
    ones = torch.ones(pooled.shape[1], 1, 1, 1).double()
    spaced = functional.conv_transpose2d(pooled, ones, stride=c.spacing, groups=len(ones))
    (top, left), (below, right) = np.array(c.padding) + 9, c.extra_padding
    padded = functional.pad(spaced, (left, left + right, top, top + below))[..., 9:-9, 9:-9]
    sums = functional.conv2d(padded, weight, None, c.stride, 0, c.dilation, c.groups)
    return functional.pad(sums, (0, 0, 0, 0, *c.unfed))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(connections())
def test_sums_patches_and_pools_are_those_of_torch(c):
    values = np.random.default_rng(0).normal(size=(2, *c.source_shape))
    sums = in_torch(c, c.weight, torch.tensor(values)).numpy()
    np.testing.assert_allclose(c.apply(values), sums, atol=1e-9)
    read = values[0].reshape(len(values[0]), -1)[c.read_channels]
    np.testing.assert_allclose(read[:, c.pool_pixels()].sum(-1), c.pooled(values)[0], atol=1e-9)

    patches = c.patches(values, np.tile(np.arange(sums[0, 0].size), (2, 1)))
    picked = c.weight.reshape(c.groups, -1, patches.shape[2]) @ patches.swapaxes(1, 2)
    np.testing.assert_allclose(picked.ravel(), sums[:, c.fed_channels].swapaxes(0, 1).ravel(), atol=1e-9)

    kernel = undilated(ungrouped(c.kernel, c.groups), c.dilation)
    plain = replace(c, weight=kernel, dilation=(1, 1), groups=1)
    np.testing.assert_allclose(plain.apply(values).ravel(), sums.ravel(), atol=1e-9)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(connections())
def test_synapses_are_counted_as_torch_meets_them(c):
    projection = Projection(**vars(c))
    events = np.random.default_rng(0).integers(0, 9, c.source_shape)
    values = torch.tensor(events[None], dtype=torch.float64, requires_grad=True)
    live, every = (in_torch(c, mask, values) for mask in (c.weight != 0, np.ones_like(c.weight)))
    assert projection.synops_by_target(events).tolist() == live.flatten().tolist()
    assert projection.synops(events) == live.sum()
    with_zeros, is_odd = np.zeros(c.source_shape, int), np.arange(len(c.weight)) % 2 == 1
    with_zeros[c.read_channels] = projection.fan_out_with_zeros()
    odd = in_torch(c, ((c.weight != 0).T * is_odd).T, values)
    for counted, sums in (
        (projection.fan_out, live),
        (with_zeros, every),
        (projection.fan_out_into(is_odd), odd),
    ):
        assert counted.tolist() == torch.autograd.grad(sums.sum(), values)[0][0].tolist()


@settings(max_examples=40, derandomize=True, deadline=None)
@given(pairs(1, 4), pairs(2, 4), pairs(0, 2), pairs(0, 1), pairs(1, 2), st.integers(1, 2))
def test_a_transposed_conv_is_that_of_torch(taps, stride, padding, more, dilation, groups):
    rng = np.random.default_rng(0)
    weight, values = rng.normal(size=(4, 3, *taps)), rng.normal(size=(2, 4, 5, 6))
    conv = Connection(INPUT, (4, 5, 6), **transposed(weight, stride, padding, more, dilation, groups))
    tensors = torch.tensor(values), torch.tensor(weight)
    expected = functional.conv_transpose2d(*tensors, None, stride, padding, more, groups, dilation)
    np.testing.assert_allclose(conv.apply(values), expected, atol=1e-9)
    assert conv.fan_in == pytest.approx(4 / groups * np.prod(taps) / np.prod(stride))
