"""Each way of summing gives the reference's events, on any processor and however threads share a sample."""

from dataclasses import replace

import numpy as np
import pytest
from comparison import assert_matches_reference
from hypothesis import given, settings
from hypothesis import strategies as st
from random_networks import tangled_network

from toolchain import engine
from toolchain.activity import Inputs
from toolchain.engine import machine, simulation, stepper, tiles
from toolchain.engine.plan import Plan
from toolchain.engine.synapses import routes
from toolchain.engine.worker import Worker
from toolchain.network import INPUT, Cuba, Graded, Layer, Network, Projection, SigmaDelta

seeds = st.integers(0, 2**32)
RANGES = (0, 1), (-1, 1), (-3, 4), (-300, 300), (-(2**20), 2**20)


@pytest.fixture(params=["dense", "sparse"])
def one_way(request, monkeypatch):
    monkeypatch.setattr(routes, "WAYS", [routes.WAYS[request.param == "sparse"]])


def summing(*projections):
    """A network that gives the sums of its input, so that all share one kind of neuron."""
    layer = Layer(projections[0].output_shape, SigmaDelta(role="output"), projections)
    return Network(projections[0].source_shape, (layer,))


def events(rng, network, least, most, steps=3):
    shape = 2, *network.input_shape, steps
    return rng.integers(least, most + 1, shape) * (rng.random(shape) < 0.6)


@settings(max_examples=60)
@given(seeds, st.sampled_from(RANGES))
def test_any_geometry(one_way, seed, bounds):
    rng = np.random.default_rng(seed)
    projections = [p for layer in tangled_network(seed).layers for p in layer.projections]
    network = summing(replace(projections[seed % len(projections)], source=INPUT, port=0, exponent=0))
    assert_matches_reference(network, events(rng, network, *bounds))


@pytest.mark.parametrize("weight", [-128, 127])
@pytest.mark.parametrize("value", [1, -1, 4, -16, 32, 33, 2**15, -(2**15) - 1])
def test_sums_that_would_not_fit_16_bits(one_way, weight, value):
    weights = np.full((3, 2500), weight)
    weights[0, 0] = 1
    inputs = np.full((1, 2500, 1), value)
    result = assert_matches_reference(summing(Projection(INPUT, (2500,), weights)), inputs)
    assert result.outputs[0, 1] == np.int64(2500 * weight * value).astype(np.int32)


def test_pooled_values_that_would_not_fit_16_bits(one_way):
    first = Layer((2, 4, 4), Graded(output="signed"))
    into = Projection(0, first.shape, np.array([1, -3]).reshape(1, 2, 1, 1), pool=(2, 2))
    network = Network(first.shape, (first, Layer(into.output_shape, Graded(output="readout"), (into,))))
    sizes = np.array([8191, 8192, -8192, 5, 2**15 - 1, 5])
    assert_matches_reference(network, np.broadcast_to(sizes, (1, *first.shape, len(sizes))))


def test_a_source_that_outgrows_16_bits_within_a_loop(monkeypatch):
    monkeypatch.setattr(tiles, "TILE_DRIVES", 1)
    shape, neuron = (1, 8, 8), Graded(output="signed")
    host, first, second = (Projection(source, shape, np.ones((1, 1, 1, 1), int)) for source in (INPUT, 0, 1))
    sources = (host, first, second), (first,), (first,)
    network = Network(shape, tuple(Layer(shape, neuron, projections) for projections in sources))
    inputs = np.ones((3, *shape, 4), int)
    inputs[0], inputs[1, ..., -1], inputs[2, 0, 0, 0, 0] = 70_000, 70_000, 70_000
    assert_matches_reference(network, inputs, threads=1)


def test_a_much_upsampled_source_runs_fewer_steps_at_a_time():
    upsampling = Projection(INPUT, (512, 32, 32), np.ones((1, 512, 1, 1), int), spacing=(17, 17))
    assert Worker(Plan(summing(upsampling))).span(32, threads=1) == 1


@pytest.mark.parametrize("vector_bytes", [32, 64])
def test_processors_without_x86_instructions(one_way, vector_bytes, monkeypatch):
    monkeypatch.setattr(machine, "FEATURES", "")
    monkeypatch.setattr(machine, "VECTOR_BYTES", vector_bytes)
    rng = np.random.default_rng(0)
    for outputs, bounds in (300, RANGES[1]), (19, RANGES[2]), (70, RANGES[-1]):
        weights = rng.integers(-128, 128, (outputs, 37, 2, 3))
        network = summing(Projection(INPUT, (37, 3, 4), weights, padding=(1, 1)))
        assert_matches_reference(network, events(rng, network, *bounds))


@settings(max_examples=15)
@given(seeds, st.booleans(), st.sampled_from([1, 5]))
def test_threads_that_share_each_sample(monkeypatch, seed, stream, steps):
    monkeypatch.setattr(simulation, "SHARED_WORK", 1)
    monkeypatch.setattr(tiles, "TILE_DRIVES", 1)
    rng = np.random.default_rng(seed)
    shape, layers = (8, 9, 12), []
    for source in INPUT, 0, 2:  # the last closes a loop
        into = Projection(source, shape, rng.integers(-9, 10, (8, 8, 3, 3)), padding=(1, 1))
        projections = (into, replace(into, source=1)) if source == 2 else (into,)
        layers.append(Layer(shape, Cuba(20, voltage_decay=500), projections, rng.integers(0, 3, 8)))
    network = Network(shape, tuple(layers))
    inputs = rng.integers(0, 2, (40 if stream and steps == 1 else 1, *shape, steps))
    assert_matches_reference(network, inputs, stream=stream, threads=3)


def test_a_busy_source_changes_the_route_and_not_the_result():
    rng = np.random.default_rng(0)
    network = summing(Projection(INPUT, (512,), rng.integers(-99, 100, (128, 512))))
    inputs = Inputs.of(np.ones((3, 512, 16), np.int8))
    first, second = (engine.simulate(network, inputs, threads=1) for _ in range(2))
    ((route, source),) = stepper._prepared[network][1][0]._driver.program.routes
    assert source.rate == 1 and route.way is routes.WAYS[0] is not route.quickest(0.1).way
    np.testing.assert_array_equal(first.outputs, second.outputs)
