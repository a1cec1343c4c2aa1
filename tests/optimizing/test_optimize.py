"""The search from end to end, on a clock that moves when it is read, so that no machine's speed counts."""

import csv
import itertools
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from cnns import Residual, arrays_of, stripes, trained
from jobs import call, save_job, small_data, small_network
from random_networks import ALL_FAMILIES, random_inputs, random_network, tangled_network

import toolchain
from toolchain import netx
from toolchain.conversion import convert
from toolchain.data import open_data
from toolchain.hardware import find_profile
from toolchain.network import INPUT, Cuba, Layer, Network, Projection
from toolchain.optimizing import optimizer, search, workshop
from toolchain.optimizing.levers import Levers
from toolchain.optimizing.original import open_original
from toolchain.optimizing.weights import Draft
from toolchain.optimizing.workshop import Workshop
from toolchain.pipeline.pricing import Pricing

DATA, TEST = stripes(400), stripes(300, seed=1)


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """A second a reading. A spell of training is then a few steps, and a search a few turns."""
    ticking = SimpleNamespace(perf_counter=itertools.count().__next__)
    for module in optimizer, search:
        monkeypatch.setattr(module, "time", ticking)
    monkeypatch.setattr(search, "SPELL", 1 / 5)
    monkeypatch.setattr(workshop, "PROBED", 64)
    monkeypatch.setattr(workshop, "SURVEYED", 1)
    monkeypatch.setattr(
        optimizer.Examiner, "seconds_needed", property(lambda _: 0, lambda *_: None), raising=False
    )


@pytest.fixture(scope="module")
def cnn():
    return trained(Residual)


@pytest.fixture(scope="module")
def converted(cnn):
    return convert(cnn, DATA).network


def optimize(model, data=DATA, **options):
    return toolchain.optimize(model, data, **{"test_data": TEST, "minutes": 0.8, "lava_samples": 0} | options)


def test_a_cnn_comes_back_cheaper_and_what_is_reported_is_what_the_file_does(cnn, converted, tmp_path):
    searched, values = set(), open_data(TEST, timed=False)
    is_searching = []

    def read(indices):
        searched.update(indices.tolist() * (len(is_searching) > 0 and is_searching[-1] < 1))
        return values.read(indices)

    found = optimize(
        cnn,
        test_data=replace(values, read=read),
        out=tmp_path / "thin.net",
        max_loss=3,
        lava_samples=1,
        watch=lambda status: is_searching.append(status.progress),
    )
    figures, run = found.figures, toolchain.run(tmp_path / "thin.net", TEST, lava_samples=0).figures
    accuracy = np.mean(cnn(torch.tensor(TEST[0])).argmax(1).numpy() == TEST[1])
    assert not searched and figures.lava.mismatches == 0
    assert figures.loss == pytest.approx(100 * (accuracy - run.metrics["accuracy"]))
    assert figures.loss <= 3 + 1.28 * figures.standard_error
    plain = toolchain.run(converted, TEST, lava_samples=0).figures
    assert figures.gain == pytest.approx(plain.energy_j.profiled / run.energy_j.profiled, rel=0.02)
    assert figures.gain > 2 and figures.gain_with_zero_weights > 1.5
    assert np.prod([*figures.levers.values()]) == pytest.approx(figures.gain, rel=0.25)
    assert run.energy_j.cnn_nda == pytest.approx(run.energy_j.profiled, rel=0.05)  # its CNN is as thin
    with (tmp_path / "thin.front/front.csv").open() as file:
        rows = list(csv.DictReader(file))
    kept = {path.name for path in (tmp_path / "thin.front").iterdir()}
    assert kept == {"front.csv", "front.png", "optimization.json", *(row["file"] for row in rows)}
    (chosen,) = (row["file"] for row in rows if row["chosen"] == "True")
    assert arrays_of(netx.read(tmp_path / "thin.front" / chosen)) == arrays_of(found.network)


def test_a_search_that_was_stopped_goes_on_from_there_and_only_for_the_same_job(cnn, tmp_path):
    first, second, out = [], [], tmp_path / "thin.net"

    def stop(status):
        first.append(status)
        if status.progress > 0.6:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        optimize(cnn, DATA[0], out=out, max_loss=5, watch=stop)
    assert not out.exists()
    with pytest.raises(toolchain.InputError, match="another model, data or options"):
        optimize(cnn, DATA[0], out=out, max_loss=4)
    stage = next(out.with_suffix(".front").glob("stage-*.net"))
    stage.rename(tmp_path / "aside")
    with pytest.raises(toolchain.InputError, match="damaged checkpoint"):
        optimize(cnn, DATA[0], out=out, max_loss=5)
    (tmp_path / "aside").rename(stage)
    found = optimize(cnn, DATA[0], out=out, max_loss=5, watch=second.append)
    assert second[0].progress > first[-1].progress and second[0].best_gain >= first[-1].best_gain > 1
    assert found.figures.gain > 1.3


def test_it_makes_a_network_fit_fewer_cores_and_narrower_weights(converted, tmp_path):
    text = find_profile("loihi2").read_text().replace("weight = { value = 8", "weight = { value = 4")
    (profile := tmp_path / "small.toml").write_text(text.replace("value = 4096", "value = 128"))
    found = optimize(converted, profile=profile, max_cores=4, max_loss=10, minutes=1.2)
    assert not found.before.figures.fit.fits and found.figures.before.cores > 4
    assert found.after.figures.fit.fits and found.figures.after.cores <= 4


def test_a_spiking_network_stays_one_that_stock_netx_loads(tmp_path):
    arguments = save_job(tmp_path, samples=120)
    np.save(tmp_path / "unlabelled.npy", small_data(120)[0])
    out = tmp_path / "thin.net"
    options = "--out", out, "--minutes", 0.3, "--max-loss", 100, "--lava-samples", 0
    shown = call("optimize", arguments[0], "--data", tmp_path / "unlabelled.npy", *options)
    assert "agreement with the original" in shown.text and "Stock netx loads it" in shown.text
    assert "best within the limit" in shown.err
    assert {layer.neuron.sends for layer in netx.read(out).layers} == {"binary"}
    assert netx.read(out).interface.steps < small_network().interface.steps


def test_spikes_give_way_to_graded_events_only_if_that_is_allowed(cnn):
    spiking = convert(cnn, DATA, steps=4, samples=64).network
    for allowed in False, True:
        found = optimize(spiking, minutes=0.01, max_loss=50, allow_graded=allowed)
        assert ("graded" in {layer.neuron.sends for layer in found.network.layers}) == allowed


def test_a_cut_that_training_cannot_repay_is_undone_and_not_made_again(cnn):
    original = open_original(cnn, DATA, TEST, {}, None)
    shop = Workshop(original.network, original.teacher, *original.parts[:2], Pricing())
    searching = search.Search(shop, 3, may_grade=False)
    state = searching.start()
    start = ruined = state.trail[0]
    for _ in range(2):
        cut = Levers(shop, ruined.draft).best(0.9, drops_weights=False)
        draft = replace(cut.draft, network=cut.draft.network.with_neurons(0, bias=-9999))
        ruined = replace(start, draft=draft, pj=shop.probe(draft.network).bill.total, lever=cut.lever)
        state.add(replace(ruined, loss=shop.loss(draft.network)))
    assert searching.advance(state, itertools.count(0.6, 0.1).__next__) == "cut undone"
    assert state.trail[-1].draft.network.neurons == original.network.neurons
    assert state.trail[-1].loss.points < 3
    again = Levers(shop, start.draft, {cut.lever: start.pj}).best(0.9, drops_weights=False)
    assert cut.lever in state.walls and (not again or again.lever != cut.lever)


def test_a_cnn_teaches_without_its_softmax(cnn):
    original = open_original(torch.nn.Sequential(cnn, torch.nn.Softmax(1)), DATA, None, {}, None)
    ours = toolchain.run(original.network, original.parts.test, lava_samples=0).outputs
    np.testing.assert_allclose(original.teacher(original.parts.test), ours, atol=0.1 * ours.std())


def test_if_nothing_meets_the_limit_nothing_is_written(tmp_path):
    arguments = save_job(tmp_path, samples=60)
    before = set(tmp_path.iterdir())
    shown = call("optimize", *arguments, "--out", tmp_path / "thin.net", "--minutes", 0.2, "--max-loss", -99)
    assert shown.status == 1 and "nothing was written" in shown.err and set(tmp_path.iterdir()) == before


def test_a_result_that_fails_on_the_test_samples_is_not_written(converted, tmp_path):
    """The search sees one class alone, and so is free to forget the others."""
    one_class = DATA[0][DATA[1] == 0], DATA[1][DATA[1] == 0]
    with pytest.raises(toolchain.CheckFailed, match="on the test samples"):
        optimize(converted, one_class, out=tmp_path / "thin.net", minutes=0.5)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--minutes", 0), "--minutes must be"),
        (("--max-loss", "nan"), "--max-loss a number"),
        (("--mean", 0.5), "--mean is for a CNN"),
        (("--profile", "loihi1", "--encode", "direct"), "no change of weights lets loihi1 run"),
        (("--samples", 1), "needs 40 samples"),
        (("--out", "thin.h5"), "ends in .net"),
        (("--out", "small.net"), "--force"),
    ],
)
def test_bad_requests_are_refused(options, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert message in call("optimize", *save_job(tmp_path, samples=60), "--out", "thin.net", *options).refusal
    assert {path.name for path in tmp_path.iterdir()} == {"small.net", "data.npz"}


@pytest.mark.parametrize("seed", range(12))
def test_every_lever_and_a_step_of_training_take_any_network(seed):
    network = (tangled_network if seed < 6 else random_network)(seed, ALL_FAMILIES[seed % 6])
    network = replace(network, interface=replace(network.interface, steps=4))
    samples = open_data(random_inputs(seed, network, 8, 4), network)
    teacher = lambda part: toolchain.engine.simulate(network, toolchain.data.encode(part, network)).outputs  # noqa: E731
    shop = Workshop(network, teacher, samples, samples, Pricing())
    if cut := Levers(shop, Draft.of(network)).best(0.2):
        assert shop.probe(cut.draft.network).bill.total < shop.probe(network).bill.total
    student = shop.student(cut.draft if cut else Draft.of(network))
    student.learn(next(shop.batches(network)), 0.01)
    assert student.network().outputs == network.outputs and not shop.has_wide_weights(student.network())


def test_steps_cut_every_part_of_a_time_series_alike(tmp_path):
    for index, rows in enumerate(np.random.default_rng(0).integers(0, 2, (60, 9, 3))):
        np.savetxt(tmp_path / f"{index}.csv", rows, "%d", ",")
    network = Network((3,), (Layer((2,), Cuba(3), (Projection(INPUT, (3,), np.ones((2, 3), int)),)),))
    original = open_original(network, tmp_path, None, {"steps": 5}, print)
    assert [part.steps for part in original.parts] == [5, 5, 5]
