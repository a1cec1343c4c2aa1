"""Training an ordinary CNN from a recipe. `toolchain.conversion.from_recipe` goes on to convert it."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from toolchain.data.samples import Samples
from toolchain.data.task import labels_of, outputs_for
from toolchain.support.errors import InputError
from toolchain.support.factories import build, load_factory
from toolchain.training.architectures import ARCHITECTURES
from toolchain.training.augment import augmented
from toolchain.training.inputs import Normalised, read
from toolchain.training.loop import Watch, fit, task_loss
from toolchain.training.recipe import CnnRecipe

STATISTICS_SAMPLES = 1024


class _InTargetUnits(nn.Module):
    """A regression learns standardised targets far sooner than, say, thousands of metres."""

    mean: Tensor
    std: Tensor

    def __init__(self, model: nn.Module, targets: Tensor) -> None:
        super().__init__()
        self.model = model
        # A checkpoint is recognised by these values, so they must be computed just so, to the last bit.
        self.register_buffer("mean", targets.mean(0))
        self.register_buffer("std", targets.std(0, correction=0))

    def forward(self, samples: Tensor) -> Tensor:
        return self.model(samples).flatten(1) * self.std + self.mean


def untrained_cnn(recipe: CnnRecipe, training: Samples) -> Normalised:
    labels, outputs, model = labels_of(training), outputs_for(training), recipe.model
    factory = ARCHITECTURES[model.architecture] if model.architecture else load_factory(str(model.factory))
    torch.manual_seed(recipe.seed)
    cnn = build(factory, model.options, shape=training.shape, outputs=outputs)
    mean, std = _statistics(training) if recipe.data.normalise else ([0.0], [1.0])
    normalised = Normalised(cnn, training.shape, mean, std)
    if (given := normalised(torch.zeros(2, *training.shape))[0].numel()) != outputs:
        raise InputError(f"the model has {given} outputs, and the labels need {outputs}")
    if labels.ndim > 1:
        normalised.model = _InTargetUnits(cnn, torch.tensor(labels, dtype=torch.float32))
    return normalised


def _statistics(samples: Samples) -> tuple[list[float], list[float]]:
    """Each channel's mean and standard deviation."""
    chosen = np.random.default_rng(0).permutation(len(samples))[:STATISTICS_SAMPLES]
    values = read(samples, np.sort(chosen))
    std, mean = torch.std_mean(values, (0, *range(2, values.ndim)))
    return mean.tolist(), torch.where(std > 0, std, 1).tolist()


def train_cnn(
    recipe: CnnRecipe,
    cnn: nn.Module,
    training: Samples,
    validation: Samples,
    checkpoint: Path | None,
    watch: Watch,
) -> None:
    is_image_cnn = recipe.model.architecture and len(training.shape) == 3

    def objective(model: nn.Module, samples: Tensor, labels: Tensor) -> Tensor:
        if model.training:
            samples = augmented(samples, recipe.data.augment)
        if is_image_cnn:  # twice as fast, but a user's `view` would fail on it
            samples = samples.contiguous(memory_format=torch.channels_last)
        return task_loss(model(samples), labels)

    if is_image_cnn:
        cnn.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    identity = f"{recipe.model.options} {recipe.data.augment}"
    fit(
        cnn,
        training,
        validation,
        recipe.training,
        objective=objective,
        seed=recipe.seed,
        checkpoint=checkpoint,
        identity=identity,
        watch=watch,
    )
