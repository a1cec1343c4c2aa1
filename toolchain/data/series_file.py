"""A time series in a CSV file: a row for each step, and a column for each channel."""

import csv
import re
import unicodedata
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from toolchain.data.cells import NUMBER, cells_by_line, in_one_spelling, numbers
from toolchain.data.columns import CLASS_COLUMNS, INDEX_COLUMNS
from toolchain.data.names import listing, plain
from toolchain.data.samples import numbered
from toolchain.support.errors import InputError, refusing
from toolchain.support.files import read_lines

SEPARATORS = ";\t,"  # the comma comes last, since between the others it marks decimals
TIME_COLUMN = re.compile(
    r"(t|step|seconds|date|(date|elapsed)?[ _]?time[ _]?(stamp|step)?)"
    r"([ _(\[]+([mun\N{GREEK SMALL LETTER MU}]?s|sec|seconds|utc)[)\]]?)?"  # its unit
)
MISSING = ("", "na", "nan", "n/a", "#n/a", "null", "none")
LONGEST_GAP = 1.5  # of the usual time between rows; beyond it, a row is missing

Line = tuple[str, list[str]]  # where it is, and its cells


class Series(NamedTuple):
    values: np.ndarray  # (channels, rows)
    channels: list[str]
    labels: np.ndarray | None  # one for each row


def read_series(path: Path) -> Series:
    with refusing(f"{path} cannot be read as a time series", csv.Error):
        separator = _separator(path)
        header, lines = _header_and_rest(_lines(path, separator))
        clocks = [column for column, name in enumerate(header) if _is_clock(name)]
        labelling = [header.index(name) for name in CLASS_COLUMNS if name in header]
        channels = [column for column in range(len(header)) if column not in (*clocks, *labelling)]
        texts: dict[int, list[str]] = {column: [] for column in (*clocks, *labelling[:1])}

        def channel_cells() -> Iterator[tuple[str, str]]:
            for where, cells in lines:
                _check_complete(where, cells, header)
                for column, kept in texts.items():
                    kept.append(cells[column])
                yield from ((where, cells[column]) for column in channels)

        # Where semicolons part the cells, points commonly mark thousands.
        values = numbers(channel_cells(), thousands_marks=",." if separator == ";" else ",")
    if not values.size:
        raise InputError(f"{path} holds no values of a time series")
    # A date stands still while the time of day beside it runs.
    for column in [column for column in clocks if header[column] != "date"] or clocks:
        _check_even(texts[column], f"{path}, column {header[column] or column + 1}")
    labels = _labels(texts[labelling[0]], str(path)) if labelling else None
    return Series(values.reshape(-1, len(channels)).T, [header[column] for column in channels], labels)


def _separator(path: Path) -> str:
    sniffer = csv.Sniffer()
    sniffer.preferred = list(SEPARATORS)
    first = next(filter(str.strip, read_lines(path)), "").strip("\n")
    return sniffer.sniff(f"{first[:1000]},", SEPARATORS).delimiter  # a lone column has none of its own


def _lines(path: Path, separator: str) -> Iterator[Line]:
    """Without the empty cells at their ends. An empty row amid others is a step whose values are missing."""
    width, gap = 0, None
    for number, cells in cells_by_line(path, separator):
        where = f"{path}, line {number}"
        if not any(cells):
            gap = gap or (where if width == 1 or (width and len(cells) > 1) else None)
            continue
        while not cells[-1]:
            cells.pop()
        if gap and len(cells) <= width:  # a wider row follows a title, which is the fault to name
            raise InputError(f"{gap}: the row is empty. Fill in its values, or delete it")
        width = len(cells)
        yield where, cells


def _header_and_rest(lines: Iterator[Line]) -> tuple[list[str], Iterator[Line]]:
    """With no header, the columns are named by their numbers, from 1."""
    if (first := next(lines, None)) is None:
        return [], lines
    where, cells = first
    names = [plain(cell).removeprefix("#") for cell in cells]
    if names == numbered(len(names)):
        raise InputError(
            f"{where}: {listing(names)} could be values, or the numbers that pandas gives its columns. "
            "Begin the file with a header of names"
        )
    has_role = any(name in CLASS_COLUMNS or _is_clock(name) for name in names if name)
    is_text = not any(map(NUMBER.fullmatch, names)) and not set(names) <= set(MISSING)
    if has_role or is_text or names == ["", *numbered(len(names) - 1)]:
        return names, lines
    return numbered(len(names) + 1)[1:], chain([first], lines)


def _is_clock(name: str) -> bool:
    return name in INDEX_COLUMNS or bool(TIME_COLUMN.fullmatch(name))


def _check_complete(where: str, cells: list[str], header: list[str]) -> None:
    if len(cells) > len(header):
        raise InputError(
            f"{where}: there are {len(cells)} cells, and the first line has {len(header)}. "
            "A time series has no title rows and no missing values"
        )
    if len(cells) < len(header) or not all(cells):
        column = [*cells, ""].index("")
        raise InputError(f"{where}: column {header[column] or column + 1} is empty. Fill in its value")


def _check_even(cells: list[str], where: str) -> None:
    """Rows become steps whatever their times, so the times must rise evenly."""
    with refusing(f"{where}: write times as numbers, or as 2024-01-31 12:00:00", ValueError):
        if NUMBER.fullmatch(cells[0]):
            gaps = np.diff([float(cell.replace(",", ".")) for cell in cells])
        else:
            local = [re.sub(r"(Z|[-+]\d\d:\d\d)$", "", cell) for cell in cells]  # NumPy knows no zones
            dated = [f"2000-01-01 {cell}" if cell[2:3] == ":" else cell for cell in local]
            gaps = np.diff(np.array(dated, "datetime64[ns]")) / np.timedelta64(1, "s")
    if len(gaps) and not (is_even := (gaps > 0) & (gaps <= LONGEST_GAP * np.median(gaps))).all():
        row = int(is_even.argmin())
        raise InputError(
            f"{where}: {cells[row + 1]} follows {cells[row]}, and rows must be evenly spaced in rising time. "
            "Sort or resample them, with a file for each recording, or leave that column out"
        )


def _labels(cells: list[str], where: str) -> np.ndarray:
    if any(map(NUMBER.fullmatch, cells)):
        return numbers((f"{where}, among the labels", cell) for cell in cells)
    return in_one_spelling([unicodedata.normalize("NFC", cell) for cell in cells])
