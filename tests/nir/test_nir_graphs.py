"""Graphs that other tools write, against those tools' own results."""

from itertools import pairwise

import nir as ir
import numpy as np
import pytest
import snntorch
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from snntorch.export_nir import export_to_nir

from toolchain import data, engine, nir
from toolchain.network.readout import read_out
from toolchain.support import hdf5
from toolchain.support.errors import InputError

RNG = np.random.default_rng()


@pytest.fixture(autouse=True)
def seeded():
    RNG.bit_generator.state = np.random.default_rng(0).bit_generator.state


def graph(shape, *nodes, out, edges=(), **more):
    named = {"in": ir.Input(np.array(shape)), **{f"n{index}": node for index, node in enumerate(nodes)}}
    named["out"] = ir.Output(np.array(out))
    return ir.NIRGraph(named | more, [*pairwise(named), *edges], type_check=False)


def full(shape, **values):
    return {key: np.full(shape, value, float) for key, value in values.items()}


def integrate_and_fire(shape, threshold=1):
    return ir.IF(**full(shape, r=1, v_threshold=threshold))


def leaky(shape):
    return ir.LIF(**full(shape, tau=0.004, r=4, v_leak=0, v_threshold=0.5))


def conv(inputs, outputs, size, taps=3, stride=1, padding=0, groups=1):
    weight = RNG.normal(0.05, 0.3, (outputs, inputs // groups, taps, taps))
    return ir.Conv2d(size, weight, stride, padding, 1, groups, RNG.normal(0, 0.05, outputs))


def linear(outputs, inputs):
    return ir.Linear(RNG.normal(0.1, 0.4, (outputs, inputs)))


def spikes(*shape, steps=40):
    return (np.random.default_rng(1).random((4, *shape, steps)) < 0.3).astype(np.int32)


def pool(kind, taps, stride, padding=0):
    return kind(np.array([taps] * 2), np.array([stride] * 2), np.array([padding] * 2))


def test_the_papers_neuron_fires_within_a_step_of_loihi_2(public_data):
    inputs, _, fired = np.loadtxt(public_data / "nir/lif/lif_lava_loihi_fixed.csv", delimiter=",").T
    network = nir.read(public_data / "nir/lif/lif_norse.nir", dt=1e-4, reset="zero")
    ours = np.flatnonzero(engine.trace(network, inputs[None, None].astype(int))[0])
    np.testing.assert_allclose(ours, np.flatnonzero(fired), atol=1)


def test_the_papers_cnn_reads_n_mnist(public_data):
    network = nir.read(public_data / "nir/cnn/cnn_sinabs.nir")
    samples = data.open_data(public_data / "nmnist/test100.txt", network)
    outputs = engine.simulate(network, data.encode(samples, network, steps=300), threads=1).outputs
    assert (outputs.argmax(axis=1) == samples.labels).mean() >= 0.97


def snntorch_model(kind, reset):
    def each(size, value):
        return torch.full(size, value)

    def lif(*size, beta=0.9, **options):
        return snntorch.Leaky(
            each(size, beta), each(size, 1.0), reset_mechanism=reset, init_hidden=True, **options
        )

    common = {"reset_mechanism": reset, "init_hidden": True}
    layers = {
        "leaky": lambda: [torch.nn.Linear(20, 16), lif(16), torch.nn.Linear(16, 6), lif(6, beta=1.0)],
        "synaptic": lambda: [
            torch.nn.Linear(20, 16, bias=False),
            snntorch.Synaptic(each((16,), 0.5), each((16,), 0.8), each((16,), 1.0), **common),
        ],
        "recurrent": lambda: [torch.nn.Linear(20, 16), snntorch.RLeaky(0.9, linear_features=16, **common)],
        "conv": lambda: [
            torch.nn.Conv2d(2, 4, 3, padding=1),
            torch.nn.AvgPool2d(2),
            lif(4, 4, 3),
            torch.nn.Flatten(),
            torch.nn.Linear(48, 6),
            lif(6),
        ],
    }
    torch.manual_seed(0)
    model = torch.nn.Sequential(*layers[kind]())
    for name, weight in model.named_parameters():
        weight.data = 2 * weight.data + 0.03 * ("recurrent" not in name)
    return model


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("kind", "reset"),
    [
        *((kind, "subtract") for kind in ("leaky", "synaptic", "recurrent", "conv")),
        ("leaky", "zero"),
        ("conv", "zero"),
    ],
)
def test_a_network_that_snntorch_exported(kind, reset, tmp_path):
    inputs = spikes(2, 8, 6) if kind == "conv" else spikes(20)
    model, frames = snntorch_model(kind, reset), torch.tensor(inputs).float().movedim(-1, 0)
    with torch.no_grad():
        expected = torch.stack([model(frame) for frame in frames], dim=-1).numpy()
    ir.write(tmp_path / "a.nir", export_to_nir(snntorch_model(kind, reset), frames[0, :1], ignore_dims=[0]))
    imported = nir.load(tmp_path / "a.nir", 1e-4, reset)
    np.testing.assert_array_equal(imported.unrounded(inputs)[-1], expected)
    counts = engine.trace(imported.network, inputs)[-1].sum(axis=-1)
    assert np.abs(counts - expected.sum(axis=-1)).sum() < 0.05 * expected.sum()


@pytest.mark.parametrize("alpha", [0.75, 1.0])
def test_a_bias_builds_up_in_the_current_as_in_snntorch(alpha):
    weight, bias, inputs = (
        RNG.integers(-8, 9, (16, 20)) / 64,
        RNG.integers(1, 5, 16) / 64,
        spikes(20, steps=16),
    )
    neurons, expected = snntorch.Synaptic(alpha, 0.5, 1.01, init_hidden=True), []
    for frame in torch.tensor(inputs).float().movedim(-1, 0):
        expected.append(neurons(frame @ torch.tensor(weight).float().T + torch.tensor(bias).float()))
    tau_syn = 1 / (1 - alpha) if alpha < 1 else np.inf
    node = ir.CubaLIF(**full(16, tau_syn=tau_syn, w_in=tau_syn, tau_mem=2, r=2, v_leak=0, v_threshold=1.01))
    network = nir.read(graph([20], ir.Affine(weight, bias), node, out=[16]), 1, "subtract")
    expected = torch.stack(expected, dim=-1).numpy()
    assert np.count_nonzero(engine.trace(network, inputs)[0] != expected) < 0.03 * expected.sum()


def test_a_bias_and_a_resting_voltage_act_side_by_side():
    affine = ir.Affine(RNG.integers(-8, 9, (3, 5)) / 64, np.array([4, -3, 1]) / 64)
    node = ir.CubaLI(**full(3, tau_syn=8, w_in=8, tau_mem=4, r=4, v_leak=0.25))
    imported, inputs = nir.load(graph([5], affine, node, out=[3]), 1), spikes(5)
    (ours,), (theirs,) = engine.trace(imported.network, inputs), imported.unrounded(inputs)
    np.testing.assert_allclose(ours, theirs, atol=0.01 * np.abs(theirs).max())


FOLDED = {
    "average pool, conv": lambda: [pool(ir.AvgPool2d, 2, 2), conv(2, 4, (4, 4), padding=1)],
    "overlapping pool, conv": lambda: [pool(ir.SumPool2d, 3, 2, 1), conv(2, 4, (5, 4), groups=2)],
    "conv, conv, scale": lambda: [
        conv(2, 4, (9, 8), 2, 2, 1),
        conv(4, 3, (5, 5)),
        ir.Scale(RNG.random((3, 1, 1))),
    ],
    "scale, padded conv": lambda: [ir.Scale(RNG.random((2, 1, 1))), conv(2, 4, (9, 8), padding="same")],
    "even kernel padded to the same size": lambda: [conv(2, 4, (9, 8), 2, padding="same")],
    "padded convs, scales, linear": lambda: [
        conv(2, 2, (9, 8)),
        ir.Scale(RNG.random((2, 7, 6))),
        conv(2, 2, (7, 6), padding=1),
        ir.Flatten(np.array([2, 7, 6]), 0),
        linear(5, 84),
        ir.Scale(RNG.random(5)),
    ],
    "conv, linear": lambda: [conv(2, 2, (9, 8)), ir.Flatten(np.array([2, 7, 6]), 0), linear(5, 84)],
    "pool, affine, linear": lambda: [
        pool(ir.SumPool2d, 4, 4),
        ir.Flatten(np.array([2, 2, 2]), 0),
        ir.Affine(RNG.normal(size=(6, 8)), RNG.normal(size=6)),
        linear(3, 6),
    ],
}


def in_torch(nodes, values):
    functional = torch.nn.functional
    for node in nodes:
        if isinstance(node, ir.Conv2d):
            weight, bias = torch.tensor(node.weight), torch.tensor(node.bias)
            values = functional.conv2d(values, weight, bias, node.stride, node.padding, 1, node.groups)
        elif isinstance(node, ir.SumPool2d | ir.AvgPool2d):
            geometry = (tuple(pair.tolist()) for pair in (node.kernel_size, node.stride, node.padding))
            values = functional.avg_pool2d(
                values, *geometry, divisor_override=isinstance(node, ir.SumPool2d) + 0 or None
            )
        elif isinstance(node, ir.Scale):
            values = values * torch.tensor(node.scale)
        elif not isinstance(node, ir.Flatten):
            values = values.flatten(1) @ torch.tensor(node.weight).T + torch.tensor(getattr(node, "bias", 0))
    return values


@pytest.mark.filterwarnings("ignore:Using padding=.same.")
@pytest.mark.parametrize("route", FOLDED)
def test_nodes_without_neurons_fold_into_one_projection(route):
    nodes, inputs = FOLDED[route](), spikes(2, 9, 8, steps=1)
    expected = in_torch(nodes, torch.tensor(inputs[..., 0]).double()).numpy()
    network = nir.read(graph((2, 9, 8), *nodes, out=expected.shape[1:]))
    outputs = read_out(network, engine.trace(network, inputs))
    np.testing.assert_allclose(outputs, expected.reshape(4, -1), atol=0.03 * np.abs(expected).max())


@pytest.mark.parametrize("unit", [1 / 8, 512])
def test_weights_that_the_chip_can_hold_give_the_graphs_own_spikes(unit):
    weight, inputs = unit * RNG.integers(-3, 6, (20, 5)), spikes(5)
    network = nir.read(graph((5,), ir.Linear(weight), integrate_and_fire(20), out=(20,)))
    voltage, fired = 0, []
    for drive in np.moveaxis(weight @ inputs, -1, 0):
        fired.append(voltage + drive > 1)
        voltage = (voltage + drive) * ~fired[-1]
    np.testing.assert_array_equal(engine.trace(network, inputs)[0], np.stack(fired, axis=-1))


def test_a_bias_after_two_edges_join_counts_once():
    first, side, last = (ir.Affine(RNG.normal(size=(4, 4)), RNG.normal(size=4)) for _ in range(3))
    source = graph((4,), first, last, out=(4,), side=side, edges=[("in", "side"), ("side", "n1")])
    imported, inputs = nir.load(source), spikes(4, steps=1)
    values = torch.tensor(inputs[..., 0]).double()
    expected = in_torch([last], in_torch([first], values) + in_torch([side], values))
    np.testing.assert_allclose(imported.unrounded(inputs)[0][..., 0] / imported.output_unit, expected)


def test_a_conv_of_one_axis():
    weight, inputs = RNG.normal(size=(3, 2, 4)), spikes(2, 1, 12, steps=1)
    expected = torch.conv1d(
        torch.tensor(inputs[:, :, 0, :, 0]).double(), torch.tensor(weight), None, 2, 1
    ).numpy()
    network = nir.read(graph((2, 12), ir.Conv1d(12, weight, 2, 1, 1, 1, np.zeros(3)), out=(3, 6)))
    outputs = read_out(network, engine.trace(network, inputs))
    np.testing.assert_allclose(outputs, expected.reshape(4, -1), atol=0.05)


def test_a_leaky_integrator_reads_out_in_the_graphs_units():
    readout = ir.LI(**full(1, tau=0.01, r=2, v_leak=0.5))
    network = nir.read(graph((1,), ir.Linear(np.array([[3.0]])), readout, out=(1,)), dt=0.001)
    voltage = read_out(network, engine.trace(network, np.ones((1, 1, 20), int)))
    assert voltage.item() == pytest.approx(6.5 * (1 - 0.9**20), rel=0.005)


@pytest.mark.parametrize("position", range(5))
def test_a_delay_may_sit_anywhere(position):
    nodes, inputs = [linear(5, 5), leaky(5), linear(5, 5), leaky(5)], spikes(5)
    prompt = engine.trace(nir.read(graph((5,), *nodes, out=(5,)), 0.001, "zero"), inputs)[-1]
    nodes.insert(position, ir.Delay(np.full(5, 0.003)))
    imported = nir.load(graph((5,), *nodes, out=(5,)), 0.001, "zero")
    traces = engine.trace(imported.network, inputs)
    assert prompt.any() and not traces[-1][..., :3].any()
    np.testing.assert_array_equal(traces[-1][..., 3:], prompt[..., :-3])
    assert (np.array(traces) != imported.unrounded(inputs)).mean() < 0.02


def test_graded_input_keeps_its_meaning_at_a_scale():
    source = graph((1,), ir.Linear(np.array([[1.0]])), integrate_and_fire(1), out=(1,))
    network = nir.read(source, input_scale=64)
    inputs = data.encode(data.open_data(np.full((1, 1, 1), 0.3), network), network, steps=8)
    assert engine.trace(network, inputs.read(0, 1), 8)[0].ravel().tolist() == [0, 0, 0, 1] * 2


def test_a_reset_voltage_is_where_a_neuron_starts_and_returns():
    neuron = ir.IF(**full(1, r=1, v_threshold=1, v_reset=-1))
    network = nir.read(graph((1,), ir.Linear(np.array([[0.75]])), neuron, out=(1,)))
    assert engine.trace(network, np.ones((1, 1, 6), int))[0].ravel().tolist() == [0, 0, 1] * 2


@pytest.mark.parametrize(("dt", "reset", "option"), [(None, "zero", "--dt"), (0.001, None, "--reset")])
def test_what_changes_the_result_is_asked_for_and_recorded(dt, reset, option):
    source = graph((4,), linear(3, 4), leaky(3), out=(3,))
    with pytest.raises(InputError, match=f"'n1'.*{option}"):
        nir.read(source, dt, reset)
    source.metadata = {"dt": 0.001, "reset": "zero"}
    assert "time step 0.001 s and reset zero" in nir.load(source).notes[0]


def without_edges():
    source = graph((4,), linear(3, 4), integrate_and_fire(3), out=(3,))
    source.edges = []
    return source


def neurons_in_a_row(**options):
    return graph((3,), integrate_and_fire(3), linear(3, 3), integrate_and_fire(3), out=(3,), **options)


INCONSISTENT = {
    "no edges, so nothing joins its nodes .*'n1'": without_edges,
    r"'n0' \(Linear\): a weight of shape 3x5": lambda: graph(
        (4,), linear(3, 5), integrate_and_fire(3), out=(3,)
    ),
    r"'n1' \(IF\): its r has shape 2": lambda: graph((4,), linear(3, 4), integrate_and_fire(2), out=(2,)),
    r"'out' \(Output\): its shape is 2": lambda: graph((4,), linear(3, 4), integrate_and_fire(3), out=(2,)),
    r"'n0' \(Threshold\)": lambda: graph((4,), ir.Threshold(np.ones(4)), out=(4,)),
    "'n0' .*NaN": lambda: graph((1,), ir.Linear(np.array([[np.nan]])), out=(1,)),
    "'n0' .*never spikes": lambda: graph(
        (3,), ir.I(np.ones(3)), ir.I(np.ones(3)), out=(3,), edges=[("n1", "n0")]
    ),
    "names node 'ghost'": lambda: neurons_in_a_row(edges=[("n0", "ghost")]),
    "'stray' .*no edge": lambda: neurons_in_a_row(stray=linear(3, 3)),
    "'n1' .*loop without neurons": lambda: neurons_in_a_row(edges=[("n1", "n1")]),
    "'in' .*the limit": lambda: graph((10**5, 10**5), integrate_and_fire(1), out=(1,)),
}


@pytest.mark.parametrize("message", INCONSISTENT)
def test_an_inconsistent_graph_is_refused_naming_the_node(message, tmp_path):
    ir.write(tmp_path / "a.nir", INCONSISTENT[message]())
    with pytest.raises(InputError, match=message):
        nir.read(tmp_path / "a.nir")


NUMBERS = st.sampled_from([0, 1, -1, 2, 3, 0.5, 1e-30, 1e300, 2**31, np.nan, np.inf])
VALUES = st.one_of(
    NUMBERS,
    st.lists(NUMBERS, max_size=3),
    st.lists(st.integers(0, 3), max_size=5).map(np.ones),
    st.sampled_from(["Input", "Output", "LI", "IF", "Delay", "Conv1d", "Flatten", "NIRGraph", "same", {}]),
)


@settings(max_examples=80)
@given(st.data())
def test_a_mutated_graph_is_refused_or_runs(tmp_path_factory, data):
    path = tmp_path_factory.getbasetemp() / "mutated.nir"
    front = conv(2, 2, (5, 4)), leaky((2, 3, 2)), ir.Delay(np.full(1, 0.002)), pool(ir.SumPool2d, 2, 2)
    back = ir.Flatten(np.array([2, 1, 1]), 0), linear(3, 2), integrate_and_fire(3)
    tree = graph((2, 5, 4), *front, *back, out=(3,)).to_dict()
    node = data.draw(st.sampled_from([tree, *tree["nodes"].values()]))
    tree["edges"] = np.array(tree["edges"], "S")
    node[data.draw(st.sampled_from(sorted(node)))] = data.draw(VALUES)
    hdf5.save({"node": tree}, path)
    try:
        network = nir.read(path, 0.001, "zero")
    except InputError:
        return
    assert engine.trace(network, spikes(*network.input_shape))[-1].shape[1:-1] == network.layers[-1].shape


@pytest.mark.parametrize("example", [(1,), (50,), (50, 8)])
def test_the_batch_and_time_of_an_exporters_example_are_no_part_of_the_input(example):
    nodes = linear(3, 5), integrate_and_fire(3)
    plain, traced = (nir.read(graph((*axes, 5), *nodes, out=(*axes, 3))) for axes in ((), example))
    (wanted,), (given,) = (engine.trace(network, spikes(5)) for network in (plain, traced))
    assert wanted.any() and np.array_equal(given, wanted)


def test_writing_with_the_nir_that_sinabs_allows_is_refused(tmp_path, monkeypatch):
    network = nir.read(graph((5,), linear(3, 5), integrate_and_fire(3), out=(3,)))
    monkeypatch.setattr(ir, "NIRGraph", lambda nodes, edges: None)
    with pytest.raises(InputError, match="newer nir"):
        nir.write(network, tmp_path / "a.nir")
