"""Which axes of an array are samples and time. The order is SLAYER's, and either may be left out."""

import math
from dataclasses import dataclass

from toolchain.data.request import Request
from toolchain.network import Shape
from toolchain.network.shapes import shape_text
from toolchain.support.errors import InputError
from toolchain.support.units import counted


@dataclass(frozen=True)
class AxisRoles:
    samples: int
    shape: Shape
    steps: int | None

    def __str__(self) -> str:
        time = "held constant" if self.steps is None else f"over {self.steps:,} steps"
        return f"{counted(self.samples, 'sample')} of {shape_text(self.shape)} {time}"

    @property
    def axes(self) -> tuple[int, ...]:
        return (self.samples, *self.shape) + (() if self.steps is None else (self.steps,))


def readings(axes: tuple[int, ...], shape: Shape | None, timed: bool | None = None) -> list[AxisRoles]:
    """Every way to read an array as samples of `shape`. With no shape to go by, the first axis is samples."""
    if shape is None:
        return _without_model(axes, timed)
    for form in _short_forms(shape, axes):
        # An image's short form has no time axis, or channels that come last would be taken for steps.
        has_time = {timed} if timed is not None else {False, len(form) >= len(shape) or shape[1] == 1}
        found = [
            AxisRoles(axes[0] if first else 1, shape, axes[-1] if last else None)
            for first, last in ((1, 0), (0, 1), (1, 1), (0, 0))
            if axes[first : len(axes) - last] == form and bool(last) in has_time
        ]
        if found:
            return found
    return []


def _short_forms(shape: Shape, axes: tuple[int, ...]) -> list[Shape]:
    """A lone channel may be left out, and so may the height of a 1-D signal. Features may be an image."""
    if len(shape) == 1:
        # With four axes, several channels might as well come last.
        images = {4: [image for image in (axes[1:], axes[:3]) if image[:1] == (1,)], 5: [axes[1:4]]}
        return [shape, *(image for image in images.get(len(axes), []) if math.prod(image) == shape[0])]
    channels, height, width = shape
    short = {
        (height, width): channels == 1,
        (channels, width): height == 1,
        (channels * width,): height == 1 == min(channels, width),
    }
    return [shape, *(form for form, allowed in short.items() if allowed)]


def _without_model(axes: tuple[int, ...], timed: bool | None) -> list[AxisRoles]:
    has_time = len(axes) % 2 == 1 if timed is None else timed
    shape = axes[1 : len(axes) - has_time]
    if len(shape) == 2:
        shape = shape[0], 1, shape[1]
    return [AxisRoles(axes[0], shape, axes[-1] if has_time else None)] if len(shape) in (1, 3) else []


def only_reading(axes: tuple[int, ...], request: Request, count: int | None, origin: str) -> AxisRoles:
    found = readings(axes, request.shape, request.timed)
    found = [one for one in found if one.samples == count] or found
    if len(found) > 1:
        in_full = " or ".join(str((one.samples, *one.shape, one.steps or 1)) for one in found)
        raise InputError(
            f"{origin} has shape {axes}, which is ambiguous: it could be {' or '.join(map(str, found))}. "
            f"Give it both a sample axis and a time axis: {in_full}"
        )
    if not found:
        wanted = (
            ", ".join(map(str, request.shape)) if request.shape else "features or channels, height, width"
        )
        raise InputError(
            f"{origin} has shape {axes}, and needs (samples, {wanted}, steps), "
            "of which samples and steps may be left out"
        )
    return found[0]
