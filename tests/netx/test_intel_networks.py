"""Intel's trained networks, through the engine, against the outputs that Intel keeps beside them."""

from dataclasses import replace

import numpy as np
import pytest

from toolchain import engine, netx
from toolchain.network import FULL_DECAY, INPUT, Cuba, Encoding, Interface, Network, SigmaDelta


@pytest.fixture
def truth(intel_networks):
    """Intel keeps images as width, height, channels."""

    def load(name):
        values = np.load(intel_networks / "gts" / f"{name}.npy").astype(np.int64)
        return values.swapaxes(0, 2) if values.ndim in (3, 4) else values

    return load


def test_tiny_net(intel_networks, truth):
    network = netx.read(intel_networks / "tiny.net")
    assert network.interface == Interface(64, Encoding("direct", 36, 34))
    traces = engine.trace(network, truth("tinynet/input_bias")[None, ..., None], 15)
    for trace, name in zip(traces, ("input", "layer1", "output"), strict=True):
        np.testing.assert_array_equal(trace, truth(f"tinynet/{name}")[..., 1:])


def test_pilotnet_lif(intel_networks, truth):
    network, frame = netx.read(intel_networks / "gts/pilotnet_lif/network.net"), truth("pilotnet_lif/image")
    names = ["input", *(f"conv-{n}" for n in range(5)), *(f"fc-{n}" for n in range(3))]
    traces = engine.trace(network, frame[None, ..., None], 16)
    for lag, name in enumerate(names):
        np.testing.assert_array_equal(traces[lag][0], truth(f"pilotnet_lif/{name}")[..., lag : lag + 16])
    ammeter = replace(network.layers[8], neuron=Cuba(0, FULL_DECAY, FULL_DECAY, output="voltage"))
    current = engine.trace(
        replace(network, layers=(*network.layers[:8], ammeter)), frame[None, ..., None], 16
    )
    np.testing.assert_array_equal(current[-1][0], truth("pilotnet_lif/fc-2-u")[..., 8:])


def test_pilotnet_sdnn(intel_networks, truth):
    network = netx.read(intel_networks / "gts/pilotnet_sdnn/network.net")
    output = engine.trace(network, truth("pilotnet_sdnn/input")[None])[-1]
    assert output.item() == truth("pilotnet_sdnn/output")[0, network.depth]


@pytest.mark.parametrize("last", [1, 2, 3, 4])
def test_the_sums_of_the_square_pilotnet(last, intel_networks, truth):
    first, *others = netx.read(intel_networks / "gts/pilotnet_sdnn/square_network.net").layers[1 : last + 1]
    layers = [
        replace(layer, projections=(replace(layer.projections[0], source=INPUT + index),))
        for index, layer in enumerate([first, *others])
    ]
    layers[-1] = replace(layers[-1], neuron=SigmaDelta(role="output"))
    events = truth("pilotnet_sdnn/act0")[None, :, :33, :33, : 20 - last]
    sums = engine.trace(Network((3, 33, 33), tuple(layers)), events)[-1][0]
    np.testing.assert_array_equal(sums, truth(f"pilotnet_sdnn/sigma{last}_square")[..., last:])


def test_ntidigits_with_its_delays_and_its_average(intel_networks, truth):
    network = netx.read(intel_networks / "gts/ntidigits/ntidigits.net")
    output = engine.trace(network, truth("ntidigits/input")[None])[-1][0]
    np.testing.assert_array_equal(output[:, :-4], truth("ntidigits/output")[:, 4:])
    assert network.outputs == 11


def test_mnist_ends_in_a_weighted_sum(intel_networks):
    network = netx.read(intel_networks / "mnist.net")
    traces = engine.trace(network, np.random.default_rng(0).integers(64, 140, (1, 784, 1)), 16)
    assert traces[-2].any()
    np.testing.assert_array_equal(traces[-1], 64 * network.layers[-1].projections[0].weight @ traces[-2])


def test_oxford_differs_from_its_ground_truth_only_by_firing_above_the_threshold(public_data):
    """Its ground truth fires at the threshold, where Lava and today's SLAYER do not."""
    from slayer_models import slayer

    folder = public_data / "netx" / "oxford"
    network = netx.read(folder / "network.net")
    inputs = slayer.io.read_1d_spikes(str(folder / "input.bs1")).to_tensor(dim=(1, 200, 2000)).astype(int)

    def recount(fires):
        spikes = inputs[0]
        for layer in network.layers:
            drive, voltage = 64.0 * layer.projections[0].weight @ spikes, 0
            spikes = np.zeros(drive.shape, int)
            for step in range(2000):
                voltage = np.trunc(voltage * (1 - layer.neuron.voltage_decay / 4096)) + drive[:, step]
                spikes[:, step] = fires(voltage, 64 * layer.neuron.threshold)
                voltage *= 1 - spikes[:, step]
        return spikes

    np.testing.assert_array_equal(engine.trace(network, inputs)[-1][0], recount(np.greater))
    published = np.load(folder / "ground_truth.npy")[:, ::2] - (0, network.depth)
    np.testing.assert_array_equal(np.argwhere(recount(np.greater_equal)), published)


def test_every_public_network_reads_and_is_written_for_stock_netx(public_data, tmp_path):
    files = sorted((public_data / "netx").rglob("*.net"))
    assert len(files) >= 5
    for file in files:
        netx.write(netx.read(file), tmp_path / "again.net")
        assert netx.stock_findings(file) == netx.stock_findings(tmp_path / "again.net") == []
        assert (tmp_path / "again.net").stat().st_size < file.stat().st_size
