"""The figures of the races, as tables in Markdown."""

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
    spiking = {name: row for name, row in rows.items() if not row["is_graded"]}
    graded = {name: row for name, row in rows.items() if row["is_graded"]}
    for count in threads:
        for title, chosen, table in ("Spiking", spiking, _leads), ("Graded", graded, _over_cnn):
            if chosen:
                yield f"{title} networks on {_threads(count)}, in ms a sample, with each peer's best batch:"
                yield table({name: row["threads"][count] for name, row in chosen.items()})
    if on_lava := {name: row for name, row in rows.items() if row["lava_s"]}:
        yield _over_lava(on_lava, max(threads))
    if rows and len(threads) > 1:
        fewest, most = min(threads), max(threads)
        yield f"The engine's ms a sample on {_threads(most)}, and its gain over {_threads(fewest)}:"
        yield _gains(rows, fewest, most)


def _threads(count: int) -> str:
    return "one thread" if count == 1 else f"{count} threads"


def _times(rows: Rows) -> tuple[list[str], dict[str, list[str]]]:
    """The first columns' headings, and each workload's cells."""
    names = list(dict.fromkeys(name for row in rows.values() for name in row["peers"]))

    def cells(row: dict[str, Any]) -> Iterator[str]:
        yield figure(1e3 * row["engine"]["many_s"])
        for peer in map(row["peers"].get, names):
            yield f"{figure(1e3 * peer['seconds'])} ({peer['batch']})" if peer else "-"

    return ["Workload", "Engine", *names], {name: [name, *cells(row)] for name, row in rows.items()}


def _leads(rows: Rows) -> str:
    headings, cells = _times(rows)
    leads, blank = [row["lead"] for row in rows.values()], [""] * (len(headings) - 1)
    lines = [*cells.values(), ["Geometric mean", *blank], ["Least", *blank]]
    leads += [geometric_mean(leads), min(leads)]
    return markdown([*headings, "Lead"], [[*line, f"{x:.2f}"] for line, x in zip(lines, leads, strict=True)])


def _over_cnn(rows: Rows) -> str:
    headings, cells = _times(rows)
    for name, row in rows.items():
        over_bfloat16 = row["engine"]["many_s"] / row["peers"]["torch.compile bfloat16"]["seconds"]
        cells[name] += [f"{over_bfloat16:.2f}", f"{1 / row['lead']:.2f}"]
    return markdown([*headings, "Time over bfloat16's", "Time over the quicker's"], list(cells.values()))


def _over_lava(rows: Rows, threads: int) -> str:
    lines = [
        [
            name,
            figure(1e3 * row["lava_s"]),
            figure(row["lava_s"] / row["threads"][threads]["engine"]["many_s"]),
        ]
        for name, row in rows.items()
    ]
    return markdown(["Workload", "Stock Lava, ms a sample", f"Lead on {_threads(threads)}"], lines)


def _gains(rows: Rows, fewest: int, most: int) -> str:
    lines = []
    for name, row in rows.items():
        slow, fast = (row["threads"][count]["engine"] for count in (fewest, most))
        lines.append([name, *(f"{figure(1e3 * fast[key])} ({slow[key] / fast[key]:.2f})" for key in fast)])
    return markdown(["Workload", "Many samples", "A lone sample", "A stream"], lines)
