"""Seizure detection, five-fold by record: a CNN against its SNNs, by our method and Javanshir et al.'s.

The rate coding of Javanshir et al. spreads the signal's whole range over the firing rates. On the Bonn set
its noise after 200 steps is about 180 µV, where EEG without a seizure has a standard deviation of about 80
µV. On the first fold's validation data, the CNN itself fell from 99.6% to 77% accuracy when given the decoded
rates. Neither threshold balancing nor a CNN without bias and batch norm helped there.
"""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from toolchain import netx
from toolchain.activity import ProgressBar, no_progress
from toolchain.conversion import convert
from toolchain.conversion.sources import cnn_outputs
from toolchain.data import Samples
from toolchain.data.cache import cached
from toolchain.data.eeg.layouts import read_recordings
from toolchain.data.eeg.recordings import Recording, folds
from toolchain.data.eeg.windows import CLASSES, windows
from toolchain.data.folders import list_files
from toolchain.data.metrics import predicted_classes, score_samples
from toolchain.network import Interface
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
from toolchain.training.cnn import train_cnn, untrained_cnn
from toolchain.training.recipe import CnnRecipe, find_recipe, load_recipe

FILES = "classes.csv", "scores.csv", "energy.csv", "tradeoff.png"
FOLDS = 5
CNN, OURS, PAPERS = ("CNN", 0), ("signed", 32), ("paper", 200)
METHODS = (
    *(("signed", steps) for steps in (4, 8, 16, 32)),
    ("binary", 32),
    ("sigma-delta", 1),
    *(("paper", steps) for steps in (50, 200, 400)),
)
PAPER_LOSS_POINTS, PAPER_SAVING = {"sensitivity": 1.34, "specificity": 0.21}, 1.88
NOTES = (
    "Javanshir et al. train a VGG16 for each patient of CHB-MIT, so their figures do not compare with these.",
    "Every SNN is the integer simulation of a NetX file, converted from its fold's one CNN with no "
    "retraining. That CNN has batch norm, which theirs lacks: their method keeps it as neurons' biases.",
    ENERGY_NOTE,
)

Figures = dict[Method, dict[str, float]]


def run(
    data: Path | None = None, samples: int | None = None, progress_bar: ProgressBar = no_progress
) -> Study:
    """Train the `seizure` recipe afresh for each fold of `data`, or of at most `samples` of its records."""
    recordings = _recordings(data, samples)
    every = windows(recordings)
    places, results = [], []
    with progress_bar("folds", FOLDS) as advance:
        for training, validation, test in folds(recordings, FOLDS):
            places.append(np.flatnonzero(np.isin(every.names, windows(test).names)))
            results.append(_fold(windows(training, True), windows(validation), every.take(places[-1])))
            advance(1)
    outputs_by_fold, costs_by_fold = zip(*results, strict=True)
    tested = every.take(np.concatenate(places))
    outputs = {method: np.vstack([fold[method] for fold in outputs_by_fold]) for method in (CNN, *METHODS)}
    scores = {
        method: score_samples(Interface(task="detection"), outputs[method], tested) for method in outputs
    }
    costs = {m: Costs(*np.mean([fold[m] for fold in costs_by_fold], axis=0).tolist()) for m in METHODS}
    records = {recording.record for recording in recordings}
    balanced = {method: 50 * (each["sensitivity"] + each["specificity"]) for method, each in scores.items()}
    return Study(
        f"Seizure detection on {len(every):,} windows of {len(records)} records, {FOLDS}-fold by record",
        [
            Table("classes", "Windows of each class, and those called wrongly", _classes(tested, outputs)),
            Table("scores", "The CNN against its SNNs", [_score_row(m, s) for m, s in scores.items()]),
            energy_table("window", costs),
        ],
        [
            *(_loss_finding(method, scores) for method in (PAPERS, OURS)),
            *(
                energy_finding(m, costs[m], PAPER_SAVING, scores[m], scores[CNN])
                for m in (("paper", 50), ("signed", 4), OURS)
            ),
        ],
        list(NOTES),
        {"tradeoff": plot(balanced, balanced[CNN], "mean of sensitivity and specificity (%)", costs)},
    )


def _recordings(data: Path | None, most: int | None) -> list[Recording]:
    if data is None or not data.is_dir():
        raise InputError("the seizure study needs --data with a folder of EEG, such as the Bonn set")
    recordings = read_recordings(data, list_files(data))
    recordings = recordings[:: -(-len(recordings) // most)] if most else recordings
    labels = windows(recordings).labels
    if labels is None or len(set(labels)) < len(CLASSES):
        raise InputError(f"{data} does not give labelled windows both with and without a seizure")
    return recordings


def _fold(
    training: Samples, validation: Samples, test: Samples
) -> tuple[dict[Method, np.ndarray], dict[Method, Costs]]:
    recipe, training = load_recipe(find_recipe("seizure")), cached(training)
    assert isinstance(recipe, CnnRecipe)
    cnn = untrained_cnn(recipe, training)
    train_cnn(recipe, cnn, training, cached(validation), None, lambda status: None)
    outputs, costs = {CNN: cnn_outputs(cnn, test)}, {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "network.net")
        for target, steps in METHODS:
            convert(cnn, training, target=target, steps=steps, task="detection").save(path)
            outputs[target, steps], costs[target, steps] = measure(netx.read(path), test)
    return outputs, costs


def _score_row(method: Method, scores: dict[str, float]) -> dict[str, Any]:
    row = {"model": method[0], "T": method[1] or None}
    percents = {f"{name} %": 100 * scores[name] for name in ("sensitivity", "specificity", "accuracy")}
    return row | percents | {"false alarms per hour": scores["false_alarms_per_hour"]}


def _classes(tested: Samples, outputs: dict[Method, np.ndarray]) -> list[dict[str, Any]]:
    labels = np.asarray(tested.labels)
    shown = {"CNN": CNN} | {f"{target}, T = {steps}": (target, steps) for target, steps in (OURS, PAPERS)}
    wrong = {heading: predicted_classes(outputs[method]) != labels for heading, method in shown.items()}
    return [
        {"class": name, "windows": int((labels == label).sum())}
        | {heading: int(errors[labels == label].sum()) for heading, errors in wrong.items()}
        for label, name in enumerate(CLASSES)
    ]


def _loss_finding(method: Method, scores: Figures) -> Finding:
    def worded(lost: dict[str, float]) -> str:
        return "a change of " + " and ".join(f"{-lost[name]:+.2f} points in {name}" for name in lost)

    lost = {name: 100 * (scores[CNN][name] - scores[method][name]) for name in PAPER_LOSS_POINTS}
    return Finding(
        f"Conversion ({method[0]}, T = {method[1]}) loses little, taken as at most twice the published loss.",
        f"{worded(PAPER_LOSS_POINTS)}, at T = 200",
        worded(lost),
        "agrees" if all(lost[name] <= 2 * PAPER_LOSS_POINTS[name] for name in lost) else "differs",
    )
