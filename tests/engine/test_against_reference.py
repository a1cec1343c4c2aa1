import numpy as np
import pytest
from comparison import assert_matches_reference
from hypothesis import given, settings
from hypothesis import strategies as st
from random_networks import random_inputs, random_network, tangled_network, with_current_bias

from toolchain.network import INPUT, Cuba, Layer, Network, Projection, SigmaDelta, Subtractive

seeds = st.integers(0, 2**32)


@settings(max_examples=100)
@given(seeds, st.booleans(), st.sampled_from([1, 5, 37]))
def test_random_networks(seed, stream, steps):
    network = random_network(seed)
    assert_matches_reference(network, random_inputs(seed, network, 3, steps), stream=stream)


@settings(max_examples=50)
@given(seeds, st.booleans(), st.booleans(), st.sampled_from([1, 5, 37]))
def test_any_geometry_with_loops_and_several_outputs(seed, loops, stream, steps):
    network = tangled_network(seed, loops=loops)
    assert_matches_reference(network, random_inputs(seed, network, 2, steps), stream=stream)


@settings(max_examples=30)
@given(seeds, st.sampled_from(["cuba", "subtractive"]), st.booleans(), st.sampled_from([6, 200]))
def test_a_bias_on_the_current(seed, family, stream, widest):
    network = with_current_bias(seed, random_network(seed, family, widest=widest))
    assert_matches_reference(network, random_inputs(seed, network, 2, 5), stream=stream)


@pytest.mark.parametrize("family", ["adaptive", "resonator"])
@settings(max_examples=60)
@given(seeds, st.booleans(), st.sampled_from([6, 200]), st.sampled_from([0, 7, 20]))
def test_adaptive_neurons_and_resonators_up_to_overflow(family, seed, stream, widest, shift):
    network = random_network(seed, family, widest=widest)
    inputs = random_inputs(seed, network, 2, 9)
    assert_matches_reference(network, np.clip(inputs << shift, -(2**23), 2**23 - 1), stream=stream)


@settings(max_examples=80)
@given(seeds, st.sampled_from([6, 200]), st.sampled_from([1, 5]))
def test_graded_neurons(seed, widest, input_steps):
    network = random_network(seed, "graded", widest=widest)
    assert_matches_reference(network, random_inputs(seed, network, 2, input_steps), 5)


@settings(max_examples=40)
@given(seeds, st.booleans())
def test_held_input(seed, stream):
    network = random_network(seed)
    assert_matches_reference(network, random_inputs(seed, network, 2, 1), 35, stream)


@settings(max_examples=30)
@given(seeds)
def test_layers_wider_than_a_block_and_a_tile(seed):
    network = random_network(seed, widest=200)
    assert_matches_reference(network, random_inputs(seed, network, 2, 4))


@settings(max_examples=60)
@given(seeds, st.sampled_from([1, 3, 7, 12, 17, 23]))
def test_graded_input_up_to_overflow(seed, bits):
    network = random_network(seed)
    shape = (2, *network.input_shape, 8)
    assert_matches_reference(network, np.random.default_rng(seed).integers(-(2**bits), 2**bits, shape))


@given(seeds, st.integers(7, 23), st.integers(-16, 16))
def test_weights_of_any_width(seed, bits, exponent):
    rng = np.random.default_rng(seed)
    weights = rng.integers(-(2**bits), 2**bits + 1, (2, 5, 9))
    projections = Projection(INPUT, (9,), weights[0], exponent=exponent), Projection(INPUT, (9,), weights[1])
    network = Network((9,), (Layer((5,), Cuba(output="voltage", voltage_decay=900), projections),))
    assert_matches_reference(network, random_inputs(seed, network))


@pytest.mark.parametrize("output", ["voltage", "analog"])
def test_a_neuron_that_never_fires_never_pauses(output):
    network = Network(
        (1,), (Layer((1,), Cuba(output=output, pauses=True), (Projection(INPUT, (1,), [[1]]),)),)
    )
    assert_matches_reference(network, np.ones((1, 1, 4), int))


@pytest.mark.parametrize("neuron", [Cuba(10), Subtractive(10), SigmaDelta(1)])
def test_all_zero_weights(neuron):
    network = Network((4,), (Layer((2,), neuron, (Projection(INPUT, (4,), np.zeros((2, 4))),)),))
    assert assert_matches_reference(network, np.ones((1, 4, 3), int)).synops == 0


@settings(max_examples=30)
@given(seeds)
def test_images_of_many_tiles(seed):
    network = random_network(seed, largest=40)
    assert_matches_reference(network, random_inputs(seed, network, 1, 4))


@pytest.mark.parametrize(("channels", "outputs", "groups"), [(150, 150, 150), (6, 390, 3), (140, 210, 70)])
@pytest.mark.parametrize("family", [Cuba(30), SigmaDelta(1)])
def test_groups_that_fill_several_blocks(channels, outputs, groups, family):
    rng = np.random.default_rng(0)
    weight = rng.integers(-100, 128, (outputs, channels // groups, 2, 3))
    into = Projection(INPUT, (channels, 4, 5), weight, padding=(1, 2), groups=groups)
    network = Network(into.source_shape, (Layer(into.output_shape, family, (into,)),))
    assert_matches_reference(network, random_inputs(0, network, 1, 3))


@pytest.mark.parametrize(
    ("dtype", "least", "most"),
    [(bool, 0, 1), ("i1", -128, 127), ("u1", 0, 127), ("u1", 0, 255), (">i2", -300, 300)],
)
def test_input_of_any_integer_type_and_memory_order(dtype, least, most):
    network = random_network(2, "cuba")
    values = np.random.default_rng(0).integers(least, most + 1, (3, *network.input_shape, 40))
    assert_matches_reference(network, np.asfortranarray(values.astype(dtype)))
