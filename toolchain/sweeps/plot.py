"""The plot of score against energy, which stays readable with many series."""

import math
from collections import defaultdict
from collections.abc import Iterable
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

from toolchain.support.files import atomic
from toolchain.sweeps.front import Row, by_data, score_of

_MARKERS = "osD^vPX"  # seven of them against ten colours, so that 70 series all differ
_NEAR = 60  # pixels, within which one label serves all the points that share it


class Point(NamedTuple):
    series: str  # a line joins the points of one series, in their order
    label: str  # written beside the point, if there is room
    energy_j: float
    score: float
    on_front: bool = False


def plot_points(points: Iterable[tuple], path: Path, *, score: str) -> None:
    """Save a plot of `Point`s, or of plain tuples like them. `score` names that axis."""
    _save([("", score, [Point(*point) for point in points])], "energy of a sample", path)


def plot_front(rows: list[Row], path: Path) -> None:
    panels = [(Path(data).name, *_points(alike)) for data, alike in by_data(rows).items()]
    _save(panels, "total energy of a sample on the chip", path)


def _points(rows: list[Row]) -> tuple[str, list[Point]]:
    """A series through T for each model, profile and mapping. Without labels, T stands in for the score."""
    score = score_of(rows) or "steps"
    points = (
        Point(
            ", ".join(row[axis] for axis in ("model", "profile", "mapping")),
            f"T = {row['steps']}",
            row["total_j"],
            row[score],
            bool(row["on_front"]),
        )
        for row in sorted(rows, key=lambda row: row["steps"])
    )
    return score, list(dict.fromkeys(points))  # the MER moves no point


def _save(panels: list[tuple[str, str, list[Point]]], energy: str, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 5.5 * len(panels)), dpi=130, layout="constrained")
    for axes, (title, score, points) in zip(
        figure.subplots(len(panels), squeeze=False).flat, panels, strict=True
    ):
        axes.set(title=_plain(title), xlabel=_plain(energy), ylabel=_plain(score))
        _draw(axes, points)
    figure.draw_without_rendering()  # labels are placed once the layout is known
    figure.set_layout_engine("none")
    for axes, (_, _, points) in zip(figure.axes, panels, strict=True):
        _label(axes, points)
    with atomic(path) as scratch:
        figure.savefig(scratch)


def _draw(axes: Any, points: list[Point]) -> None:
    from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter

    names, lines = [*dict.fromkeys(point.series for point in points)], []
    for name, marker in zip(names, cycle(_MARKERS)):
        own = [(point.energy_j, point.score) for point in points if point.series == name]
        # Hollow, so that points which nearly coincide all show.
        lines += axes.plot(*zip(*own, strict=True), marker=marker, fillstyle="none", linewidth=1)
    if front := [(point.energy_j, point.score) for point in points if point.on_front]:
        lines += axes.plot(*zip(*front, strict=True), "o", color="gold", alpha=0.5, markersize=15, zorder=1)
        names.append("on the front")
    energies = [point.energy_j for point in points]
    if 0 < 5 * (least := min(energies)) < (most := max(energies)):
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if most < 300 * least else (1,)))
        axes.xaxis.set_minor_formatter(NullFormatter())
    axes.xaxis.set_major_formatter(EngFormatter("J"))
    axes.margins(0.1)
    axes.grid(alpha=0.25)
    beside = {"loc": "upper left", "bbox_to_anchor": (1, 1), "ncols": 1 + len(names) // 30}
    axes.legend(lines, [*map(_plain, names)], fontsize=8, frameon=False, **beside)


def _label(axes: Any, points: list[Point]) -> None:
    """The front's labels come first. Each takes a corner of its point where it covers nothing, if any."""
    from matplotlib.transforms import Bbox

    centres = axes.transData.transform([(point.energy_j, point.score) for point in points])
    taken = [Bbox([centre, centre]).padded(6) for centre in centres]
    written: dict[str, list[Any]] = defaultdict(list)
    for point, centre in sorted(zip(points, centres, strict=True), key=lambda pair: not pair[0].on_front):
        if not point.label or any(math.dist(centre, other) < _NEAR for other in written[point.label]):
            continue
        place = point.energy_j, point.score
        text = axes.annotate(_plain(point.label), place, (0, 0), textcoords="offset points", fontsize=8)
        for x, y in (6, -5), (-6, 5), (6, 5), (-6, -5):
            text.set(position=(x, y), ha="left" if x > 0 else "right", va="bottom" if y > 0 else "top")
            if not (box := text.get_window_extent().padded(2)).count_overlaps(taken):
                taken.append(box)
                written[point.label].append(centre)
                break
        else:
            text.remove()


def _plain(text: str) -> str:
    """Matplotlib would take text between dollar signs for mathematics."""
    return text.replace("$", r"\$")
