import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from cnns import arrays_of, stripes

from toolchain import netx
from toolchain.errors import InputError
from toolchain.training.recipe import load_recipe, route_of

RECIPE = """route = "cnn"
[model]
architecture = "vgg"
options = { blocks = [[8], [8]], hidden = [12], dropout = 0.1 }
[data]
source = "data.npz"
split = [0.6, 0.2, 0.2]
augment = ["mirror", "flip"]
[training]
epochs = 12
batch_size = 16
learning_rate = 0.02
"""


def train(path, folder):
    recipe = load_recipe(path)
    return route_of(recipe.route).train(recipe, folder, lambda status: None)


@pytest.fixture
def recipe(tmp_path):
    images, labels = stripes(200)
    np.savez(tmp_path / "data.npz", data=images, labels=labels)
    (tmp_path / "stripes.toml").write_text(RECIPE)
    return tmp_path / "stripes.toml"


def test_a_killed_command_resumes_to_the_same_network(bench, recipe, tmp_path):
    command = [Path(sys.executable).with_name("bench"), "train", recipe]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        assert "epoch 1 of 12" in process.stderr.readline()
        process.kill()
    done = bench("train", recipe, "--json")
    assert done.returncode == 0 and "epoch 1 of" not in done.stderr
    result, whole = json.loads(done.stdout), train(recipe, tmp_path / "whole")
    assert arrays_of(netx.read(tmp_path / result["path"])) == arrays_of(netx.read(whole.path))
    assert result["test_samples"] == 40 and min(row["accuracy"] for row in result["scores"].values()) > 0.9


def test_an_earlier_runs_cnn_is_converted_again_without_training(recipe, tmp_path):
    first = train(recipe, tmp_path / "first")
    recipe.write_text(RECIPE.replace("[data]", 'weights = "first/cnn.pt"\n[data]'))
    again = train(recipe, tmp_path / "again")
    assert again.scores == first.scores and [path.name for path in again.path.parent.iterdir()] == [
        "network.net"
    ]


def factory_recipe(recipe, layers):
    (recipe.parent / "own.py").write_text(
        f"from torch.nn import *\ndef make(outputs): return Sequential({layers})"
    )
    recipe.write_text(
        RECIPE.replace('architecture = "vgg"\noptions', 'factory = "own.py:make"\n#').replace("augment", "#")
    )
    return recipe


def test_a_users_factory_learns_a_regression_on_signals(recipe, tmp_path):
    signals = np.random.default_rng(0).normal(size=(300, 2, 1)) + np.linspace(0, 1, 8)
    np.savez(tmp_path / "data.npz", data=signals, labels=signals[:, :, 0] @ [[1e3, 1e3], [1e3, -1e3]] + 5e4)
    trained = train(
        factory_recipe(recipe, "Conv1d(2, 16, 8), ReLU(), Flatten(), Linear(16, outputs)"), tmp_path
    )
    assert all(min(row["r2_0"], row["r2_1"]) > 0.95 for row in trained.scores.values())


@pytest.mark.parametrize(
    ("layers", "message"),
    [("Conv2d(3, 3, 8), Tanh(), Flatten()", "tanh"), ("Conv2d(3, 5, 8), Flatten()", "5 outputs")],
)
def test_an_unfit_model_is_refused_before_training(recipe, layers, message, tmp_path):
    with pytest.raises(InputError, match=message):
        train(factory_recipe(recipe, layers), tmp_path / "out")
    assert not (tmp_path / "out").exists()
