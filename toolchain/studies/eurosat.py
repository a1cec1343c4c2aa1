"""EuroSAT land cover: a VGG16 against its SNNs, by the method of Javanshir et al. and by ours."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from toolchain.activity import ProgressBar, no_progress
from toolchain.conversion import convert
from toolchain.conversion.from_recipe import trained_cnn
from toolchain.conversion.sources import cnn_outputs
from toolchain.data import Samples, open_data
from toolchain.data.metrics import score_samples
from toolchain.network import Interface, Network
from toolchain.pipeline.models import load_model
from toolchain.studies import Finding, Study, Table
from toolchain.studies._tradeoff import (
    ENERGY_NOTE,
    Costs,
    Method,
    energy_finding,
    energy_table,
    measure,
    plot,
)
from toolchain.support.errors import InputError

FILES = "classes.csv", "accuracy.csv", "energy.csv", "tradeoff.png"
TILES = 500
CONVERTED = (("signed", 4), ("signed", 8), ("signed", 16), ("binary", 16), ("binary", 32), ("sigma-delta", 1))
PAPER_STEPS = 50, 100, 200, 400
OURS, PAPERS, TUNED = ("signed", 16), ("paper", 400), "fine-tuned"
PAPER_ACCURACY, PAPER_SAVING = 94.88, 1.86


def run(data: Path | None = None, samples: int = TILES, progress_bar: ProgressBar = no_progress) -> Study:
    """Score on `samples` tiles of the test part of `data`, and calibrate on its training part."""
    if data is None:
        raise InputError("the eurosat study needs --data with EuroSAT's RGB tiles, a folder for each class")
    shipped = load_model("eurosat")
    training, test = (open_data(data, shipped, split=part) for part in ("train", "test"))
    test = test.take(test.spread(samples))
    if test.labels is None:
        raise InputError(f"{data} has no folder for each class")
    cnn, outputs, costs = trained_cnn("eurosat", training), {}, {}
    with progress_bar("networks", len(CONVERTED) + 1 + len(PAPER_STEPS)) as advance:
        for method, network in _networks(cnn, training):
            outputs[method], costs[method] = measure(network, test, method[1])
            advance(1)
    of_cnn = cnn_outputs(cnn, test)
    accuracy, cnn_accuracy = {m: _accuracy(o, test) for m, o in outputs.items()}, _accuracy(of_cnn, test)
    rows = [{"model": "CNN", "T": None, "accuracy %": cnn_accuracy}]
    rows += [{"model": name, "T": steps, "accuracy %": accuracy[name, steps]} for name, steps in outputs]
    tuned = next(method for method in outputs if method[0] == TUNED)
    by_class = {"CNN": of_cnn} | {f"{m[0]}, T = {m[1]}": outputs[m] for m in (OURS, tuned, PAPERS)}
    return Study(
        f"EuroSAT land cover on {len(test):,} test tiles, in integer simulation",
        [
            Table("classes", "Accuracy by class (%)", _classes(test, by_class)),
            Table("accuracy", "The CNN against its SNNs", rows),
            energy_table("tile", costs),
        ],
        _findings(accuracy, cnn_accuracy, costs, tuned),
        [_paper_note(), ENERGY_NOTE],
        {"tradeoff": plot(accuracy, cnn_accuracy, "accuracy (%)", costs)},
    )


def _networks(cnn: Any, training: Samples) -> Iterator[tuple[Method, Network]]:
    for target, steps in CONVERTED:
        yield (target, steps), convert(cnn, training, target=target, steps=steps).network
    tuned, papers = load_model("eurosat_binary"), load_model("eurosat_paper")
    yield (TUNED, tuned.interface.steps or 1), tuned
    yield from ((("paper", steps), papers) for steps in PAPER_STEPS)


def _accuracy(outputs: np.ndarray, samples: Samples) -> float:
    return 100 * score_samples(Interface(), outputs, samples)["accuracy"]


def _classes(test: Samples, outputs: dict[str, np.ndarray]) -> list[dict[str, Any]]:
    members = {name: np.flatnonzero(test.labels == label) for label, name in enumerate(test.label_names)}
    return [
        {"class": name, "tiles": len(chosen)}
        | {model: _accuracy(each[chosen], test.take(chosen)) for model, each in outputs.items()}
        for name, chosen in members.items()
        if len(chosen)
    ]


def _findings(
    accuracy: dict[Method, float], cnn_accuracy: float, costs: dict[Method, Costs], tuned: Method
) -> list[Finding]:
    findings = [
        Finding(
            f"The SNN ({name}, T = {steps}) reaches the accuracy of Javanshir et al.",
            f"{PAPER_ACCURACY}% at T = 400, on 13 bands at full width",
            f"{accuracy[name, steps]:.2f}%, on RGB at a quarter of the width",
            "agrees" if accuracy[name, steps] >= PAPER_ACCURACY else "differs",
        )
        for name, steps in (PAPERS, OURS, tuned)
    ]
    priced = ("paper", 50), OURS, tuned
    return findings + [
        energy_finding(
            m, costs[m], PAPER_SAVING, {"accuracy": accuracy[m] / 100}, {"accuracy": cnn_accuracy / 100}
        )
        for m in priced
    ]


def _paper_note() -> str:
    cnn = load_model("eurosat_paper").interface.cnn
    assert cnn
    return (
        "The target paper converts a CNN of its own, alike but without bias or batch norm, which "
        f"scores {dict(cnn.metrics)['accuracy']:.2%} on {cnn.measured_on}."
    )
