"""Projections to records and back, and NetX's layers that are a convolution or dense weights in disguise."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from toolchain.network import Projection, Shape, as_grid
from toolchain.network.geometry import IN_INPUTS, transposed, undilated
from toolchain.network.shapes import integers, shape_text
from toolchain.netx.schema import ProjectionRecord
from toolchain.support.errors import InputError
from toolchain.support.limits import check_limit

# Our keys for those fields of a projection that stock netx lacks, with the values that it assumes.
ADDED_KEYS: dict[str, tuple[str, Any]] = {
    "extraPadding": ("extra_padding", (0, 0)),
    "spacing": ("spacing", (1, 1)),
    "unread": ("unread", (0, 0)),
    "unfed": ("unfed", (0, 0)),
    "port": ("port", 0),
}


def to_keys(projection: Projection) -> dict[str, Any]:
    """The keys of a `ProjectionRecord` record, but for `source` and `exponent`."""
    unpooled = projection.without_pool() if projection.spacing == (1, 1) else projection
    plain = unpooled.evenly_padded()
    keys: dict[str, Any] = {"weight": _narrowed(plain)}
    if not plain.is_dense:
        keys |= {name: getattr(plain, name) for name in ("stride", "padding", "dilation", "groups")}
    for key, (name, usual) in ADDED_KEYS.items():
        if getattr(plain, name) != usual:
            keys[key] = getattr(plain, name)
    if plain is not unpooled:
        keys["zeroTaps"] = np.array(unpooled.zero_taps())
    if projection.pool != (1, 1):
        keys |= {"pool": projection.pool, "pooledDilation": projection.dilation}
    return keys


def _narrowed(projection: Projection) -> np.ndarray:
    """Stock netx computes with dense weights in the file's own type, for which 8 bits are too few."""
    largest = max(-int(projection.weight.min()), int(projection.weight.max()), 128 * projection.is_dense)
    return projection.weight.astype(np.min_scalar_type(-largest - 1), copy=False)


def from_record(
    record: ProjectionRecord, is_dense: bool, source: int, source_shape: Shape, outputs: int
) -> Projection:
    weight = record.weight
    if is_dense:
        if weight.ndim < 2 and weight.size % outputs:
            raise InputError(f"{weight.size:,} weights cannot be shared among {outputs:,} neurons")
        weight = weight.reshape(outputs if weight.ndim < 2 else len(weight), -1)
    else:
        weight = kernel_of(weight)
    geometry = record.stride or (1, 1), record.padding or (0, 0), record.dilation or (1, 1)
    added = {name: getattr(record, key) or usual for key, (name, usual) in ADDED_KEYS.items()}
    added["groups"] = 1 if record.groups is None else record.groups
    if record.spacing:
        return Projection(source, source_shape, weight, *geometry, pool=record.pool or (1, 1), **added)
    plain = Projection(source, source_shape, weight, *geometry, **added)
    plain = plain if record.zeroTaps is None else _without_zero_taps(plain, record.zeroTaps)
    return _with_pool(plain, record.pool, record.pooledDilation or (1, 1)) if record.pool else plain


def kernel_of(weight: np.ndarray) -> np.ndarray:
    """Older exporters keep a fifth axis, for time."""
    if weight.ndim < 4 or weight.shape[4:] not in ((), (1,)):
        raise InputError(f"a weight of shape {shape_text(weight.shape)} is no convolution kernel")
    return weight.reshape(weight.shape[:4])


def pool_is_exact(projection: Projection) -> bool:
    """False if, spelt out, a kernel that reaches into the padding would see rows that the pooling drops."""
    return not any(
        axis.inputs in replace(axis, sources=axis.sources + axis.pool).reads()[: axis.outputs]
        for axis in projection.axes
        if axis.sources % axis.pool
    )


def _without_zero_taps(even: Projection, taps: np.ndarray) -> Projection:
    taps = integers("zeroTaps", taps, 0, 2**20)
    if taps.shape == (2, 2) and not even.is_dense:
        before, after = taps.T
        rows, columns = map(slice, before, even.weight.shape[2:] - after)
        padding, extra = even.padding - before * even.dilation, (before - after) * even.dilation
        uneven = replace(even, weight=even.weight[..., rows, columns], padding=padding, extra_padding=extra)
        if np.array_equal(uneven.evenly_padded().weight, even.weight):
            return uneven
    raise InputError("its kernel does not have the border of zeros that its key 'zeroTaps' says")


def _with_pool(plain: Projection, pool: tuple[int, int], dilation: tuple[int, int]) -> Projection:
    rows, columns = (
        integers("pool", pool, 1, 2**15) * integers("pooledDilation", dilation, 1, 2**15)
    ).tolist()
    weight = plain.kernel[:, :, ::rows, ::columns]
    if plain.is_dense:
        _, height, width = as_grid(plain.source_shape)
        weight = weight[:, :, : height // pool[0], : width // pool[1]]
        pooled = replace(plain, weight=weight.reshape(len(weight), math.prod(weight.shape[1:])), pool=pool)
    else:
        lengths: Any = {name: np.array(getattr(plain, name)) // pool for name in IN_INPUTS}
        pooled = replace(plain, weight=weight, dilation=dilation, pool=pool, **lengths)
    again = pooled.without_pool()
    if not all(
        np.array_equal(getattr(again, key), getattr(plain, key)) for key in ("weight", "dilation", *IN_INPUTS)
    ):
        raise InputError(f"its weights are not those of a {shape_text(pool)} pooling, as its key 'pool' says")
    return pooled


def pool_layer(record: ProjectionRecord, source: int, source_shape: Shape) -> Projection:
    """SLAYER's Pool as a depthwise convolution.

    SLAYER appends `size % taps` zero rows and columns. Here they come from wider padding, and as many leading
    zero taps undo the padding's other side. It then pools all channels as one tall image.
    """
    channels, *size = as_grid(source_shape)
    taps = _only_kernel(record)
    stride, padding = record.stride or taps.shape[2:], record.padding or (0, 0)
    kernel = undilated(taps, tuple(integers("dilation", record.dilation or (1, 1), 1, 2**20).tolist()))
    extra = np.array(size) % taps.shape[2:]
    if channels > 1 and (padding[0] or kernel.shape[2] > stride[0] or (size[0] + extra[0]) % stride[0]):
        raise InputError(
            f"SLAYER's pool mixes neighbouring channels at this geometry (height {size[0]}, kernel "
            f"{taps.shape[2]}, stride {stride[0]}, padding {padding[0]}), which no convolution does"
        )
    kernel = np.pad(kernel, [(0, 0), (0, 0), *((lead, 0) for lead in extra)])
    check_limit("the layer", channels * kernel.size, "weights")
    weight = np.broadcast_to(kernel, (channels, *kernel.shape[1:]))
    return Projection(source, source_shape, weight, stride, tuple(extra + padding), groups=channels)


def conv_layer(record: ProjectionRecord, source: int, source_shape: Shape) -> Projection:
    return from_record(record, False, source, source_shape, len(record.weight))


def transposed_layer(record: ProjectionRecord, source: int, source_shape: Shape) -> Projection:
    kernel, groups = kernel_of(record.weight), 1 if record.groups is None else record.groups
    if groups < 1 or len(kernel) % groups:
        raise InputError(f"its {len(kernel)} input channels cannot form {groups} groups")
    geometry = record.stride or (1, 1), record.padding or (0, 0), (0, 0), record.dilation or (1, 1)
    return Projection(source, source_shape, **transposed(kernel, *geometry, groups))


def unpool_layer(record: ProjectionRecord, source: int, source_shape: Shape) -> Projection:
    """SLAYER's Unpool as a depthwise transposed conv. It too takes all channels as one tall image."""
    channels, taps = source_shape[0], _only_kernel(record)
    stride, padding = record.stride or taps.shape[2:], record.padding or (0, 0)
    height = (taps.shape[2] - 1) * (record.dilation or (1, 1))[0] + 1
    if channels > 1 and (padding[0] or height != stride[0]):
        raise InputError(
            f"SLAYER's unpool mixes neighbouring channels at this geometry (kernel height {height}, "
            f"stride {stride[0]}, padding {padding[0]}), which no convolution does"
        )
    check_limit("the layer", channels * taps.size, "weights")
    depthwise = {"weight": taps.repeat(channels, axis=0), "stride": stride, "groups": channels}
    return transposed_layer(record.model_copy(update=depthwise), source, source_shape)


def _only_kernel(record: ProjectionRecord) -> np.ndarray:
    taps = kernel_of(record.weight)
    if taps.shape[:2] != (1, 1):
        raise InputError(f"a pool layer has one kernel, and not a weight of shape {shape_text(taps.shape)}")
    return taps


SPATIAL = {"conv": conv_layer, "convT": transposed_layer, "pool": pool_layer, "unpool": unpool_layer}


def after_average(projection: Projection, source_shape: Shape) -> Projection:
    """Dense synapses from averages over equal runs of a source, as synapses from the source itself."""
    run = math.prod(source_shape) // math.prod(projection.source_shape)
    halvings = (run & -run).bit_length() - 1
    if not (projection.weight % run).any():
        halvings = 0
    if not projection.is_dense or (projection.weight % (run >> halvings)).any():
        raise InputError(f"the average over {run} neurons before it does not fold into its weights exactly")
    check_limit("the layer", projection.weight.size * run, "weights")
    weight = (projection.weight // (run >> halvings)).repeat(run, axis=1)
    return Projection(projection.source, source_shape, weight, exponent=-halvings)
