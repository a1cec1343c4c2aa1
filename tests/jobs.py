"""A small labelled job on disk, and the command run inside the test's own process."""

import io
import json
import signal
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from unittest.mock import patch

import numpy as np
from random_networks import random_weight

from bench.main import main
from toolchain import netx
from toolchain.network import INPUT, Cuba, Encoding, Interface, Layer, Network, Projection

CLASSES = "ant", "bee", "cat"
SHAPE, STEPS = (3, 6, 7), 8


def small_network(seed=0, **interface):
    """A conv and a dense layer that stock netx runs, for images or for spikes."""
    rng = np.random.default_rng(seed)
    conv = Projection(INPUT, SHAPE, random_weight(rng, (4, 3, 3, 3)))
    dense = Projection(
        0, conv.output_shape, rng.permuted(np.tile(np.arange(-38, 42) // 2 * 2, (3, 1)), axis=1)
    )
    layers = (
        Layer(conv.output_shape, Cuba(150, 4096, 512), (conv,)),
        Layer((3,), Cuba(100, 4096, 2048), (dense,)),
    )
    recorded = {
        "steps": STEPS,
        "encoding": Encoding("rate"),
        "task": "classification",
        "output_names": CLASSES,
    }
    return Network(SHAPE, layers, Interface(**recorded | interface))


def small_data(samples=10, seed=0):
    """Values from 0 to 1, held over the window, and labels that are not sorted."""
    rng = np.random.default_rng(seed)
    return rng.random((samples, *SHAPE), np.float32), (np.arange(samples) + 2) % 3


def save_job(folder, network=None, samples=10):
    """The arguments of `bench run` for a model and its data, saved in `folder`."""
    netx.write(network or small_network(), folder / "small.net")
    data, labels = small_data(samples)
    np.savez(folder / "data.npz", data=data, labels=labels)
    return [folder / "small.net", "--data", folder / "data.npz"]


@dataclass
class Called:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out, parse_constant=lambda name: 1 / 0)

    @property
    def text(self):
        """What was printed, without the line breaks of its layout."""
        assert self.status == 0, self.err
        return " ".join(self.out.split())

    @property
    def refusal(self):
        assert (self.status, self.out) == (2, "")
        assert self.err.startswith("error: ") and self.err.count("\n") == 1
        return self.err


def call(*arguments):
    """`bench ...` through its real entry point, without the seconds that a new interpreter takes."""
    out, err, on_terminate = io.StringIO(), io.StringIO(), signal.getsignal(signal.SIGTERM)
    with (
        patch.object(sys, "argv", ["bench", *map(str, arguments)]),
        redirect_stdout(out),
        redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as exit:
            return Called(exit.code, out.getvalue(), err.getvalue())
        finally:
            signal.signal(signal.SIGTERM, on_terminate)


def untimed(result):
    return {key: value for key, value in result.items() if key != "seconds"}


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
