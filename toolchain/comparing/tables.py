"""A comparison in words and cells, which a terminal and a notebook both show."""

from collections.abc import Callable, Iterator
from html import escape
from typing import TYPE_CHECKING, NamedTuple

from toolchain.comparing.layers import LayerChange, LayerCost
from toolchain.network.shapes import shape_text
from toolchain.support.tables import html_table
from toolchain.support.units import SCORES, amount, metric_text, si, signed_si

if TYPE_CHECKING:
    from toolchain.comparing.comparison import Compared, Comparison

MOST_LAYERS = 5  # that are listed singly


class Table(NamedTuple):
    title: str
    headings: list[str]
    rows: list[list[str]]


def tables(comparison: "Comparison") -> Iterator[Table]:
    first, *others = comparison.runs
    yield _figures(comparison.runs)
    yield from (_layers(first, other) for other in others)


def warnings(comparison: "Comparison") -> list[str]:
    return comparison.caveats + [f"{run.name}: {text}" for run in comparison.runs for text in run.warnings]


def as_html(comparison: "Comparison") -> str:
    parts = [f"<p><strong>{escape(text)}</strong></p>" for text in warnings(comparison)]
    for title, headings, rows in tables(comparison):
        parts.append(f"<p>{escape(title)}</p>")
        if rows:
            parts.append(html_table(headings, rows))
    return "\n".join(parts)


def _figures(runs: list["Compared"]) -> Table:
    scores = [name for name in SCORES if any(name in run.metrics for run in runs)]
    rows = [
        [
            run.name,
            f"{run.steps:,}",
            *(metric_text(name, run.metrics[name]) if name in run.metrics else "-" for name in scores),
            amount(run.synops),
            si(run.profiled_j, "J"),
            f"{run.profiled_j / runs[0].profiled_j:.1%}" if runs[0].profiled_j else "-",
            si(run.total_j, "J"),
            f"{run.cores:,}",
            si(run.latency_s, "s"),
        ]
        for run in runs
    ]
    headings = ["run", "T", *scores, "synops", "profiled", "of the first", "chip's total", "cores", "latency"]
    return Table("The score, and the energy and time of one sample", headings, rows)


def _layers(first: "Compared", other: "Compared") -> Table:
    changes = [change for change in other.layers if change.change_j]
    if not changes:
        return Table(f"From {first.name} to {other.name}, no layer's profiled energy changes", [], [])
    rows = [
        [
            _both(change, lambda layer: layer.name),
            _both(change, lambda layer: shape_text(layer.shape)),
            _both(change, lambda layer: amount(layer.synops)),
            _both(change, lambda layer: si(layer.profiled_j, "J")),
            signed_si(change.change_j, "J"),
        ]
        for change in changes[:MOST_LAYERS]
    ]
    if rest := changes[MOST_LAYERS:]:
        rows.append(
            [f"{len(rest):,} more", "", "", "", signed_si(sum(change.change_j for change in rest), "J")]
        )
    total = signed_si(other.profiled_j - first.profiled_j, "J")
    title = f"From {first.name} to {other.name}, the profiled energy changes by {total}"
    return Table(title, ["layer", "shape", "synops", "profiled", "change"], rows)


def _both(change: LayerChange, text: Callable[[LayerCost], str]) -> str:
    before, after = (text(layer) if layer else "none" for layer in (change.first, change.other))
    return before if before == after else f"{before} to {after}"
