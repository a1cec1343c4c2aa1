"""A data set as the rest of the toolchain sees it, whatever it was read from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from toolchain.network import Shape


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
    are_images: bool = False
    groups: np.ndarray | None = None  # each sample's sequence or recording, which no split may cut
    note: str = ""  # what a summary must say of this data, such as that it is synthetic
    pixel_bits: int | None = None  # of image files that hold whole numbers
    spans_s: np.ndarray | None = None  # (samples, 2): where a window starts and ends in its group's recording
    read_steps: Callable[[np.ndarray, int], np.ndarray] | None = None  # events can be read over any steps

    def __len__(self) -> int:
        return len(self.names)

    def take(self, indices: np.ndarray) -> "Samples":
        read_steps = self.read_steps
        return replace(
            self,
            read_steps=(lambda chosen, steps: read_steps(indices[chosen], steps)) if read_steps else None,
            names=[self.names[index] for index in indices],
            read=lambda chosen: self.read(indices[chosen]),
            labels=None if self.labels is None else self.labels[indices],
            groups=None if self.groups is None else self.groups[indices],
            spans_s=None if self.spans_s is None else self.spans_s[indices],
        )

    def spread(self, count: int) -> np.ndarray:
        """The indices of at most `count` samples, evenly spaced."""
        return np.linspace(0, len(self) - 1, min(count, len(self)), dtype=np.int64)

    def noting(self, remark: str) -> "Samples":
        return replace(self, note=f"{self.note} {remark}".strip())
