"""The drop-in Process against stock netx, and its clock against the engine."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from random_networks import random_inputs, random_network

from toolchain import engine
from toolchain.activity import Inputs
from toolchain.lava_bridge.clocked import ClockedChain
from toolchain.network import INPUT, Cuba, Layer, Network, Projection
from toolchain.support.errors import InputError

STEPS = 27
READ_OUT = "pilotnet_lif", "pilotnet_sdnn"
SPIKING = (
    "part_of_pilotnet",
    "input_as_bias",
    "bias_without_reset",
    "loop_with_reset",
    "delays_and_graded_input",
)


def test_swapping_the_import_changes_no_output():
    command = [sys.executable, Path(__file__).with_name("pipelines.py"), str(STEPS), *READ_OUT, *SPIKING]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    results = [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]
    assert [result["name"] for result in results] == [*READ_OUT, *SPIKING]
    for result in results:
        assert result["same_ports"] and result["events"] and not result["differing"], result
        assert (result["counted"], result["steps"]) == (result["events"] * (result["name"] in SPIKING), STEPS)


@pytest.mark.parametrize("seed", range(6))
def test_a_reset_every_window_separates_samples(seed):
    network = random_network(seed, ("cuba", "subtractive")[seed % 2], {"pool", "per_neuron", "graded"})
    inputs, chain, outputs = random_inputs(seed, network, 3, 8), ClockedChain(network, 8, 1), []
    sequence = np.concatenate([*inputs, np.zeros_like(inputs[0])], axis=-1)
    for step in range(24 + network.depth):
        outputs.append(chain.output)
        chain.receive(sequence[..., step])
    expected = np.concatenate(engine.trace(network, inputs)[-1], axis=-1)
    np.testing.assert_array_equal(np.stack(outputs[network.depth :], axis=-1), expected)
    counted = engine.simulate(network, Inputs.of(inputs)).activity
    np.testing.assert_array_equal(chain.activity.input_events, counted.input_events)


def test_what_is_no_stock_chain_is_refused():
    def layer(*sources, delay=0):
        return Layer((2,), Cuba(5), tuple(Projection(source, (2,), np.eye(2)) for source in sources), delay)

    with pytest.raises(InputError, match="layer 1 has a skip connection"):
        ClockedChain(Network((2,), (layer(INPUT), layer(0, INPUT))), None, 0)
    with pytest.raises(InputError, match="layer 0 has delays"):
        ClockedChain(Network((2,), (layer(INPUT, delay=1),)), 4, 0)


def test_a_write_to_the_readout_is_an_error_and_no_hang(intel_networks):
    script = f"""
from toolchain.lava_bridge import compat
compat.stand_in("scipy.signal")  # this and torch are slow to import, and play no part
stock = compat.import_netx(with_torch=False)
compat.import_netx = lambda: stock
from toolchain.lava_bridge import dropin as netx
from lava.magma.core.run_conditions import RunSteps
from lava.magma.core.run_configs import Loihi2SimCfg
from lava.proc.io.reset import Reset
net = netx.hdf5.Network({str(intel_networks / "gts/pilotnet_lif/network.net")!r}, skip_layers=8)
Reset(reset_value=5).connect_var(net.out_layer.neuron.v)
net.run(RunSteps(5), Loihi2SimCfg(select_tag="fixed_pt"))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60)
    assert done.returncode == 1 and "the readout can only be read" in done.stderr
