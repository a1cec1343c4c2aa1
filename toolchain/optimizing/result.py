"""What an optimisation found. `--json` prints these keys, which docs/optimizing.md describes."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from toolchain.network import Network
from toolchain.pipeline.evaluation import Run
from toolchain.pipeline.result import LavaAgreement


@dataclass(frozen=True)
class Cost:
    """Of one network, for a mean sample."""

    profiled_j: float
    with_zero_weights_j: float  # `profiled`, if a conv's zero weights are read too
    chip_total_j: float
    cnn_nda_j: float  # a CNN of just these channels and weights, on the same architecture
    cnn_ca_j: float
    cores: int
    steps: int
    neurons: int
    weights: int  # those that are not zero

    @classmethod
    def of(cls, run: Run) -> "Cost":
        result = run.figures
        return cls(
            result.energy_j.profiled,
            result.energy.with_zero_weights.profiled_j,
            result.energy.chip.total_j,
            result.energy_j.cnn_nda,
            result.energy_j.cnn_ca,
            result.mapping.cores,
            result.steps,
            run.network.neurons,
            run.network.nonzero_weights,
        )


@dataclass(frozen=True)
class Point:
    """A network on the front of score against energy, as the validation samples show it."""

    file: str
    score: float
    loss: float
    cost: Cost
    chosen: bool


@dataclass(frozen=True)
class Figures:
    path: Path | None
    score: str  # what the loss is of
    max_loss: float
    loss: float  # on the test samples, as is all but the front
    standard_error: float
    samples: dict[str, int]  # in each part
    original_metrics: dict[str, float]
    metrics: dict[str, float]
    before: Cost  # the original's, or a CNN's plain conversion's
    after: Cost
    gain: float  # in `profiled`
    gain_with_zero_weights: float
    levers: dict[str, float]  # the factor by which each cut the cost that the search weighs
    best_mapped_j: float  # the chip's total with `--objective energy`
    front: list[Point]
    lava: LavaAgreement | None
    lava_not_run: str | None
    beyond_stock: list[str]
    notes: list[str]
    warnings: list[str]
    seconds: float


@dataclass(frozen=True, eq=False)
class Optimization:
    figures: Figures
    before: Run = field(repr=False)  # these two ran on the test samples
    after: Run = field(repr=False)

    @property
    def network(self) -> Network:
        return self.after.network

    @property
    def result(self) -> dict[str, Any]:
        return to_jsonable_python(self.figures)

    def __repr__(self) -> str:
        figures = self.figures
        return f"<Optimization: {figures.gain:.3g} times less energy, for a loss of {figures.loss:.2f}>"
