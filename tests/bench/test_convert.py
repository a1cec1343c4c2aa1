import json

import cnns
import numpy as np
import pytest
import torch
from PIL import Image

from toolchain import netx, run
from toolchain.conversion import convert
from toolchain.conversion.sources import held_out
from toolchain.data import open_data

CLASSES = ("across", "down", "plain")


@pytest.fixture
def images(tmp_path):
    for index, (image, label) in enumerate(zip(*cnns.stripes(90), strict=True)):
        path = tmp_path / "my images" / CLASSES[label] / f"{index}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.rint(image * 255).astype(np.uint8).transpose(1, 2, 0)).save(path)
    return tmp_path / "my images"


def test_a_users_cnn_becomes_a_file_that_runs(bench, images, tmp_path):
    torch.save(cnns.trained(cnns.Residual).state_dict(), tmp_path / "w.pt")
    model = f"{cnns.__file__}:Residual"
    done = bench("convert", model, "--weights", "w.pt", "--data", images, "--steps", 12, "--out", "x.net")
    assert done.returncode == 0, done.stderr
    assert all(text in done.stdout for text in ("stem", "Error", "CNN", "T = 12", "45 held-out", "microcode"))
    interface = netx.read(tmp_path / "x.net").interface
    assert (interface.steps, interface.output_names, interface.encoding.kind) == (12, CLASSES, "direct")
    assert dict(interface.cnn.metrics)["accuracy"] > 0.95
    assert interface.cnn.input_density[0] > 0.99 > interface.cnn.input_density[2] > 0
    assert run(tmp_path / "x.net", images, lava_samples=0).result["metrics"]["accuracy"] > 0.95


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_an_onnx_file_becomes_one_that_stock_netx_loads(bench, images, tmp_path):
    torch.onnx.export(cnns.trained(cnns.chain), (torch.zeros(1, 3, 8, 8),), tmp_path / "m.onnx", dynamo=False)
    done = bench("convert", "m.onnx", "--data", images, "--target", "sigma-delta", "--out", "x.net", "--json")
    result = json.loads(done.stdout)
    assert result["snn"] == result["cnn"] and result["agreement"] == 1
    assert result["beyond_stock"] == netx.stock_findings(tmp_path / "x.net") == []


def test_a_refusal_is_one_message_and_writes_nothing(bench, images, tmp_path):
    (tmp_path / "m.py").write_text(
        "from torch.nn import *\ndef make(): return Sequential(Conv2d(3, 3, 8), GELU())"
    )
    done = bench("convert", "m.py:make", "--data", images, "--out", "x.net")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1) and "gelu" in done.stderr
    assert not (tmp_path / "x.net").exists()


def test_the_first_conv_says_how_many_channels_the_data_has(images):
    grey = torch.nn.Sequential(torch.nn.Conv2d(1, 3, 8), torch.nn.Flatten())
    assert convert(grey, images).network.input_shape == (1, 8, 8)
    assert convert(grey, cnns.stripes(9)[0][:, 0]).network.input_shape == (1, 8, 8)


@pytest.mark.parametrize(
    ("count", "retrains", "sizes"), [(2000, False, (1000, 1000)), (300, True, (240, 60))]
)
def test_scoring_is_on_other_samples_than_fitting(count, retrains, sizes):
    fitting, testing = held_out(open_data(np.zeros((count, 2)), timed=False), 1000, retrains, 256, 0)
    assert (len(fitting), len(testing)) == sizes and not set(fitting.names) & set(testing.names)


def test_a_model_that_prints_does_not_spoil_the_json(bench, images, tmp_path):
    (tmp_path / "m.py").write_text(
        "from torch.nn import *\nprint('hello')\ndef make(): return Sequential(Conv2d(3, 3, 4), Flatten())"
    )
    done = bench("convert", "m.py:make", "--data", images, "--shape", "3x4x4", "--out", "x.net", "--json")
    assert json.loads(done.stdout)["path"] == "x.net" and "hello" in done.stderr
    assert netx.read(tmp_path / "x.net").input_shape == (3, 4, 4)
