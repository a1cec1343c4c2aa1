from importlib import resources
from pathlib import Path

import pytest
import torch

from toolchain.support.errors import InputError
from toolchain.training.architectures import resnet, vgg
from toolchain.training.recipe import find_recipe, load_recipe

RECIPE = 'route = "cnn"\n[model]\narchitecture = "vgg"\n[data]\nsource = "données"\n[training]\nepochs = 2\n'


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("epochs", "epoch", "training.epoch: unknown key"),
        ("= 2", "= 0", "training.epochs"),
        ("= 2", "= 2,5", "not valid TOML"),
        ('"cnn"', '["cnn"]', "route: should be 'cnn' or 'slayer'"),
        ('"vgg"', '"vgg19"', "model.architecture"),
        ('"vgg"', '"vgg"\nfactory = "a.py:b"', "model: give either"),
        ('"vgg"', '"vgg"\noptions = { widht = 2 }', "options.widht"),
        ('source = "données"', "", "data.source: missing"),
        ("[training]", "split = [0.8, 0.3, 0.1]\n[training]", "split adds up to 1.2"),
        ('"données"', '"satellite"\nsplit = [0.8, 0.1, 0.1]', "splits of its own"),
        ("[training]", 'augment = ["shear"]\n[training]', "data.augment"),
    ],
)
def test_a_bad_recipe_is_refused_naming_the_key(old, new, message, tmp_path):
    (tmp_path / "r.toml").write_text(RECIPE.replace(old, new), encoding="utf-8")
    with pytest.raises(InputError, match=message):
        load_recipe(tmp_path / "r.toml")


def test_paths_start_from_the_recipe_however_it_was_saved(tmp_path):
    (tmp_path / "données").mkdir()
    (tmp_path / "recipe.toml").write_text(RECIPE, encoding="utf-8-sig", newline="\r\n")
    assert load_recipe(find_recipe(tmp_path)).data.source == str(tmp_path / "données")
    assert load_recipe(find_recipe(tmp_path), "other").data.source == "other"


@pytest.mark.parametrize(
    "path", sorted(Path(str(resources.files("toolchain.models"))).glob("eurosat*/*.toml"))
)
def test_the_eurosat_recipes_load(path):
    assert load_recipe(path).model.architecture in ("vgg", "resnet")


def test_the_default_vgg_has_sixteen_layers():
    model = vgg((13, 64, 64), 10, width=1 / 16)
    assert sum(isinstance(layer, torch.nn.Conv2d | torch.nn.Linear) for layer in model) == 16


@pytest.mark.parametrize("architecture", [vgg, resnet])
@pytest.mark.parametrize("shape", [(13, 64, 64), (1, 7, 9), (2, 1, 100)])
def test_architectures_suit_any_shape(architecture, shape):
    options = {"width": 0.02} if architecture is vgg else {}
    assert architecture(shape, 5, **options)(torch.zeros(2, *shape)).shape == (2, 5)
