"""A data set as the rest of the toolchain sees it, whatever it was read from."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from toolchain.network import Shape
from toolchain.support.choosing import evenly_spaced


@dataclass(frozen=True, eq=False)
class Samples:
    """Samples that are read on demand.

    `read(indices)` gives (len(indices), *shape), with a further axis of `steps` if the samples have time.
    Several threads may call it at once, in any order. Images come as float32 in [0, 1].
    """

    names: Sequence[str]
    shape: Shape
    read: Callable[[np.ndarray], np.ndarray]
    steps: int | None = None
    labels: np.ndarray | None = None  # class numbers (samples,), or regression targets (samples, outputs)
    label_names: tuple[str, ...] = ()  # the classes, or the quantities regressed
    channel_names: tuple[str, ...] = ()  # the columns of a time series, if its file has a header
    are_images: bool = False
    groups: np.ndarray | None = None  # each sample's sequence or recording, which no split may cut
    note: str = ""  # what a summary must say of this data, such as that it is synthetic
    has_white: bool = False  # whether these are image files of whole numbers, and so of a known scale
    spans_s: np.ndarray | None = None  # (samples, 2): where a window starts and ends in its group's recording
    read_steps: Callable[..., np.ndarray] | None = None  # events, by (indices, steps) and any other step_ms
    step_ms: float | None = None  # the binning of events
    bit_depth: int | None = None  # the bits in use in 16-bit image files
    image_shape: Shape | None = None  # of images, before any flattening for a model that takes features
    noisy: bool = False  # whether noise was added on purpose, so that values may leave the model's range
    classes_are_unnumbered: bool = False  # whether the source only names them, so that their order is ours
    parts: np.ndarray | None = None  # each sample's part of a split, where the source gives it

    def __len__(self) -> int:
        return len(self.names)

    def take(self, indices: np.ndarray) -> "Samples":
        read_steps = self.read_steps
        return replace(
            self,
            read_steps=(lambda chosen, *binning: read_steps(indices[chosen], *binning))
            if read_steps
            else None,
            names=[self.names[index] for index in indices],
            read=lambda chosen: self.read(indices[chosen]),
            labels=None if self.labels is None else self.labels[indices],
            groups=None if self.groups is None else self.groups[indices],
            parts=None if self.parts is None else self.parts[indices],
            spans_s=None if self.spans_s is None else self.spans_s[indices],
        )

    def spread(self, count: int) -> np.ndarray:
        """The indices of at most `count` samples, evenly spaced."""
        return evenly_spaced(len(self), count)

    def as_images(self, values: np.ndarray) -> np.ndarray:
        """Images from `read` as (images, channels, height, width), even if the model takes them flat."""
        return values.reshape(len(values), *(self.image_shape or self.shape))

    @property
    def digest(self) -> str:
        """Of the names and labels, whatever their order: scores compare only where this is the same."""
        labels = np.zeros(len(self)) if self.labels is None else np.round(self.labels.astype(float), 2) + 0
        rows = sorted(zip(self.names, labels.tolist(), strict=True))
        return hashlib.sha256(ascii((rows, self.noisy)).encode()).hexdigest()[:16]

    def noting(self, remark: str) -> "Samples":
        return replace(self, note=f"{self.note} {remark}".strip())


def numbered(count: int) -> list[str]:
    """Names for samples that have none."""
    return [str(index) for index in range(count)]
