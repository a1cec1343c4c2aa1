"""The benchmark is fair only if the peers run the network that the engine runs."""

import json
import sys
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
import torch
from random_networks import random_inputs, random_network
from typer.testing import CliRunner

from bench.benchmarks import peers, tables, timing, workloads
from bench.benchmarks.compiled import Step
from bench.benchmarks.eager import LIBRARIES
from bench.main import app
from toolchain import engine, load_model, netx
from toolchain.network import Subtractive


@pytest.mark.parametrize("peer", LIBRARIES)
@pytest.mark.parametrize("seed", range(4))
def test_peers_send_about_the_engines_spikes(peer, seed):
    network = random_network(seed, "cuba", {"input_layer", "pool"}, widest=20)
    inputs = random_inputs(seed, network, samples=8, steps=20)
    ours = engine.trace(network, inputs)[-1].sum(axis=-1)
    with torch.inference_mode():
        theirs = LIBRARIES[peer](network)(torch.tensor(inputs, dtype=torch.float32), 20).numpy()
    # snnTorch's current-based neuron drops the input of the step after a spike.
    assert np.corrcoef(ours.ravel(), theirs.ravel())[0, 1] > (0.8 if peer == "snnTorch" else 0.9)


def in_torch(step, inputs, steps):
    with torch.no_grad():
        return step.simulate(torch.tensor(inputs, dtype=torch.float32).unbind(-1), steps, step).numpy()


def in_jax(step, inputs, steps):
    scanned = pytest.importorskip("bench.benchmarks.scanned")
    return np.moveaxis(scanned.compile_scan(step, inputs, steps, "float32")(), -1, 1)


def as_the_step_expresses(network):
    """Without negative spikes and a floor, and without a graded neuron's threshold."""

    def simpler(neuron):
        if isinstance(neuron, Subtractive):
            return replace(neuron, signed=False, floor=False, inclusive=False)
        return replace(neuron, threshold=0) if neuron.model == "Graded" else neuron

    return replace(network, layers=tuple(replace(x, neuron=simpler(x.neuron)) for x in network.layers))


def error(theirs, ours):
    return np.abs(theirs - ours).sum() / np.abs(ours).sum()


@pytest.mark.parametrize("simulate", [in_torch, in_jax])
@pytest.mark.parametrize("family", ["cuba", "subtractive"])
@pytest.mark.parametrize("seed", range(6))
def test_the_compiled_peers_step_computes_the_engines_network(simulate, family, seed):
    features = {"input_layer", "pool", "skip", "recurrent"}
    network, is_held = as_the_step_expresses(random_network(seed, family, features, widest=20)), seed % 2
    inputs = random_inputs(seed, network, samples=4, steps=1 if is_held else 12)
    ours = engine.trace(network, inputs, 12)[-1]
    assert error(simulate(Step(network, is_held), inputs, 12), ours.sum(axis=-1)) < 0.05


def test_the_sigma_delta_peer_steers_as_pilotnet_does():
    pilotnet = workloads.pilotnet_sigma_delta()
    frames = pilotnet.inputs[:48:8].swapaxes(0, -1)
    ours = engine.trace(pilotnet.network, frames)[-1].sum(axis=-1) / 4096 / 64
    assert (
        error(in_torch(Step(pilotnet.network, False), frames, 6), ours) < 0.1
    )  # Lava rounds each change down


def test_the_thin_networks_peer_computes_it():
    network = as_the_step_expresses(load_model("eurosat_optimized"))
    inputs = np.random.default_rng(0).integers(0, 256, (2, 3, 64, 64, 1))
    assert error(in_torch(Step(network, False), inputs, 1), engine.trace(network, inputs)[-1][..., 0]) < 0.03


def test_the_command_times_a_users_file_and_skips_what_cannot_be_had(tmp_path, monkeypatch):
    monkeypatch.setattr(timing, "REPEAT_FOR_S", 0)
    monkeypatch.setattr(peers, "compiling", nullcontext)
    monkeypatch.setenv("CXX", sys.executable)
    monkeypatch.setitem(sys.modules, "timm", None)
    own = str(tmp_path / "own.net")
    netx.write(random_network(1, "cuba", {"recurrent", "delay"}), own)
    result = CliRunner().invoke(app, ["speed", own, "resnet18", "--threads", "1", "--no-lava", "--json"])
    assert "resnet18 is skipped: this needs timm" in result.stderr
    row = json.loads(result.stdout)["workloads"][own]["threads"]["1"]
    assert {"torch.compile float32", *LIBRARIES} <= set(row["peers"])
    assert row["lead"] == min(peer["seconds"] for peer in row["peers"].values()) / row["engine"]["many_s"]


def test_no_compiler_is_one_message(monkeypatch):
    monkeypatch.setenv("CXX", "absent++")
    assert "needs a C++ compiler" in str(CliRunner().invoke(app, ["speed", "mnist"]).exception)


def test_graded_networks_stay_out_of_the_spiking_mean():
    def row(lead, is_graded=False):
        def on(threads):
            peer = {"torch.compile bfloat16": {"seconds": lead / threads, "batch": 4}}
            ours = {"many_s": 1 / threads, "lone_s": 3 - threads, "stream_s": 1}
            return {"engine": ours, "peers": peer, "lead": lead}

        return {"is_graded": is_graded, "threads": {1: on(1), 2: on(2)}, "lava_s": None}

    text = "\n".join(tables.tables({"a": row(2), "b": row(8), "cnn": row(0.5, True)}, [1, 2]))
    lines = {" ".join(line.replace("|", " ").split()) for line in text.splitlines()}
    assert {"Geometric mean 4.00 4.00", "a 1,000 2,000 2.00 2.00", "cnn 1,000 500 0.50 0.50"} <= lines
    assert "a 2.00 2.00 1.00" in lines
