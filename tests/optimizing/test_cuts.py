"""Each change to a network, held to the engine."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from chips import edited_chip
from hypothesis import given
from hypothesis import strategies as st
from random_networks import ALL_FAMILIES, random_inputs, random_network, tangled_network

import toolchain
from toolchain import engine, netx
from toolchain.activity import Inputs
from toolchain.data import encode, open_data
from toolchain.data.views import binned_for
from toolchain.floating import Quantiser
from toolchain.mapping import format_faults
from toolchain.network import INPUT, Graded, Interface, Layer, Network, Projection, Subtractive
from toolchain.optimizing import coding
from toolchain.optimizing.channels import bundles, spans, with_channels
from toolchain.optimizing.goal import Goal
from toolchain.optimizing.prices import bill_of
from toolchain.optimizing.pruning import Pruner
from toolchain.optimizing.student import Student, twin_of
from toolchain.optimizing.survey import moments, survey
from toolchain.optimizing.undoing import with_training_of
from toolchain.optimizing.weights import Draft
from toolchain.pipeline.pricing import Pricing
from toolchain.twin import Twin

PRICING = Pricing()
QUANTISER = Quantiser(PRICING.chip.formats)
WIDE = SimpleNamespace(most_weight=2**20, most_bias=2**25)  # rounds no weight


def simulate(network, inputs):
    return engine.simulate(network, Inputs.of(inputs, network.interface.steps), threads=1)


def some_channels(network, rng):
    numbers = bundles(network)
    stays = rng.random(1 + max(own.max() for own in numbers.values())) < 0.4
    stays[[0, *(numbers[index][span][0] for index, span in spans(network))]] = True
    return {index: stays[own] for index, own in numbers.items()}


def deaf_to(network, kept):
    """The same layers, with zeros for the weights that read a channel which is not kept."""

    def deaf(p):
        if p.source == INPUT or p.groups > 1:
            return p
        return replace(
            p, weight=(p.kernel * kept[p.source][p.read_channels, None, None]).reshape(p.weight.shape)
        )

    layers = (replace(layer, projections=[*map(deaf, layer.projections)]) for layer in network.layers)
    return replace(network, layers=tuple(layers))


@given(st.integers(0, 10_000), st.sampled_from([random_network, tangled_network]))
def test_removing_channels_is_the_same_as_not_reading_them(seed, make):
    network, rng = make(seed, ALL_FAMILIES[seed % 6]), np.random.default_rng(seed)
    kept, inputs = some_channels(network, rng), random_inputs(seed, network)
    thin, wanted = simulate(with_channels(network, kept), inputs), simulate(deaf_to(network, kept), inputs)
    np.testing.assert_array_equal(thin.outputs, wanted.outputs)
    for index, events in enumerate(thin.activity.events):
        np.testing.assert_array_equal(events, wanted.activity.events[index][kept[index]])


@given(st.integers(0, 10_000))
def test_the_bill_of_the_weights_is_the_engines_synops(seed):
    network = tangled_network(seed, "cuba")
    simulation = simulate(network, random_inputs(seed, network) > 0)
    bill = bill_of(network, simulation.activity, PRICING)
    assert sum(pj.sum() for pj in bill.weights) / bill.synop == pytest.approx(
        simulation.synops.mean(), rel=1e-4
    )


@pytest.fixture(scope="module")
def redundant():
    """Hidden neuron 0 sends twice what 1 does, and nothing reads 2. Also its inputs, bill and survey."""
    rng = np.random.default_rng(0)
    first, second = rng.integers(-50, 60, (8, 12)), rng.integers(10, 40, (3, 8)) * rng.choice([-1, 1], (3, 8))
    first[0], second[:, 2] = 2 * first[1], 0
    layers = (
        Layer((8,), Graded(), [Projection(INPUT, (12,), first, exponent=-4)]),
        Layer((3,), Graded(output="readout"), [Projection(0, (8,), second)]),
    )
    network, inputs = (
        Network((12,), layers, Interface(1, task="regression")),
        rng.integers(1, 99, (2048, 12, 1)),
    )
    simulation = simulate(network, inputs)
    torch.manual_seed(0)
    twin, goal = twin_of(network, QUANTISER, torch.device("cpu")), Goal.of(network, simulation.outputs)
    found = survey(twin, goal, torch.tensor(inputs).split(64))
    return network, inputs, bill_of(network, simulation.activity, PRICING), found


def test_the_channels_that_go_are_those_that_others_can_stand_in_for(redundant):
    network, inputs, bill, found = redundant
    thin = Pruner(Draft.of(network), bill, found, QUANTISER).fewer_channels(0.25).network
    before, after = (simulate(each, inputs).outputs for each in (network, thin))
    assert thin.layers[0].size == 6
    assert np.abs(after - before).mean() < 0.03 * before.std()


def test_dropping_weights_saves_its_share_and_beats_dropping_at_random(redundant):
    network, inputs, bill, found = redundant
    before, rng = simulate(network, inputs), np.random.default_rng(0)
    shuffled = replace(found, weights=[*map(rng.permuted, found.weights)])
    chosen, random = (
        simulate(Pruner(Draft.of(network), bill, each, QUANTISER).fewer_weights(0.5).network, inputs)
        for each in (found, shuffled)
    )
    assert 0.4 < chosen.synops.mean() / before.synops.mean() < 0.55
    assert np.abs(chosen.outputs - before.outputs).mean() < np.abs(random.outputs - before.outputs).mean() / 2


def test_narrowed_weights_fit_the_chip_and_stay_close(redundant):
    network, inputs, bill, found = redundant
    chip = edited_chip(formats={"weight": 4})
    narrow = Pruner(Draft.of(network), bill, found, Quantiser(chip.formats)).narrowed().network
    assert format_faults(network, chip) and not format_faults(narrow, chip)
    before, after = (simulate(each, inputs).outputs.ravel() for each in (network, narrow))
    assert np.corrcoef(before, after)[0, 1] > 0.97


def test_training_draws_events_back_from_the_edge_of_their_range(redundant):
    network, inputs, _, _ = redundant
    inputs = inputs[:32] * (30_000 // int(Twin(network)(inputs[:32]).trace(0).max()))
    outputs = simulate(network, inputs).outputs
    twin, goal = twin_of(network, QUANTISER, torch.device("cpu")), Goal.of(network, outputs)
    batch = torch.tensor(inputs), torch.tensor(outputs / goal.unit).float()
    student = Student(twin, [1, 1], moments(twin, batch[:1]), goal, QUANTISER, np.inf)
    for _ in range(200):
        student.learn(batch, 3)
    assert Twin(student.network())(inputs).trace(0).max() < 20_000


def test_an_undone_cut_brings_channels_back_and_keeps_what_was_learnt_since(redundant):
    network, inputs, bill, found = redundant
    cut = Pruner(Draft.of(network), bill, found, QUANTISER).fewer_channels(0.25)
    learnt = replace(cut, network=cut.network.with_neurons(0, bias=np.arange(6) * 40))
    undone = with_training_of(Draft.of(network), learnt, QUANTISER).network
    np.testing.assert_array_equal(simulate(undone, inputs).outputs, simulate(learnt.network, inputs).outputs)
    first = (each.layers[0].projections[0].weight for each in (undone, network))
    np.testing.assert_array_equal(*first)


@given(st.integers(0, 10_000))
def test_undoing_a_cut_of_channels_takes_any_wiring(seed):
    network, rng = tangled_network(seed, ALL_FAMILIES[seed % 6]), np.random.default_rng(seed)
    kept = some_channels(network, rng)
    cut = Draft(with_channels(network, kept), [], [mask.tolist() for mask in kept.values()])
    undone, plain = (with_training_of(Draft.of(each), cut, WIDE).network for each in (network, cut.network))
    assert undone.neurons == network.neurons
    inputs = random_inputs(seed, network)
    np.testing.assert_array_equal(simulate(undone, inputs).outputs, simulate(plain, inputs).outputs)


def test_longer_steps_count_about_the_same_spikes_in_the_same_recordings():
    rng, events = np.random.default_rng(0), np.zeros((6, 900), [(name, int) for name in "xytp"])
    events["x"], events["y"], events["p"] = rng.integers(0, [[[6]], [[6]], [[2]]], (3, *events.shape))
    events["t"] = np.sort(rng.integers(0, 120_000, events.shape))
    neuron = Subtractive(600, current_decay=1000, voltage_decay=30, bias=5, reset="burst")
    layer = Layer((5,), neuron, [Projection(INPUT, (2, 6, 6), rng.integers(-20, 60, (5, 72)))])
    network = Network((2, 6, 6), (layer,), Interface(120, step_ms=1))
    recordings = [(each, 0) for each in events]
    longer, samples = coding.with_longer_steps(network, 40, QUANTISER), open_data(recordings, network)
    fine, coarse = (encode(open_data(recordings, each), each).read(0, 6) for each in (network, longer))
    np.testing.assert_array_equal(coarse, fine.reshape(6, 2, 6, 6, 40, 3).max(-1))
    np.testing.assert_array_equal(coarse, encode(binned_for(longer, samples), longer).read(0, 6))
    longer = coding.for_fewer_input_events(longer, coarse.sum() / fine.sum())
    np.testing.assert_allclose(simulate(longer, coarse).outputs, simulate(network, fine).outputs, rtol=0.1)


@pytest.fixture(scope="module")
def satellite():
    network = toolchain.load_model("satellite")
    frames = open_data("satellite", network)
    return network, frames.take(frames.spread(12))


def test_input_sent_once_gives_the_same_events_on_stock_neurons(satellite):
    network, frames = satellite
    once = coding.input_sent_once(network)
    held, sent = (engine.simulate(each, encode(frames, each)) for each in (network, once))
    np.testing.assert_array_equal(held.outputs, sent.outputs)
    np.testing.assert_array_equal(held.activity.input_events, 8 * sent.activity.input_events)
    assert not netx.beyond_stock(once)


def test_a_rate_coded_network_keeps_its_answers_as_a_graded_one():
    network = toolchain.load_model("eurosat_resnet")
    inputs = np.random.default_rng(0).integers(-60, 60, (6, 3, 8, 8, 1)).repeat(8, 2).repeat(8, 3)
    graded = coding.as_graded(network, QUANTISER)
    before, after = (simulate(each, inputs).outputs.ravel() for each in (network, graded))
    assert graded.interface.steps == 1 and not format_faults(graded, PRICING.chip)
    assert np.corrcoef(before, after)[0, 1] > 0.9
