"""The front of score against energy, and its plot."""

from pathlib import Path
from typing import Any

from toolchain.files import atomic

Row = dict[str, Any]

# What energy is traded against: the first that every row has, and whether more of it is better.
_SCORES = {"accuracy": True, "mse": False}


def score_of(rows: list[Row]) -> str | None:
    return next((name for name in _SCORES if all(row.get(name) is not None for row in rows)), None)


def mark_front(rows: list[Row]) -> None:
    """Set `on_front`: no row of the same data and profile is better in one way and as good in the other."""
    score = score_of(rows)
    for row in rows:
        rivals = (
            other for other in rows if (other["data"], other["profile"]) == (row["data"], row["profile"])
        )
        row["on_front"] = score and not any(_beats(other, row, score) for other in rivals)


def _beats(one: Row, other: Row, score: str) -> bool:
    sign = 1 if _SCORES[score] else -1
    gains = sign * (one[score] - other[score]), other["profiled_j"] - one["profiled_j"]
    return min(gains) >= 0 and max(gains) > 0


def plot_front(rows: list[Row], path: Path) -> None:
    """A series for each model, profile and mapping. Without labels, T stands in for the score."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter

    score = score_of(rows) or "steps"
    figure = Figure(figsize=(8, 5), layout="constrained")
    axes = figure.subplots()
    for series in dict.fromkeys(_series(row) for row in rows):
        points = sorted(
            {(row["steps"], row["profiled_j"], row[score]) for row in rows if _series(row) == series}
        )
        axes.plot(*list(zip(*points, strict=True))[1:], "o-", linewidth=1, label=series)
    for steps, energy_j, value in {
        (r["steps"], r["profiled_j"], r[score]) for r in rows if _is_first(r, rows)
    }:
        axes.annotate(f"T = {steps}", (energy_j, value), (6, -12), textcoords="offset points", fontsize=8)
    if front := sorted({(row["profiled_j"], row[score]) for row in rows if row["on_front"]}):
        axes.plot(*zip(*front, strict=True), "ko", markersize=12, fillstyle="none", label="on the front")
    axes.set(xscale="log", xlabel="profiled energy per sample", ylabel=score)
    axes.xaxis.set_major_formatter(EngFormatter("J"))
    axes.margins(0.1)
    axes.grid(which="both", alpha=0.25)
    axes.legend(fontsize=8)
    with atomic(path) as scratch:
        figure.savefig(scratch, dpi=130)


def _is_first(row: Row, rows: list[Row]) -> bool:
    """Other profiles and mappings lie close by, so one label serves them all."""
    return (row["profile"], row["mapping"]) == (rows[0]["profile"], rows[0]["mapping"])


def _series(row: Row) -> str:
    # Matplotlib takes text between dollar signs for mathematics.
    return f"{row['model']}, {row['profile']}, {row['mapping']}".replace("$", r"\$")
