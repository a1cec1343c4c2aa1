"""What users wait for besides the engine: commands and Python calls, at the usual size and ten times that."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

import toolchain
from bench.benchmarks import workloads
from bench.benchmarks.tables import figure, markdown
from bench.benchmarks.timing import quickest
from toolchain import engine, models
from toolchain.activity import Inputs
from toolchain.network import Adaptive, Neuron, Resonator
from toolchain.profiler import count
from toolchain.support.errors import CheckFailed, InputError
from toolchain.twin import Twin

SCALES = 1, 10

# A child's peak memory counts from its parent's, so each command is started by a small Python of its own.
_LAUNCHER = """import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run([sys.executable, "-c", "from bench.main import main; main()", *sys.argv[1:]], check=True)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_bytes: int | None = None

    def __str__(self) -> str:
        spent = f"{figure(self.seconds)} s" if self.seconds >= 1 else f"{figure(1e3 * self.seconds)} ms"
        return f"{spent}, {self.peak_bytes / 1e6:,.0f} MB" if self.peak_bytes else spent


Costs = dict[str, list[Cost]]  # by job, at one or both of the `SCALES`


def measure() -> Costs:
    with TemporaryDirectory() as folder:
        return dict([*_commands(Path(folder)), *_calls()])


def table(costs: Costs) -> str:
    rows = [[job, *map(str, spent)] for job, spent in costs.items()]
    return markdown(["Job", "Usual size", "Ten times that"], rows)


def _bench(*arguments: object, **variables: str) -> Cost:
    command = [sys.executable, "-c", _LAUNCHER, *map(str, arguments)]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    if done.returncode:
        raise CheckFailed(f"bench {arguments[0]} failed: {done.stderr}")
    seconds, peak = done.stdout.split()[-2:]
    return Cost(float(seconds), int(peak) * (1 if sys.platform == "darwin" else 1024))


@cache
def _jpegs(scratch: Path, images: int, size: int) -> Path:
    folder = scratch / f"{images}-of-{size}"
    folder.mkdir()
    for index, image in enumerate(workloads.photographs(images, size)):
        Image.fromarray(np.uint8(255 * image.transpose(1, 2, 0))).save(folder / f"{index:05}.jpg")
    return folder


def _commands(scratch: Path) -> Iterator[tuple[str, list[Cost]]]:
    """Each runs once, with no replay on Lava unless it says so."""
    out, eurosat = scratch / "run", Path(models.__file__).with_name("eurosat")
    replayed = partial(_bench, "run", "--out", out, "--force")
    run = partial(replayed, "--lava-samples", 0)
    tiles = {scale: _jpegs(scratch, 1000 * scale, 64) for scale in SCALES}

    yield "`bench --help`", [_bench("--help")]
    yield "`bench run`, the first time, when it compiles", [run(NUMBA_CACHE_DIR=str(scratch / "kernels"))]
    run()  # the usual cache may be empty too
    yield "`bench run`, on 400 frames of 8 steps", [run("--steps", 8 * scale) for scale in SCALES]
    yield "`bench run`, with its replay on Lava", [replayed()]
    yield "`bench energy`, of that run", [_bench("energy", out)]
    classified = [run("eurosat_binary", "--data", tiles[scale]) for scale in SCALES]
    yield "`bench run eurosat_binary`, on 1,000 JPEG tiles", classified

    convert = partial(_bench, "convert", f"{eurosat / 'cnn.py'}:make", "--weights", eurosat / "cnn.pt")
    convert = partial(convert, "--out", scratch / "converted.net", "--force")
    converted = [convert("--data", tiles[x], "--samples", 256 * x, "--test-samples", 100 * x) for x in SCALES]
    yield "`bench convert`, the narrow VGG16, calibrating on 256 tiles and scoring 100", converted

    with suppress(InputError):  # the workload says why it cannot be had
        resnet, whole, rest = workloads.pretrained(workloads.RESNET18)[0], [], []
        for scale in SCALES:
            whole.append(run(resnet, "--data", _jpegs(scratch, 40 * scale, 224)))
            simulating = json.loads((out / "result.json").read_text(encoding="utf-8"))["seconds"]["simulate"]
            rest.append(Cost(whole[-1].seconds - simulating))
        yield "`bench run`, ResNet-18 on 40 JPEG images", whole
        yield "of which all but simulating: reading, mapping, pricing and reporting", rest


def _calls() -> Iterator[tuple[str, list[Cost]]]:
    def timed(call: Callable[[int], object]) -> list[Cost]:
        call(1)
        return [Cost(quickest(partial(call, scale))) for scale in SCALES]

    runs = {}

    def run(scale: int) -> None:
        runs[scale] = toolchain.run(steps=8 * scale, lava_samples=0)

    def recount(scale: int) -> None:
        count(runs[scale].network, runs[scale].activity, runs[scale].mapping, runs[scale].pricing.chip)

    yield "`toolchain.run()`, on 400 frames of 8 steps", timed(run)
    yield "Counting that run on its mapping, and timing it step by step", timed(recount)

    satellite = workloads.WORKLOADS["satellite"]()
    twin = Twin(satellite.network)

    def train(scale: int) -> None:
        twin(satellite.inputs[: 32 * scale], satellite.steps).outputs().square().mean().backward()

    yield "The twin, forward and back on 32 frames", timed(train)

    recurrent = workloads.recurrent()
    hidden, readout = recurrent.network.layers

    def simulate(neuron: Neuron) -> Callable[[int], object]:
        network = replace(recurrent.network, layers=(replace(hidden, neuron=neuron), readout))
        return lambda scale: engine.simulate(network, Inputs.of(recurrent.inputs[: 100 * scale], 100))

    yield "The engine on 100 samples of `recurrent`", timed(simulate(hidden.neuron))
    yield "with adaptive neurons", timed(simulate(Adaptive(1500, 100, 1024, 410, 200, 1024)))
    yield "with resonating neurons", timed(simulate(Resonator(500, 1200, 3700)))
