import json

import cnns
import numpy as np
import pytest
import torch
from jobs import call
from PIL import Image

from toolchain import netx, run
from toolchain.conversion import convert
from toolchain.conversion.sources import set_aside
from toolchain.data import open_data
from toolchain.hardware import find_profile

CLASSES = ("across", "down", "plain")


@pytest.fixture
def images(tmp_path):
    for index, (image, label) in enumerate(zip(*cnns.stripes(90), strict=True)):
        path = tmp_path / "my images" / CLASSES[label] / f"{index}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.rint(image * 255).astype(np.uint8).transpose(1, 2, 0)).save(path)
    return tmp_path / "my images"


def saved(folder, layers, preamble="", weights=()):
    """The arguments that name a model of these layers, and its weights."""
    source, names = f"from torch.nn import *\n{preamble}\ndef make(): return Sequential({layers})", {}
    (folder / "m.py").write_text(source)
    exec(source, names)
    torch.manual_seed(0)
    torch.save(names["make"]().state_dict() | dict(weights), folder / "w.pt")
    return f"{folder}/m.py:make", "--weights", folder / "w.pt"


def test_random_weights_are_refused(images, tmp_path):
    model, *_ = saved(tmp_path, "Conv2d(3, 3, 8), Flatten()")
    assert "--weights" in call("convert", model, "--data", images, "--out", tmp_path / "x.net").refusal
    assert not (tmp_path / "x.net").exists()


@pytest.mark.parametrize(
    ("name", "claim"),
    [("my images", "may have trained on and calibration saw"), ("other.npz", "given as --test-data")],
)
def test_the_file_says_what_it_was_scored_on_and_holds_no_path(images, tmp_path, name, claim):
    np.savez(tmp_path / "other.npz", **dict(zip(("data", "labels"), cnns.stripes(9, seed=1), strict=True)))
    model, out = saved(tmp_path, "Conv2d(3, 3, 8), Flatten()"), tmp_path / "x.net"
    done = call("convert", *model, "--data", images, "--test-data", tmp_path / name, "--out", out, "--json")
    assert claim in done.json["measured_on"] == netx.read(out).interface.cnn.measured_on
    assert tmp_path.name.encode() not in out.read_bytes()


def test_the_profile_sets_the_weights_width(images, tmp_path):
    text = find_profile("loihi2").read_text().replace("weight = { value = 8", "weight = { value = 5")
    (tmp_path / "chip.toml").write_text(text)
    model, out = saved(tmp_path, "Conv2d(3, 3, 8), Flatten()"), tmp_path / "x.net"
    call("convert", *model, "--data", images, "--profile", tmp_path / "chip.toml", "--out", out)
    assert np.abs(netx.read(out).layers[0].projections[0].weight).max() == 15


def test_a_swap_has_a_row_of_its_own_and_one_class_no_agreement(images, tmp_path):
    layers = "Conv2d(3, 3, 7), ReLU(), MaxPool2d(2), Flatten(), Linear(3, 3)"
    model = saved(tmp_path, layers, weights={"4.bias": torch.tensor([99.0, 0, 0])})
    text = call("convert", *model, "--data", images, "--swap-max-pool", 1, "--out", tmp_path / "x.net").text
    assert "CNN, max pooling swapped" in text and "one class" in text and "100.00%" not in text


def test_the_file_records_the_bit_depth(tmp_path):
    (tmp_path / "deep").mkdir()
    for index, image in enumerate(cnns.stripes(6)[0]):
        Image.fromarray((image[0] * 4095).astype(np.uint16)).save(tmp_path / "deep" / f"{index}.png")
    model, out = saved(tmp_path, "Conv2d(1, 3, 8), Flatten()"), tmp_path / "x.net"
    assert call("convert", *model, "--data", tmp_path / "deep", "--bit-depth", 12, "--out", out).status == 0
    interface = netx.read(out).interface
    assert interface.bit_depth == 12 and 0.5 < interface.encoding.sample_range[1] <= 1


@pytest.mark.parametrize("key", [int, str])
def test_numbered_folders_are_in_the_order_that_the_cnn_learnt(key, tmp_path):
    names, pixels = sorted(map(str, range(12)), key=key), 255 * np.eye(12, dtype=np.uint8)
    for name, image in zip(names, pixels, strict=True):
        (tmp_path / "digits" / name).mkdir(parents=True)
        Image.fromarray(image.reshape(3, 4)).save(tmp_path / "digits" / name / "a.png")
    done = call(
        "convert",
        *saved(tmp_path, "Flatten(), Linear(12, 12, bias=False)", weights={"1.weight": torch.eye(12)}),
        *("--data", tmp_path / "digits", "--out", tmp_path / "x.net", "--json"),
    )
    assert done.json["cnn"] == done.json["snn"] == {"accuracy": 1}
    assert netx.read(tmp_path / "x.net").interface.output_names == tuple(names)


def test_a_users_cnn_becomes_a_file_that_runs(bench, images, tmp_path):
    torch.save(cnns.trained(cnns.Residual).state_dict(), tmp_path / "w.pt")
    model = f"{cnns.__file__}:Residual"
    done = bench("convert", model, "--weights", "w.pt", "--data", images, "--steps", 12, "--out", "x.net")
    assert done.returncode == 0, done.stderr
    assert all(text in done.stdout for text in ("stem", "Error", "CNN", "T = 12", "microcode"))
    interface = netx.read(tmp_path / "x.net").interface
    assert interface.cnn.measured_on == "45 samples that the CNN may have trained on"
    assert "held-out" not in done.stdout and interface.cnn.measured_on in " ".join(done.stdout.split())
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
    done = bench(
        "convert", *saved(tmp_path, "Conv2d(3, 3, 8), GroupNorm(1, 3)"), "--data", images, "--out", "x.net"
    )
    assert (done.returncode, done.stderr.count("\n")) == (2, 1) and "group_norm" in done.stderr
    assert not (tmp_path / "x.net").exists()


def test_the_first_conv_says_how_many_channels_the_data_has(images):
    grey = torch.nn.Sequential(torch.nn.Conv2d(1, 3, 8), torch.nn.Flatten())
    assert convert(grey, images).network.input_shape == (1, 8, 8)
    assert convert(grey, cnns.stripes(9)[0][:, 0]).network.input_shape == (1, 8, 8)


@pytest.mark.parametrize(
    ("count", "retrains", "sizes"), [(2000, False, (1000, 1000)), (300, True, (240, 60))]
)
def test_scoring_is_on_other_samples_than_fitting(count, retrains, sizes):
    fitting, testing = set_aside(open_data(np.zeros((count, 2)), timed=False), 1000, retrains, 256, 0)
    assert (len(fitting), len(testing)) == sizes and not set(fitting.names) & set(testing.names)


def test_a_model_that_prints_does_not_spoil_the_json(bench, images, tmp_path):
    model = saved(tmp_path, "Conv2d(3, 3, 4), Flatten()", "print('hello')")
    done = bench("convert", *model, "--data", images, "--shape", "3x4x4", "--out", "x.net", "--json")
    assert json.loads(done.stdout)["path"] == "x.net" and "hello" in done.stderr
    assert netx.read(tmp_path / "x.net").input_shape == (3, 4, 4)


def test_a_model_of_named_columns_reads_them_in_any_order(tmp_path):
    rows, out = np.random.default_rng(0).random((200, 3)), tmp_path / "x.net"
    np.savetxt(tmp_path / "a.csv", rows, delimiter=",", header="x,y,z")
    np.savetxt(tmp_path / "b.csv", rows[:, ::-1], delimiter=",", header="z,y,x")
    model = saved(tmp_path, "Conv1d(3, 2, 8), Flatten()")
    call("convert", *model, "--data", tmp_path / "a.csv", "--shape", "3x1x8", "--out", out)
    first, second = (run(out, tmp_path / name, lava_samples=0).outputs for name in ("a.csv", "b.csv"))
    assert first.std() and np.array_equal(first, second)
