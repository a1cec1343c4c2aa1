import csv
import os
import signal
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from jobs import call, save_job, small_data, small_network, untimed
from PIL import Image

import toolchain
from toolchain import engine, netx
from toolchain.network import INPUT, Cuba, Layer, Network, Projection
from toolchain.options import JobOptions
from toolchain.pipeline import shards
from toolchain.pipeline.job import open_job
from toolchain.sweeps.front import mark_front
from toolchain.sweeps.plot import plot_points


@pytest.fixture
def job(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return save_job(Path())


@pytest.fixture
def simulated(monkeypatch):
    """The (steps, samples) of each call of the engine."""
    calls, simulate = [], engine.simulate

    def noting(network, inputs, **options):
        calls.append((inputs.steps, inputs.samples))
        return simulate(network, inputs, **options)

    monkeypatch.setattr(engine, "simulate", noting)
    return calls


@pytest.fixture
def no_plot(monkeypatch):
    monkeypatch.setattr("toolchain.sweeps.grid.plot_front", lambda *_: None)


def test_each_row_is_a_run_and_each_distinct_simulation_is_made_once(job, simulated):
    netx.write(small_network(seed=1), "other $x_$.net")
    netx.write(small_network(), "copy.net")
    np.savez("far.npz", layer0=np.zeros((4, 4, 5), int), layer1=np.full(3, 100))
    grid = "--steps 4,9 --profile loihi2 --profile loihi1 --mapping cores,far.npz --mer 1,100"
    rows = call("sweep", "other $x_$.net", "copy.net", *job, *grid.split(), "--out", "out", "--json").json
    assert len(rows) == 3 * 2 * 2 * 2 * 2 and simulated == [(4, 10), (9, 10)] * 2

    last = rows[-2]
    assert [last[key] for key in ("model", "steps", "profile", "mapping", "mer")] == [
        "small",
        9,
        "loihi1",
        "far.npz",
        1,
    ]
    result = toolchain.run(
        job[0], job[2], steps=9, profile="loihi1", mapping="far.npz", mer=1, lava_samples=0
    ).result
    wanted = result["counts"] | result["metrics"] | {f"{k}_j": v for k, v in result["energy_j"].items()}
    assert {key: last[key] for key in wanted} == wanted

    with Path("out/sweep.csv").open(newline="") as file:
        assert list(csv.DictReader(file)) == [
            {key: "" if value is None else str(value) for key, value in row.items()} for row in rows
        ]
    assert Image.open("out/front.png").getcolors(64) is None


@pytest.mark.parametrize("stream", [False, True])
def test_a_time_series_is_cut_anew_for_each_number_of_steps(tmp_path, no_plot, stream):
    np.savetxt(series := tmp_path / "a.csv", np.random.default_rng(0).integers(0, 2, (36, 3)), "%d", ",")
    network = Network((3,), (Layer((2,), Cuba(3), (Projection(INPUT, (3,), np.ones((2, 3), int)),)),))
    rows = toolchain.sweep([network], series, out=tmp_path / "out", steps=[6, 4, 9], stream=stream)
    for row in rows:
        alone = toolchain.run(network, series, steps=row["steps"], stream=stream, lava_samples=0).figures
        assert (row["samples"], row["profiled_j"]) == (alone.samples, alone.energy_j.profiled)


def test_an_interrupted_sweep_resumes_where_it_stopped(job, simulated, no_plot):
    @contextmanager
    def interrupting(description, total):
        def progress(finished):
            if len(simulated) == 5:
                raise KeyboardInterrupt

        yield progress

    grid = {"data": job[2], "steps": [4, 9], "shard": 4, "threads": 1}
    with pytest.raises(KeyboardInterrupt):
        toolchain.sweep(job[0], **grid, out="out", progress_bar=interrupting)
    assert not Path("out/sweep.csv").exists()
    simulated.clear()
    resumed = toolchain.sweep(job[0], **grid, out="out")
    assert simulated == [(9, 4), (9, 2)]
    assert resumed == toolchain.sweep(job[0], **grid | {"shard": None}, out="fresh")


def test_nothing_stale_is_reused(job, simulated, no_plot):
    def simulations(model=job[0], data=job[2], **options):
        simulated.clear()
        toolchain.sweep(model, data, out="out", **options)
        return len(simulated)

    data, labels = small_data()
    assert [simulations(), simulations(mers=[3]), simulations(seed=1), simulations(stream=True)] == [
        1,
        0,
        1,
        1,
    ]
    np.savez(job[2], data=1 - data, labels=labels)
    assert simulations() == 1
    netx.write(small_network(seed=1), job[0])
    assert simulations() == 1
    assert [simulations(data=values) for values in (data, data.copy(), 1 - data)] == [1, 0, 1]


def test_the_same_command_resumes_and_another_gets_its_own_folder(job, simulated, no_plot):
    for options in ["--mer", 5], ["--mer", 5, "--threads", 1], ["--mer", 6]:
        assert "small loihi2 cores 8" in call("sweep", *job, *options).text
    assert len(simulated) == len(list(Path("runs").iterdir())) == 2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--steps", "4,x"], "--steps"),
        (["--steps", "4,0"], "--steps"),
        (["--mer", "1,-1"], "MER"),
        (["--profile", "loihi2,loihi9"], "loihi9"),
        (["--mapping", "cores,fast"], "sequential"),
        (["missing.net"], "missing.net"),
        (["--out", "."], "--force"),
        (["--scheduler", "carrier-pigeon://loft"], "Dask scheduler"),
    ],
)
def test_a_bad_grid_is_refused_before_simulating(job, simulated, arguments, cause):
    Path("sweep.csv").write_text("mine")
    assert cause in call("sweep", *job, *arguments).refusal
    assert not simulated and Path("sweep.csv").read_text() == "mine"


@pytest.mark.parametrize(("score", "sign"), [("accuracy", 1), ("mse", -1)])
def test_the_front_holds_the_rows_that_none_beats(score, sign):
    points = [
        (1, 0.5, True),
        (2, 0.5, False),
        (2, 0.7, True),
        (2, 0.7, True),
        (3, 0.6, False),
        (4, 0.9, True),
    ]
    rows = [
        {"data": "d", "profile": "p", "fits": True, "total_j": j, score: sign * value}
        for j, value, _ in points
    ]
    mark_front(rows)
    assert [row["on_front"] for row in rows] == [wanted for *_, wanted in points]


def test_a_cluster_equals_the_serial_result_even_when_a_worker_is_killed(job, simulated, no_plot):
    distributed = pytest.importorskip("distributed")
    save_job(Path(), samples=60)
    grid = {"data": job[2], "steps": [5, 300, 600], "mers": [1, 100]}
    serial = toolchain.sweep(job[0], **grid, out="serial")
    alone = toolchain.run(job[0], list(zip(*small_data(60), strict=True)), lava_samples=0)
    simulated.clear()
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1, "silence_logs": 100}
    with distributed.LocalCluster(n_workers=2, processes=True, **options) as cluster:
        address, killed = cluster.scheduler_address, []

        @contextmanager
        def killing(description, total):
            def progress(finished):
                busy = [worker for worker in cluster.scheduler.workers.values() if worker.processing]
                if busy and not killed:
                    killed.append(busy[0].address)
                    os.kill(cluster.workers[busy[0].name].pid, signal.SIGKILL)

            yield progress

        sharded = toolchain.sweep(
            job[0], **grid, out="sharded", scheduler=address, shard=4, progress_bar=killing
        )
        assert killed[0] not in cluster.scheduler.workers
        once_only = iter(zip(*small_data(60), strict=True))
        together = toolchain.run(job[0], once_only, lava_samples=0, scheduler=address, shard=7)
        np.save("late.npy", np.concatenate([small_data(9)[0], small_data(1)[0] * np.nan]))
        assert (
            "NaN" in call("run", job[0], "--data", "late.npy", "--scheduler", address, "--shard", 3).refusal
        )
        stale = shards.cut(open_job(job[0], job[2], JobOptions()))
        save_job(Path(), samples=59)
        with pytest.raises(toolchain.InputError, match="other samples"):
            list(shards.simulate_shards(stale, address, None, print))
    assert sharded == serial and not simulated
    assert Path("sharded/sweep.csv").read_bytes() == Path("serial/sweep.csv").read_bytes()
    assert untimed(together.result) == untimed(alone.result)
    np.testing.assert_array_equal(together.outputs, alone.outputs)


def test_a_cluster_with_no_worker_or_without_the_package_is_refused(job, monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr(shards, "CONNECT_S", 1)
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1, "silence_logs": 100}
    with distributed.LocalCluster(n_workers=0, processes=True, **options) as cluster:
        run = "run", *job, "--lava-samples", 0, "--scheduler", cluster.scheduler_address
        assert "no worker" in call(*run).refusal
        cluster.scale(1)
        with distributed.Client(cluster) as client:
            client.wait_for_workers(1)
            client.run(exec, "import sys; from importlib import metadata; sys.path.clear()")
        assert "lacks snn-toolchain" in call(*run).refusal


def test_a_dozen_series_all_differ_and_no_labels_overlap(tmp_path, monkeypatch):
    figures = []
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda f, path: (figures.append(f), path.touch()))
    points = [(f"_${n}", f"T = {t}", t * (10 + n), 1 - 1 / (t + n % 3)) for n in range(12) for t in (2, 8)]
    plot_points(points, tmp_path / "front.png", score="accuracy")
    (axes,) = figures[0].axes
    assert len({(line.get_color(), line.get_marker()) for line in axes.lines}) == 12
    assert len(axes.get_legend().texts) == 12
    boxes = [text.get_window_extent() for text in axes.texts]
    assert len(boxes) > 4 and all(box.count_overlaps(boxes) == 1 for box in boxes)
