"""A run's predictions.csv."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from toolchain.data.metrics import predicted_classes
from toolchain.data.task import has_classes
from toolchain.pipeline.evaluation import Run
from toolchain.pipeline.timings import sample_figures
from toolchain.support.tables import write_csv


def write_predictions(path: Path, run: Run) -> None:
    columns = ["name", "output", "label", "synops", "dark_pixel_ratio"]
    write_csv(
        path,
        columns + ["scores"] * _classifies(run) + ["dynamic_j", "total_j", "latency_s"],
        _predictions(run),
    )


def _classifies(run: Run) -> bool:
    return has_classes(run.outcome.labels, run.network.interface.task)


def _predictions(run: Run) -> Iterator[dict[str, Any]]:
    outcome, labels, classifies = run.outcome, run.outcome.labels, _classifies(run)
    cell: Any = run.classes.__getitem__ if classifies else _numbers
    answers = predicted_classes(run.outputs) if classifies else run.outputs
    figures = sample_figures(run.counts, run.pricing.chip, run.figures.energy.chip)
    timed = {sample: row for row, sample in enumerate(run.counts.timed_samples.tolist())}
    for index, dark in enumerate(outcome.dark_pixel_ratios.tolist()):
        yield {
            "name": str(outcome.names[index]),
            "output": cell(answers[index]),
            "label": None if labels is None else cell(labels[index]),
            "synops": int(outcome.simulation.synops[index]),
            "dark_pixel_ratio": None if np.isnan(dark) else dark,
            "scores": _numbers(run.outputs[index]) if classifies else None,
            **{name: float(values[timed[index]]) for name, values in figures.items() if index in timed},
        }


def _numbers(values: np.ndarray) -> float | str:
    """One number as it is, and several as a JSON list."""
    numbers = [int(value) if value.is_integer() else value for value in values.astype(float).tolist()]
    return numbers[0] if len(numbers) == 1 else json.dumps(numbers)
