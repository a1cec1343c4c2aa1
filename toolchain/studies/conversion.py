"""What conversion with no retraining loses, by our targets and SpikingJelly's, on the same weights."""

import copy
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch

import toolchain
from toolchain.activity import ProgressBar, no_progress
from toolchain.conversion import convert
from toolchain.conversion.from_recipe import trained_cnn
from toolchain.conversion.sources import cnn_outputs
from toolchain.data import Samples, open_data
from toolchain.data.metrics import score_samples
from toolchain.network import Interface
from toolchain.pipeline.models import load_model
from toolchain.studies import Study, Table
from toolchain.support.errors import InputError
from toolchain.training.inputs import batches

FILES = ("accuracy.csv",)
OURS = ("signed", 16), ("binary", 32), ("sigma-delta", 1)
PEER_STEPS = 32
PEER_PERCENTILES = "99.9%", "99%"  # of each channel, with a start at half the threshold: its best recipes
PEER_FIRST_STEPS = 0, 8, 16, 24
PEER_BATCH = 16


def run(
    data: Path | None = None,
    model: str = "eurosat",
    samples: int | None = None,
    progress_bar: ProgressBar = no_progress,
) -> Study:
    """`model` is a built-in model or a folder, with its recipe.toml, cnn.pt and network.net."""
    if data is None:
        raise InputError("the conversion study needs --data with the model's data")
    training, test = (open_data(data, load_model(model), split=part) for part in ("train", "test"))
    test, cnn = test.take(test.spread(samples or len(test))), trained_cnn(model, training)
    outputs: dict[tuple[str, int | None], np.ndarray] = {("CNN", None): cnn_outputs(cnn, test)}
    for target, steps in OURS:
        conversion = convert(cnn, training, target=target, steps=steps)
        converted = toolchain.run(conversion.network, test, lava_samples=0, progress_bar=progress_bar)
        outputs[target, steps] = converted.outputs
    notes = ["Ours are integer simulations with 8-bit weights; SpikingJelly's are in floating point."]
    if find_spec("spikingjelly") is None:
        notes = ["SpikingJelly is not installed: see docs/eurosat.md."]
    else:
        for percentile in PEER_PERCENTILES:
            by_step = _spikingjelly(cnn, training.take(conversion.calibrated_on), test, percentile)
            for first in PEER_FIRST_STEPS:
                outputs[f"SpikingJelly, {percentile}, from step {first}", PEER_STEPS] = by_step[first:].sum(0)
    scores = {m: 100 * score_samples(Interface(), each, test)["accuracy"] for m, each in outputs.items()}
    rows = [
        {"model": name, "T": steps, "accuracy %": score, "points lost": scores["CNN", None] - score}
        for (name, steps), score in scores.items()
    ]
    title = f"Converting {model}, scored on {len(test):,} test samples"
    return Study(title, [Table("accuracy", "Accuracy", rows)], [], notes)


def _spikingjelly(cnn: Any, calibration: Samples, test: Samples, percentile: str) -> np.ndarray:
    """Its outputs, as (steps, samples, classes)."""
    from spikingjelly.activation_based import ann2snn, functional

    def normalised(samples: Samples, size: int) -> list[Any]:
        return [(batch - cnn.mean) / cnn.std for batch in batches(samples, size)]

    recipe = ann2snn.RateCodingRecipe(
        normalised(calibration, len(calibration)), percentile, channel_wise=True, half_threshold=True
    )
    snn, outputs = ann2snn.Converter(recipe).convert(copy.deepcopy(cnn.model)).eval(), []
    with torch.no_grad():
        for batch in normalised(test, PEER_BATCH):
            functional.reset_net(snn)
            outputs.append(torch.stack([snn(batch) for _ in range(PEER_STEPS)]))
    return torch.cat(outputs, dim=1).numpy()
