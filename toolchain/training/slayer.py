"""The SLAYER route: train SLAYER blocks with the chip's rounding in the loop, and export them."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from toolchain import engine
from toolchain.data import Samples, encode
from toolchain.data.classes import match_labels
from toolchain.data.metrics import score
from toolchain.errors import InputError
from toolchain.factories import build, load_factory
from toolchain.network import Encoding, Interface, ReferenceCnn
from toolchain.pipeline.models import NETWORK_FILE
from toolchain.slayer import export
from toolchain.training.loop import Watch, device_of, fit, save, task_loss
from toolchain.training.predictors import CnnPredictor, SnnPredictor
from toolchain.training.recipe import Trained
from toolchain.training.slayer_recipe import SlayerRecipe, Spiking, Strided
from toolchain.training.twins import SpikingTwin, strided_cnn

RECIPE = SlayerRecipe

PROBED_SAMPLES, PROBED_VALUES = 256, 4_000_000
CHECKED_SAMPLES = 8  # on which SLAYER's own forward pass and the engine are compared, event for event


@dataclass(frozen=True)
class _Task:
    """The data, and what follows from its labels. Regression targets are standardised for training."""

    training: Samples
    validation: Samples
    test: Samples

    def __post_init__(self) -> None:
        if any(part.labels is None for part in (self.training, self.validation, self.test)):
            raise InputError("the data has no labels to train on")

    @cached_property
    def labels(self) -> np.ndarray:
        return np.asarray(self.training.labels)

    @property
    def is_regression(self) -> bool:
        return self.labels.ndim > 1

    @property
    def outputs(self) -> int:
        return (
            self.labels.shape[1]
            if self.is_regression
            else len(self.training.label_names) or int(self.labels.max()) + 1
        )

    @cached_property
    def scaling(self) -> tuple[np.ndarray, np.ndarray]:
        """Each output's mean and standard deviation."""
        if not self.is_regression:
            return np.zeros(self.outputs), np.ones(self.outputs)
        std = self.labels.std(axis=0, dtype=float)
        return self.labels.mean(axis=0, dtype=float), np.where(std > 0, std, 1)

    @property
    def interface(self) -> Interface:
        return Interface(
            task="regression" if self.is_regression else "classification",
            output_names=self.training.label_names,
        )

    def for_fitting(self) -> list[Samples]:
        parts, (mean, std) = [self.training, self.validation], self.scaling
        return (
            [replace(part, labels=(part.labels - mean) / std) for part in parts]
            if self.is_regression
            else parts
        )

    @torch.no_grad()
    def scores(self, predictor: nn.Module, part: Samples) -> dict[str, float]:
        batches = np.array_split(np.arange(len(part)), -(-len(part) // 32))
        outputs = torch.cat([predictor(_read(part, batch)) for batch in batches]).numpy()
        return score(self.interface, outputs * self.scaling[1] + self.scaling[0], part.labels)


def train(recipe: SlayerRecipe, folder: Path, watch: Watch = lambda status: None) -> Trained:
    device_of(recipe.training)
    task = _Task(*recipe.data.parts())
    snn, cnn = _untrained(recipe, task)
    # Data that does not suit the model is refused now, and not after training.
    untrained = replace(
        snn.untrained,
        interface=replace(
            task.interface, steps=snn.steps, encoding=snn.encoding, readout=snn.untrained.interface.readout
        ),
    )
    task = _Task(*(match_labels(part, untrained) for part in (task.training, task.validation, task.test)))
    encode(task.test, untrained, steps=snn.steps).read(0, 1)

    scores, reference = {}, None
    if cnn is not None:
        settings, checkpoint = recipe.cnn or recipe.training, folder / "cnn-checkpoint.pt"
        fit(
            cnn,
            *task.for_fitting(),
            settings,
            seed=recipe.seed,
            checkpoint=checkpoint,
            stage="CNN",
            watch=watch,
        )  # type: ignore[call-arg,misc]
        save(cnn.cnn.state_dict(), folder / "cnn.pt")
        scores["CNN"] = task.scores(cnn, task.test)
        reference = _reference(cnn, task, scores["CNN"])
        assert isinstance(snn.model, SpikingTwin)
        snn.model.start_from(cnn.cnn, cnn.inputs(_probe(task.training)), snn.steps)
        snn.offset.data.copy_(cnn.cnn[-1].get_parameter("bias"))
    _fit_snn(snn, task, recipe, folder / "slayer-checkpoint.pt", watch)
    save(snn.model.state_dict(), folder / "slayer.pt")
    scores["SNN in SLAYER"] = task.scores(snn, task.test)

    interface = replace(
        untrained.interface, readout=snn.readout(*task.scaling), data=recipe.data.built_in, cnn=reference
    )
    inputs = snn.inputs(_probe(task.test, CHECKED_SAMPLES))
    path, inputs = folder / NETWORK_FILE, inputs.expand(*inputs.shape[:-1], snn.steps).contiguous()
    network = export(snn.model, path, inputs=inputs, interface=interface, input_scale=snn.input_scale).network
    outputs = engine.simulate(network, encode(task.test, network, steps=snn.steps)).outputs
    scores["SNN in integers"] = score(network.interface, outputs, task.test.labels)
    return Trained(path, scores, len(task.test), (task.test.note,) if task.test.note else ())


def _untrained(recipe: SlayerRecipe, task: _Task) -> tuple[SnnPredictor, CnnPredictor | None]:
    shape, steps, encoding = (
        task.training.shape,
        recipe.spiking.steps,
        _encoding(recipe.spiking, task.training),
    )
    if 1 < (task.training.steps or 1) < steps:
        raise InputError(
            f"spiking.steps: {steps:,} are asked for, and the data has only {task.training.steps:,}"
        )
    input_scale, cnn = encoding.scale if encoding.kind == "direct" else 1, None
    torch.manual_seed(recipe.seed)
    if recipe.model.factory:
        offered = {"shape": shape, "outputs": task.outputs, "input_scale": input_scale}
        model = build(load_factory(recipe.model.factory), recipe.model.options, **offered)
    else:
        options = Strided(**recipe.model.options)
        cnn = CnnPredictor(strided_cnn(shape, task.outputs, options.channels, options.hidden), encoding)
        model = SpikingTwin(cnn.cnn, input_scale, subtracts=options.neuron == "subtractive")
    return SnnPredictor(model, shape, task.outputs, steps, encoding), cnn


def _encoding(spiking: Spiking, training: Samples) -> Encoding:
    """Images stay as they are. Other values are brought to [-1, 1] for direct coding, [0, 1] for rate coding."""
    if spiking.encoding == "raw":
        return Encoding()
    low, high = (0.0, 1.0) if training.are_images else map(float, _probe(training).aminmax())
    mean, std = (low, high - low) if spiking.encoding == "rate" else (0.0, max(-low, high))
    return Encoding(
        spiking.encoding, spiking.input_scale, mean=(mean,), std=(std or 1.0,), sample_range=(low, high)
    )


def _fit_snn(snn: SnnPredictor, task: _Task, recipe: SlayerRecipe, checkpoint: Path, watch: Watch) -> None:
    def objective(_: nn.Module, samples: Tensor, labels: Tensor) -> Tensor:
        loss, penalty = task_loss(snn(samples), labels), recipe.spiking.rate_penalty
        return loss + penalty * snn.spike_rate if penalty else loss

    training, validation = task.for_fitting()
    fit(
        snn,
        training,
        validation,
        recipe.training,
        objective=objective,
        seed=recipe.seed,
        checkpoint=checkpoint,
        identity=f"{recipe.spiking} {recipe.model.options}",
        stage="SNN",
        watch=watch,
    )


def _reference(cnn: CnnPredictor, task: _Task, on_test: dict[str, float]) -> ReferenceCnn:
    on_validation = {f"validation_{name}": value for name, value in task.scores(cnn, task.validation).items()}
    density = cnn.input_density(_probe(task.test))
    return ReferenceCnn(density, tuple((on_test | on_validation).items()), "the recipe's test data")


def _probe(part: Samples, most: int = PROBED_SAMPLES) -> Tensor:
    values = int(np.prod(part.shape)) * (part.steps or 1)
    return _read(part, part.spread(min(most, max(PROBED_VALUES // values, 2))))


def _read(part: Samples, indices: np.ndarray) -> Tensor:
    return torch.tensor(part.read(indices), dtype=torch.float32)
