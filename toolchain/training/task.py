"""A recipe's data, and what follows from its labels."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from toolchain.data import Samples
from toolchain.data.metrics import score
from toolchain.errors import InputError
from toolchain.network import Interface
from toolchain.training.inputs import batches, read

PROBED_SAMPLES, PROBED_VALUES = 256, 4_000_000


@dataclass(frozen=True)
class Task:
    """Classification or regression. Regression targets are standardised for training."""

    training: Samples
    validation: Samples
    test: Samples

    def __post_init__(self) -> None:
        if any(part.labels is None for part in self.parts):
            raise InputError("the data has no labels to train on")

    @property
    def parts(self) -> tuple[Samples, Samples, Samples]:
        return self.training, self.validation, self.test

    @property
    def labels(self) -> np.ndarray:
        return np.asarray(self.training.labels)

    @property
    def is_regression(self) -> bool:
        return self.labels.ndim > 1

    @property
    def outputs(self) -> int:
        return outputs_for(self.training)

    @cached_property
    def scaling(self) -> tuple[np.ndarray, np.ndarray]:
        """Each output's mean and standard deviation."""
        if not self.is_regression:
            return np.zeros(self.outputs), np.ones(self.outputs)
        std = self.labels.std(axis=0, dtype=float)
        return self.labels.mean(axis=0, dtype=float), np.where(std > 0, std, 1)

    @property
    def interface(self) -> Interface:
        if self.is_regression:
            return Interface(task="regression", output_names=self.training.label_names)
        return Interface(task="classification", output_names=self.training.label_names)

    def standardised(self, part: Samples) -> Samples:
        mean, std = self.scaling
        return replace(part, labels=(part.labels - mean) / std) if self.is_regression else part

    @torch.no_grad()
    def scores(self, predictor: nn.Module, part: Samples) -> dict[str, float]:
        outputs = torch.cat([predictor(samples) for samples in batches(part)]).numpy()
        mean, std = self.scaling
        return score(self.interface, outputs * std + mean, part.labels)


def outputs_for(samples: Samples) -> int:
    """How many outputs a model needs for these labels."""
    labels = np.asarray(samples.labels)
    return labels.shape[1] if labels.ndim > 1 else len(samples.label_names) or int(labels.max()) + 1


def probe(part: Samples, most: int = PROBED_SAMPLES) -> Tensor:
    """A spread of the samples that is small enough to hold."""
    values = int(np.prod(part.shape)) * (part.steps or 1)
    return read(part, part.spread(min(most, max(PROBED_VALUES // values, 2))))
