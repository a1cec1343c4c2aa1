"""Recipes: TOML files that name a model, its data and the settings, checked before any work."""

import inspect
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from toolchain.data import Samples, open_data, satellite, split
from toolchain.data.channels import match_channels
from toolchain.data.classes import in_order
from toolchain.support.errors import InputError
from toolchain.support.files import shipped
from toolchain.support.limits import LIMITS
from toolchain.support.settings import Settings, read_toml, validate
from toolchain.training.architectures import ARCHITECTURES
from toolchain.training.augment import Augmentation

RECIPE_FILE = "recipe.toml"
COUNTS = {"sequences", "frames", "validation", "test"}  # the keys of a scene that say how much to render

Share = Annotated[float, Field(gt=0, lt=1)]
Sizes = tuple[Annotated[int, Field(ge=1, le=16_384)], ...]


class ModelChoice(Settings):
    """A built-in architecture or a `FILE.py:FACTORY`, and the keyword arguments that it is called with."""

    architecture: str | None = None
    factory: str | None = None
    options: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _names_one(self) -> "ModelChoice":
        if (self.architecture is None) == (self.factory is None):
            raise ValueError("give either architecture or factory")
        return self


class Rendering(satellite.Scene):
    """`sequences` and `frames` are for training. The other splits take the two as a pair."""

    validation: tuple[PositiveInt, PositiveInt] | None = None
    test: tuple[PositiveInt, PositiveInt] | None = None


class Data(Settings):
    source: str
    # Training, validation and test. Left out, they are the data's own parts, or its fixed 80/10/10 split.
    split: tuple[Share, Share, Share] | None = None
    step_ms: float | None = Field(default=None, ge=1e-3)  # the binning of event recordings
    bit_depth: int | None = Field(default=None, ge=1, le=16)  # the bits in use in images
    shape: tuple[PositiveInt, ...] | None = None  # of a sample, to which images are brought
    scene: Rendering = Rendering()  # for the satellite source alone

    @model_validator(mode="after")
    def _has_sound_split(self) -> "Data":
        if self.split and abs(sum(self.split) - 1) > 1e-6:
            raise ValueError(f"split adds up to {sum(self.split):g}, not 1")
        if self.source == "satellite" and self.split:
            raise ValueError("the satellite data has splits of its own: give data.scene, and no data.split")
        return self

    def parts(self, **reading: Any) -> tuple[Samples, ...]:
        """Training, validation and test samples. No seed moves them: every run meets the same test."""
        if self.source == "satellite":
            return self._rendered()
        reading = {"step_ms": self.step_ms, "bit_depth": self.bit_depth, "shape": self.shape} | reading

        def opened(part: str | None) -> Samples:
            # Checkpoints and cnn.pt record no class names, and count on their alphabetical order.
            return in_order(open_data(self.source, split=part, **reading), str)

        if self.split:
            return split(opened(None), self.split)
        parts = tuple(map(opened, ("train", "validation", "test")))
        if len({part.label_names for part in parts}) > 1:
            raise InputError(
                f"the training, validation and test parts of {self.source} differ in their classes"
            )
        return tuple(match_channels(part, parts[0].channel_names) for part in parts)

    def _rendered(self) -> tuple[Samples, ...]:
        scene, usual = self.scene, (None, None)
        counts = (scene.sequences, scene.frames), scene.validation or usual, scene.test or usual
        settings = scene.model_dump(exclude=COUNTS)
        return tuple(
            satellite.samples(part, self.shape, sequences=sequences, frames=frames, **settings)
            for part, (sequences, frames) in zip(satellite.SPLITS, counts, strict=True)
        )

    @property
    def built_in(self) -> str | None:
        """The data set that `bench run` can open by itself, if the model's scene is that one."""
        is_usual = self.scene.model_dump(exclude_defaults=True).keys() <= COUNTS
        return self.source if self.source == "satellite" and is_usual else None


class Training(Settings):
    """AdamW under a one-cycle learning rate."""

    epochs: PositiveInt = 20
    batch_size: PositiveInt = 64
    learning_rate: PositiveFloat = 2e-3  # the cycle's peak
    weight_decay: NonNegativeFloat = 0.0
    patience: PositiveInt | None = None  # stop after this many epochs without a better validation loss
    gradient_clip: PositiveFloat | None = None
    device: Literal["auto", "cpu", "cuda"] = "auto"
    precision: Literal["float32", "bfloat16"] = "float32"


class Recipe(Settings):
    """What every route's recipe has."""

    route: str
    seed: NonNegativeInt = 0
    model: ModelChoice
    data: Data
    training: Training = Training()


class CnnModel(ModelChoice):
    architecture: Literal["vgg", "resnet"] | None = None
    weights: str | None = None  # the cnn.pt of an earlier run, to convert in place of training

    @model_validator(mode="after")
    def _options_are_known(self) -> "CnnModel":
        if self.architecture:
            known = [*inspect.signature(ARCHITECTURES[self.architecture]).parameters][2:]
            if unknown := [key for key in self.options if key not in known]:
                raise ValueError(
                    f"options.{unknown[0]} is unknown: {self.architecture} takes {', '.join(known)}"
                )
        return self


class CnnData(Data):
    normalise: bool = True  # by each channel's mean and standard deviation in the training data
    augment: tuple[Augmentation, ...] = ()

    def parts(self, **reading: Any) -> tuple[Samples, ...]:
        parts = super().parts(**reading)
        if parts[0].steps not in (None, 1):
            raise InputError('the samples have a time axis, and a CNN takes none: use route = "slayer"')
        return parts


class CnnRecipe(Recipe):
    model: CnnModel
    data: CnnData
    conversion: dict[str, Any] = Field(default_factory=dict)  # `conversion.from_recipe` checks these


class Strided(Settings):
    """The options of the built-in architecture."""

    channels: Sizes = (16, 32, 48, 64)
    hidden: Sizes = (256,)
    neuron: Literal["cuba", "subtractive"] = "cuba"


class SlayerModel(ModelChoice):
    architecture: Literal["strided"] | None = None

    @model_validator(mode="after")
    def _options_are_known(self) -> "SlayerModel":
        if self.architecture:
            validate(Strided, self.options, "options")
        return self


class SpikingSettings(Settings):
    steps: int | None = Field(default=None, ge=1, le=LIMITS["steps"])
    encoding: Literal["direct", "rate", "raw"] = "direct"
    input_scale: Literal[1, 2, 4, 8, 16, 32, 64, 128, 256] = 64  # the integer for 1.0 in direct encoding
    rate_penalty: NonNegativeFloat = 0.0  # the loss gains this times the mean spike rate

    @property
    def scale(self) -> int:
        return self.input_scale if self.encoding == "direct" else 1


class SlayerRecipe(Recipe):
    model: SlayerModel
    data: Data
    spiking: SpikingSettings = SpikingSettings()
    cnn: Training | None = None  # for the CNN of a built-in architecture, if not as `training`

    @model_validator(mode="after")
    def _keys_suit_each_other(self) -> "SlayerRecipe":
        if self.training.precision != "float32":
            raise ValueError("training.precision: SLAYER's integer arithmetic needs float32")
        if self.cnn and self.model.factory:
            raise ValueError("cnn: only a built-in architecture has a CNN")
        return self


RECIPES: dict[str, type[Recipe]] = {"cnn": CnnRecipe, "slayer": SlayerRecipe}


@dataclass(frozen=True)
class Trained:
    """What a route hands back: its NetX file, and the scores on test data of each model, by a name for it."""

    path: Path
    scores: dict[str, dict[str, float]]
    test_samples: int
    notes: tuple[str, ...] = ()


def find_recipe(name: str | Path) -> Path:
    """The file given, the recipe in a folder, or that of a built-in model."""
    path, built_in = Path(name), shipped("models")
    for candidate in path, path / RECIPE_FILE, built_in / path / RECIPE_FILE:
        if candidate.is_file():
            return candidate
    names = ", ".join(sorted(file.parent.name for file in built_in.glob(f"*/{RECIPE_FILE}")))
    raise InputError(f"{name} is neither a recipe nor a built-in model ({names})")


def load_recipe(path: Path, data: Path | str | None = None) -> Recipe:
    """Read and check a recipe, whose paths start from its own folder. `data` replaces its data source."""
    table = read_toml(path)
    if str(table.get("route")) not in RECIPES:
        raise InputError(f"{path}: route: should be {' or '.join(map(repr, RECIPES))}")
    model, source = table.get("model"), table.get("data")
    scene = source.get("scene") if isinstance(source, dict) else None
    for section, key in (model, "factory"), (model, "weights"), (scene, "mesh"), (scene, "earth"):
        if isinstance(section, dict) and isinstance(section.get(key), str):
            section[key] = str(path.parent / section[key])
    if isinstance(source, dict) and data is not None:
        source["source"] = str(data)
    elif isinstance(source, dict) and (beside := path.parent / str(source.get("source"))).exists():
        source["source"] = str(beside)
    return validate(RECIPES[table["route"]], table, path)
