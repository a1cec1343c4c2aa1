"""Which core holds each neuron."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from toolchain.files import atomic


@dataclass(frozen=True, eq=False)
class Mapping:
    layers: tuple[np.ndarray, ...]  # of each layer's shape: every neuron's core number
    cores_per_chip: int

    @cached_property
    def layer_cores(self) -> tuple[np.ndarray, ...]:
        """For each layer, the cores that hold some of it, in order."""
        return tuple(np.flatnonzero(np.bincount(cores.ravel())) for cores in self.layers)

    @cached_property
    def used(self) -> np.ndarray:
        """The cores that hold a neuron, in order."""
        return np.unique(np.concatenate(self.layer_cores))

    @property
    def cores(self) -> int:
        return len(self.used)

    @property
    def chips(self) -> int:
        """The chips up to the last one in use: messages cross any that lie empty between."""
        return int(self.used[-1]) // self.cores_per_chip + 1

    def save(self, path: Path | str) -> None:
        with atomic(path) as scratch, scratch.open("wb") as file:
            np.savez_compressed(file, **{f"layer{index}": cores for index, cores in enumerate(self.layers)})
