"""The benchmark is fair only if the peers run the network that the engine runs."""

import json

import numpy as np
import pytest
import torch
from random_networks import random_inputs, random_network
from typer.testing import CliRunner

from bench.benchmarks import timing
from bench.benchmarks.peers import PEERS
from bench.main import app
from toolchain import engine, netx


@pytest.mark.parametrize("peer", PEERS)
@pytest.mark.parametrize("seed", range(4))
def test_peers_send_about_the_engines_spikes(peer, seed):
    network = random_network(seed, "cuba", {"input_layer", "pool"}, widest=20)
    inputs = random_inputs(seed, network, samples=8, steps=20)
    ours = engine.trace(network, inputs)[-1].sum(axis=-1)
    with torch.inference_mode():
        theirs = PEERS[peer](network)(torch.tensor(inputs, dtype=torch.float32), 20).numpy()
    # snnTorch's current-based neuron drops the input of the step after a spike.
    assert np.corrcoef(ours.ravel(), theirs.ravel())[0, 1] > (0.8 if peer == "snnTorch" else 0.9)


def test_the_command_times_a_users_file(tmp_path, monkeypatch):
    monkeypatch.setattr(timing, "REPEAT_FOR_S", 0)
    netx.write(random_network(1, "cuba", {"recurrent", "delay"}), tmp_path / "own.net")
    result = CliRunner().invoke(app, ["speed", str(tmp_path / "own.net"), "--no-lava", "--json"])
    (row,) = json.loads(result.stdout).values()
    assert set(row["peers"]) == set(PEERS)
    best = min(peer["many_s"] for peer in row["peers"].values())
    assert row["over_peers_many"] == best / row["engine"]["many_s"]
