"""The CNN route of a recipe: train a CNN, convert it, and score both on the test data."""

from dataclasses import replace
from pathlib import Path

from toolchain import netx
from toolchain.conversion.converter import convert
from toolchain.conversion.evaluation import evaluate
from toolchain.conversion.options import NEEDS, Options
from toolchain.conversion.retraining import AveragePooled
from toolchain.conversion.tracing import trace
from toolchain.data import Samples
from toolchain.data.cache import cached
from toolchain.support.errors import InputError
from toolchain.support.files import NETWORK_FILE
from toolchain.support.settings import Settings, validate
from toolchain.support.weights import load_weights
from toolchain.training.cnn import train_cnn, untrained_cnn
from toolchain.training.folder import resumed
from toolchain.training.inputs import Normalised, read
from toolchain.training.loop import Watch, device_of, save
from toolchain.training.recipe import CnnRecipe, Trained, find_recipe, load_recipe


def trained_cnn(model: str | Path, training: Samples) -> Normalised:
    """The CNN of a built-in model, or of a folder with a recipe and its cnn.pt."""
    path = find_recipe(model)
    recipe = load_recipe(path)
    if not isinstance(recipe, CnnRecipe):
        raise InputError(f"{model} was not converted from a CNN")
    cnn = untrained_cnn(recipe, training)
    load_weights(cnn, recipe.model.weights or path.with_name("cnn.pt"))
    return cnn.eval()


class _Table(Settings):
    conversion: Options


def _options(recipe: CnnRecipe) -> Options:
    """A recipe is a record of how a model was made, so its default target does not follow the command's."""
    return validate(_Table, {"conversion": {"target": "signed"} | recipe.conversion}, "the recipe").conversion


def train(recipe: CnnRecipe, folder: Path, watch: Watch) -> Trained:
    recipe, options = resumed(recipe, folder), _options(recipe)
    for settings in filter(None, (recipe.training, options.swap_max_pool, options.fine_tune)):
        device_of(settings)
    training, validation, test = recipe.data.parts(timed=False)
    cnn = untrained_cnn(recipe, training)
    # A model that cannot be converted is refused before it is trained.
    trace(AveragePooled(cnn) if options.swap_max_pool else cnn, read(training, training.spread(2)))
    if not recipe.model.weights or options.swap_max_pool or options.fine_tune:
        training, validation = cached(training), cached(validation)
    if recipe.model.weights:
        load_weights(cnn, recipe.model.weights)
    else:
        train_cnn(recipe, cnn, training, validation, folder / "checkpoint.pt", watch)
        save(cnn.state_dict(), folder / "cnn.pt")
    conversion = convert(
        cnn,
        training,
        seed=recipe.seed,
        validation=validation,
        checkpoints=folder,
        watch=watch,
        **dict(options),
    )
    scored = evaluate(conversion, test, name="test samples")
    interface = replace(scored.network.interface, data=recipe.data.built_in)
    netx.write(replace(scored.network, interface=interface), folder / NETWORK_FILE)
    notes = *conversion.notes, *scored.warnings, f"On a chip it needs {NEEDS[conversion.target]}.", test.note
    return Trained(folder / NETWORK_FILE, scored.scores, len(test), tuple(filter(None, notes)))
