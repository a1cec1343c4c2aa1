"""The figures of the races, as tables in Markdown."""

import math
from collections.abc import Iterator, Sequence
from statistics import geometric_mean
from typing import Any

Rows = dict[str, dict[str, Any]]  # by workload, what `race.measure` gives


def markdown(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    padded = [[*row, *[""] * (len(headings) - len(row))] for row in (headings, *rows)]
    widths = [max(map(len, column)) for column in zip(*padded, strict=True)]
    padded.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in padded)


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def tables(rows: Rows, threads: Sequence[int]) -> Iterator[str]:
    """`threads` rise. `--json` has every peer, and its batch."""
    for kind, is_graded in ("Spiking", False), ("Graded", True):
        if chosen := {name: row for name, row in rows.items() if row["is_graded"] == is_graded}:
            yield f"{kind} networks, in ms a sample on {_threads(threads[0])}:"
            yield _leads(chosen, threads, has_mean=not is_graded)
    if rows and len(threads) > 1:
        yield f"The engine's gain from {_threads(threads[-1])}, over {_threads(threads[0])}:"
        yield _gains(rows, threads[0], threads[-1])


def _threads(count: int) -> str:
    return "one thread" if count == 1 else f"{count} threads"


def _seconds(row: dict[str, Any], threads: int) -> dict[str, float]:
    """By column. Where peers share one, it has the quickest."""
    race = row["threads"][threads]
    seconds = {"Engine": race["engine"]["many_s"]}
    for name, peer in race["peers"].items():
        library, *precision = name.split()
        column = name if row["is_graded"] else library if precision else "Eager"
        seconds[column] = min(seconds.get(column, math.inf), peer["seconds"])
    return seconds | ({"Lava": row["lava_s"]} if row["lava_s"] else {})


def _leads(rows: Rows, threads: Sequence[int], has_mean: bool) -> str:
    seconds = {name: _seconds(row, threads[0]) for name, row in rows.items()}
    columns = list(dict.fromkeys(column for each in seconds.values() for column in each))
    leads = {name: [row["threads"][count]["lead"] for count in threads] for name, row in rows.items()}
    if has_mean:
        leads["Geometric mean"] = [*map(geometric_mean, zip(*leads.values(), strict=True))]
    lines = []
    for name, own in leads.items():
        times = map(seconds.get(name, {}).get, columns)
        lines.append([name, *(figure(1e3 * s) if s else "" for s in times), *(f"{x:.2f}" for x in own)])
    return markdown(["Workload", *columns, "Lead", *(f"On {_threads(n)}" for n in threads[1:])], lines)


def _gains(rows: Rows, fewest: int, most: int) -> str:
    lines = []
    for name, row in rows.items():
        slow, fast = (row["threads"][count]["engine"] for count in (fewest, most))
        lines.append([name, *(f"{slow[key] / fast[key]:.2f}" for key in fast)])
    return markdown(["Workload", "Many samples", "A lone sample", "A stream"], lines)
