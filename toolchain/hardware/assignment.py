"""Which core holds each neuron."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from toolchain.hardware.chip import Chip
from toolchain.network import Network
from toolchain.network.shapes import agree, integers, shape_text
from toolchain.support.array_files import writing_npz
from toolchain.support.errors import InputError
from toolchain.support.files import atomic
from toolchain.support.limits import LIMITS

HOST = -1  # in place of a core number


def has_delta_encoder(network: Network) -> bool:
    """Such a first layer can run on the host, so that only changes of the input cross to the chip."""
    first, *others = network.layers
    return bool(others) and first.neuron.codes_changes and not first.projections


@dataclass(frozen=True, eq=False)
class Mapping:
    layers: tuple[np.ndarray, ...]  # of each layer's shape: every neuron's core number, or `HOST` for all
    cores_per_chip: int

    @classmethod
    def checked(cls, layers: Sequence[np.ndarray], network: Network, chip: Chip) -> "Mapping":
        """From whole core numbers, shaped like the layers. The cores' limits are not looked at here."""
        if len(layers) != len(network.layers):
            raise InputError(f"the mapping has {len(layers)} layers, and the network {len(network.layers)}")
        arrays = []
        for index, (cores, layer) in enumerate(zip(layers, network.layers, strict=True)):
            if not agree(shape := np.shape(cores), layer.shape):
                raise InputError(
                    f"layer{index} has shape {shape_text(shape)}, and the layer {shape_text(layer.shape)}"
                )
            is_on_host = index == 0 and has_delta_encoder(network) and np.all(cores == HOST)
            numbers = integers(f"layer{index}", cores, HOST if is_on_host else 0, LIMITS["cores"] - 1)
            arrays.append(numbers.reshape(layer.shape))
        return cls(tuple(arrays), chip.mesh.cores)

    @cached_property
    def on_chip(self) -> dict[int, np.ndarray]:
        """By index, the `layers` that the host does not run."""
        return {index: cores for index, cores in enumerate(self.layers) if cores.flat[0] != HOST}

    @cached_property
    def layer_cores(self) -> tuple[np.ndarray, ...]:
        """For each layer, the cores that hold some of it, in order."""
        return tuple(np.flatnonzero(np.bincount(cores.ravel() - HOST)[1:]) for cores in self.layers)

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

    @property
    def slots(self) -> int:
        """All the cores of those chips, used or not."""
        return self.chips * self.cores_per_chip

    def save(self, path: Path | str) -> None:
        with atomic(path) as scratch, writing_npz(scratch) as opened:
            for index, cores in enumerate(self.layers):
                with opened(f"layer{index}") as member:
                    np.save(member, cores)
