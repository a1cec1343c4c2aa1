import numpy as np
import pytest
import torch
from PIL import Image

from toolchain import engine, lava_bridge, netx
from toolchain.data import encode, open_data
from toolchain.lava_bridge.compat import is_installed
from toolchain.network import Cuba, Subtractive
from toolchain.options import JobOptions
from toolchain.pipeline.job import open_job
from toolchain.support.errors import InputError
from toolchain.training.recipe import load_recipe

if not is_installed():
    pytest.skip("needs Lava", allow_module_level=True)

from toolchain.training.slayer import train
from toolchain.training.strided import StridedSnn, strided_cnn

STRIDED = """
route = "slayer"
[model]
architecture = "strided"
options = { channels = [4], hidden = [24], neuron = "cuba" }
[data]
source = "spots.npz"
[spiking]
steps = 4
[training]
epochs = 3
batch_size = 16
learning_rate = 0.01
"""
OWN = """
route = "slayer"
[model]
factory = "own.py:build"
[data]
source = "spikes.npz"
[spiking]
encoding = "raw"
[training]
epochs = 4
batch_size = 16
learning_rate = 0.03
"""
FACTORY = """
import torch
from lava.lib.dl import slayer

def build(shape, outputs, last="Dense", extra=0):
    neuron = dict(threshold=1, current_decay=0.5, voltage_decay=0.1, tau_grad=0.01, scale_grad=10)
    cuba = slayer.block.cuba
    return torch.nn.Sequential(
        cuba.Dense(neuron | {"persistent_state": True}, shape[0], 16, weight_scale=2, pre_hook_fx=None),
        getattr(cuba, last)(neuron, 16, outputs + extra, weight_scale=2, weight_norm=True),
    )
"""


@pytest.fixture
def folder(tmp_path):
    """Images of a spot with its place in metres, spike trains of two classes, and a user's model."""
    rng = np.random.default_rng(0)
    places, axis = rng.uniform(1, 6, (400, 2, 1, 1)), np.arange(8)
    spots = np.exp(-((axis[:, None] - places[:, 0]) ** 2 + (axis - places[:, 1]) ** 2) / 4)
    np.savez(tmp_path / "spots.npz", data=30 * spots[:, None], labels=100 + 5 * places[..., 0, 0])
    classes = rng.integers(2, size=300)
    rates = np.where(np.arange(10) % 2 == classes[:, None], 0.5, 0.1)
    np.savez(tmp_path / "spikes.npz", data=rng.random((300, 10, 12)) < rates[..., None], labels=classes)
    (tmp_path / "own.py").write_text(FACTORY)
    return tmp_path


def trained(folder, recipe, out="out", watch=lambda status: None):
    (folder / "recipe.toml").write_text(recipe)
    return train(load_recipe(folder / "recipe.toml"), folder / out, watch)


def test_slayer_the_engine_and_lava_give_the_same_events(folder):
    result = trained(folder, STRIDED)
    network = netx.read(result.path)
    inputs = encode(open_data(folder / "spots.npz", network, split="test"), network)
    traces = engine.trace(network, inputs.read(0, 2), 4)

    model = StridedSnn(strided_cnn((1, 8, 8), 2, [4], [24]), 64, subtracts=False)
    model.load_state_dict(torch.load(folder / "out/slayer.pt", weights_only=True))
    events, in_slayer = torch.tensor(inputs.read(0, 2)).float().repeat(1, 1, 1, 1, 4), []
    for block in model.blocks:
        events = block(events)
        in_slayer += [events.detach().numpy()] if hasattr(block, "neuron") else []
    in_slayer[-1] = in_slayer[-1] * model.blocks[-1].neuron.s_scale
    for ours, theirs in zip(traces, in_slayer, strict=True):
        assert ours.any()
        np.testing.assert_array_equal(ours, theirs)

    assert not netx.stock_findings(result.path)
    replay = lava_bridge.replay(network, inputs, 2, source=result.path)
    assert (replay.samples, replay.mismatches, bool(replay.rewritten)) == (2, 0, False)


@pytest.mark.parametrize(("name", "kind"), [("cuba", Cuba), ("subtractive", Subtractive)])
def test_regression_is_learnt_and_the_file_scores_what_slayer_did(folder, name, kind):
    result = trained(folder, STRIDED.replace("cuba", name))
    exported, network = result.scores["SNN in integers"], netx.read(result.path)
    assert exported == pytest.approx(result.scores["SNN in SLAYER"], rel=1e-5)
    assert min(exported["r2_0"], exported["r2_1"]) > 0.8
    assert isinstance(network.layers[0].neuron, kind) and network.layers[-1].neuron.is_readout
    assert len({int(layer.neuron.voltage_decay) for layer in network.layers}) > 1  # they start equal
    assert dict(network.interface.cnn.metrics)["mse"] == result.scores["CNN"]["mse"]
    assert network.interface.data is None


def test_images_train_without_convs(folder):
    result = trained(folder, STRIDED.replace("channels = [4]", "channels = []").replace("= 3", "= 1"))
    assert result.scores["SNN in integers"] == pytest.approx(result.scores["SNN in SLAYER"], rel=1e-5)


def test_an_input_scale_that_would_overflow_is_lowered(folder):
    result = trained(folder, STRIDED.replace("steps = 4", "steps = 16\ninput_scale = 256"))
    network = netx.read(result.path)
    activity = engine.simulate(network, encode(open_data(folder / "spots.npz", network), network)).activity
    assert network.interface.encoding.scale < 200 and not any(activity.overflows)
    assert result.scores["SNN in integers"] == pytest.approx(result.scores["SNN in SLAYER"], rel=1e-5)
    assert result.scores["SNN in integers"]["r2_0"] > 0.8 and not netx.stock_findings(result.path)


@pytest.mark.parametrize("last", ["Dense", "Affine"])
def test_a_users_own_model_learns_to_classify(folder, last):
    result = trained(folder, OWN.replace("[data]", f'options = {{ last = "{last}" }}\n[data]'))
    assert result.scores["SNN in integers"] == result.scores["SNN in SLAYER"]
    assert result.scores["SNN in integers"]["accuracy"] > 0.9
    assert netx.read(result.path).interface.steps == 12


@pytest.mark.parametrize(("recipe", "data"), [(STRIDED, "spots.npz"), (OWN, "spikes.npz")])
def test_the_rate_penalty_saves_spikes(folder, recipe, data):
    spikes = []
    for penalty in 0, 5:
        result = trained(
            folder, recipe.replace("[training]", f"rate_penalty = {penalty}\n[training]"), str(penalty)
        )
        network = netx.read(result.path)
        activity = engine.simulate(network, encode(open_data(folder / data, network), network)).activity
        spikes.append(sum(events.sum() for events in activity.events))
    assert spikes[1] < 0.7 * spikes[0]


@pytest.mark.parametrize(("recipe", "stops"), [(STRIDED, ["CNN", "SNN"]), (OWN, ["SNN"])])
def test_interrupted_training_resumes_to_the_same_file(folder, recipe, stops):
    recipe = recipe.replace("steps = 4", 'steps = 4\nencoding = "rate"')
    whole = trained(folder, recipe, "whole")
    for stage in stops:

        def interrupt(status, stage=stage):
            if (status.stage, status.epoch) == (stage, 2) and status.done > 0.5:
                raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            trained(folder, recipe, watch=interrupt)
    seen = []
    resumed = trained(folder, recipe, watch=seen.append)
    assert (seen[0].stage, seen[0].epoch) == ("SNN", 2)
    assert resumed.path.read_bytes() == whole.path.read_bytes()


def test_one_hot_labels_train_the_classifier_that_class_numbers_do(folder):
    by_number = trained(folder, OWN, "numbers")
    arrays = dict(np.load(folder / "spikes.npz"))
    np.savez(folder / "spikes.npz", data=arrays["data"], labels=np.eye(2)[arrays["labels"]])
    assert trained(folder, OWN).path.read_bytes() == by_number.path.read_bytes()


def test_one_hot_labels_keep_an_output_for_a_class_that_no_sample_has(folder):
    arrays = dict(np.load(folder / "spikes.npz"))
    np.savez(folder / "spikes.npz", data=arrays["data"], labels=np.eye(3)[arrays["labels"]])
    network = netx.read(trained(folder, OWN).path)
    assert (network.outputs, network.interface.task) == (3, "classification")


def write_recordings(folder):
    """300 ms each, of which only the second half tells the class."""
    rng = np.random.default_rng(0)
    for index in range(120):
        events = np.zeros(80, [("x", int), ("t", int)])
        events["t"] = np.linspace(0, 299_000, 80)
        events["x"] = rng.integers(5, size=80) + 5 * np.where(events["t"] < 150_000, 0, index % 2)
        (folder / f"events/{index % 2}").mkdir(parents=True, exist_ok=True)
        np.save(folder / f"events/{index % 2}/{index}.npy", events)
    return OWN.replace('"spikes.npz"', '"events"\nshape = [10]').replace(
        "[training]", "steps = 30\n[training]"
    )


@pytest.mark.parametrize(("key", "step_ms"), [("", 10), ("step_ms = 12.5", 12.5)])
def test_long_recordings_are_binned_to_fit_and_a_run_bins_them_alike(folder, key, step_ms):
    result = trained(folder, write_recordings(folder).replace("[spiking]", f"{key}\n[spiking]"))
    assert netx.read(result.path).interface.step_ms == step_ms
    opened = open_job(result.path, folder / "events", JobOptions())
    outputs = engine.simulate(opened.network, opened.inputs).outputs
    assert np.mean(outputs.argmax(axis=1) == opened.samples.labels) > 0.9
    assert folder.name.encode() not in b"".join(path.read_bytes() for path in result.path.parent.iterdir())


def test_a_checkpoint_that_records_no_binning_resumes_at_a_millisecond(folder):
    recipe = write_recordings(folder)
    first = trained(folder, recipe.replace("[spiking]", "step_ms = 1\n[spiking]")).path.read_bytes()
    saved = torch.load(path := folder / "out/slayer-checkpoint.pt")
    del saved["reading"]
    torch.save(saved, path)
    assert trained(folder, recipe, watch=pytest.fail).path.read_bytes() == first


def test_a_scene_finds_its_files_beside_the_recipe_and_is_not_called_the_built_in_data(folder):
    Image.new("RGB", (8, 4), "red").save(folder / "mars.png")
    data = '"satellite"\nshape = [3, 8, 8]\nscene = { sequences = 2, test = [3, 2], validation = [2, 2]'
    recipe = STRIDED.replace("epochs = 3", "epochs = 1")
    usual = trained(folder, recipe.replace('"spots.npz"', data + " }"), "usual")
    own = trained(folder, recipe.replace('"spots.npz"', data + ', earth = "mars.png" }'), "own")
    assert [netx.read(result.path).interface.data for result in (usual, own)] == ["satellite", None]
    assert own.test_samples == 6 and own.scores != usual.scores


@pytest.mark.parametrize(
    ("recipe", "old", "new", "message"),
    [
        (STRIDED, "steps = 4", "stpes = 4", "spiking.stpes: unknown key"),
        (STRIDED, "steps = 4", "steps = 0", "spiking.steps"),
        (STRIDED, "steps = 4", "input_scale = 100", "spiking.input_scale"),
        (STRIDED, "steps = 4", "rate_penalty = -1", "spiking.rate_penalty"),
        (STRIDED, "steps = 4", 'encoding = "raw"', "fractions"),
        (STRIDED, "channels", "chanels", "chanels: unknown key"),
        (STRIDED, "[24]", "[0]", "hidden.0"),
        (STRIDED, '"cuba"', '"alif"', "neuron"),
        (STRIDED, '"strided"', '"vgg"', "model.architecture"),
        (STRIDED, "epochs = 3", 'precision = "bfloat16"', "training.precision"),
        (STRIDED, '"spots.npz"', '"satellite"\nscene = { frames = 0 }', "data.scene.frames"),
        (STRIDED, '"spots.npz"', '"satellite"\nsplit = [0.5, 0.3, 0.2]', "data.split"),
        (OWN, "[training]", "steps = 13\n[training]", "spiking.steps"),
        (OWN, "[training]", "[cnn]", "cnn: only a built-in"),
        (OWN, "[data]", "options = { extra = 1 }\n[data]", r"the data needs \(2, 12\)"),
    ],
    ids=lambda value: "" if "route" in value else value,
)
def test_a_bad_recipe_is_refused_before_any_work(folder, recipe, old, new, message):
    with pytest.raises(InputError, match=message):
        trained(folder, recipe.replace(old, new), watch=pytest.fail)
    assert not (folder / "out").exists()
