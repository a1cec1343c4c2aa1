"""The rows of a label file, each tied to its sample: CSV, N-MNIST's lists, or SPEED's JSON."""

import csv
import json
import re
from collections.abc import Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from toolchain.data.cells import cells_by_line
from toolchain.data.names import listing, plain
from toolchain.support.errors import InputError, refusing
from toolchain.support.files import read_text

TABLES = (".csv", ".tsv", ".json", ".txt")
POSITION = ("x", "y", "z")
PROBED_LINES = 1000
SPEED_POSITION = "r_Vo2To_vbs_true"
_FLOAT = re.compile(r"\d{1,15}\.\d+([eE]\+?\d\d?)?")


class Row(NamedTuple):
    where: str
    file: int
    cells: dict[str, str]  # by column name; without a header, by column number


class FileIndex:
    """Finds the file that a cell names: by its path, by the end of its path, or without its ending."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self.endings = tuple({plain(Path(name).suffix) for name in names})
        self._found: dict[str, list[int]] = {}
        for index, name in enumerate(map(plain, names)):
            for tail in _tails(name):
                for key in tail, tail.rpartition(".")[0]:
                    self._found.setdefault(key, []).append(index)

    def find(self, cell: str) -> list[int]:
        for tail in _tails(plain(cell).replace("\\", "/")):
            if found := self._found.get(tail):
                # A cell that names other folders than the file's own names another file.
                if tail != plain(cell):
                    found = [i for i in found if self.names[i].count("/") == tail.count("/")]
                return [i for i in found if plain(self.names[i]) == tail] or found
        # NumPy and pandas write the number of file 12.bs2 as 1.2e+01 or 12.0.
        return self.find(f"{float(cell):.0f}") if _FLOAT.fullmatch(cell) and float(cell).is_integer() else []


def _tails(name: str) -> list[str]:
    parts = name.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def read_rows(path: Path, files: FileIndex) -> list[Row]:
    """The rows of a table, or none if it is about something else than these files."""
    with refusing(f"{path} cannot be read as labels", csv.Error, json.JSONDecodeError, RecursionError):
        if path.suffix.lower() == ".json":
            return _speed_rows(json.loads(read_text(path)), path, files)
        return next((rows for separator in ",;\t| " if (rows := _table_rows(path, separator, files))), [])


def _speed_rows(entries: object, path: Path, files: FileIndex) -> list[Row]:
    if not isinstance(entries, list) or not any(isinstance(e, dict) and "filename" in e for e in entries):
        return []
    rows = []
    for number, entry in enumerate(entries, 1):
        where = f"{path}, entry {number}"
        position = entry.get(SPEED_POSITION) if isinstance(entry, dict) else None
        if not isinstance(position, list) or len(position) != 3:
            raise InputError(f"{where}: there is no {SPEED_POSITION} of three numbers")
        file = _only_file(str(entry.get("filename")), files, where)
        rows.append(Row(where, file, dict(zip(POSITION, map(str, position), strict=True))))
    return rows


def _table_rows(path: Path, separator: str, files: FileIndex) -> list[Row]:
    lines = (line for line in cells_by_line(path, separator) if any(line[1]))
    probed = list(islice(lines, PROBED_LINES))
    column = _file_column([cells for _, cells in probed], files)
    if column is None:
        return []
    header: list[str] = []
    rows: list[Row] = []
    for number, cells in chain(probed, lines):
        name, where = "".join(cells[column : column + 1]), f"{path}, line {number}"
        is_entry = files.find(name) or plain(name).endswith(files.endings) or name.isdigit()
        if not rows and not is_entry:
            header = [plain(cell) for cell in cells] if name and sum(map(bool, cells)) > 1 else header
        elif is_entry or not (cells[0].startswith("#") or [plain(cell) for cell in cells] == header):
            rows.append(Row(where, _only_file(name, files, where), _cells(cells, header, column, where)))
    return rows


def _file_column(lines: list[list[str]], files: FileIndex) -> int | None:
    """The column that names the most files. Without endings it takes many, lest they be mere numbers."""
    named: dict[int, set[str]] = {}
    for cells in lines:
        for column, cell in enumerate(cells if len(cells) > 1 else ()):
            if files.find(cell):
                named.setdefault(column, set()).add(plain(cell))
    with_endings = [column for column in named if any(name.endswith(files.endings) for name in named[column])]
    many = min(len(lines), len(files.names)) / 2
    candidates = with_endings or [column for column in named if len(named[column]) > many]
    return max(sorted(candidates), key=lambda column: len(named[column]), default=None)


def _cells(cells: list[str], header: list[str], file_column: int, where: str) -> dict[str, str]:
    if header and any(cells[len(header) :]):
        raise InputError(f"{where}: there are more cells than the header's {len(header)}")
    if not header:
        return {str(column): cell for column, cell in enumerate(cells) if column != file_column and cell}
    names = [name for name in header if name]
    if len(set(names)) < len(names):
        raise InputError(f"{where}: the header names a column twice ({listing(names)})")
    return {name: "".join(cells[c : c + 1]) for c, name in enumerate(header) if c != file_column and name}


def _only_file(name: str, files: FileIndex, where: str) -> int:
    found = files.find(name)
    if len(found) > 1:
        raise InputError(f"{where}: {name!r} could be any of {listing([files.names[i] for i in found])}")
    if not found:
        raise InputError(f"{where}: there is no file {name!r}")
    return found[0]
