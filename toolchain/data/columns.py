"""Which columns of a label file are the labels, and what their cells mean."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from toolchain.data.cells import NUMBER, in_one_spelling, numbers
from toolchain.data.names import plain
from toolchain.data.splits import part_named, parts_named
from toolchain.data.tables import POSITION, Row
from toolchain.support.errors import InputError

_CLASS_WORDS = ("class", "label", "category", "target")
# Names come first: a data set's own numbering need not be the model's.
CLASS_COLUMNS = (
    *(f"{word}{joint}name" for word in _CLASS_WORDS for joint in ("", "_", " ")),
    *_CLASS_WORDS,
    *(f"{word}{joint}id" for word in _CLASS_WORDS for joint in ("", "_", " ")),
)
GROUP_COLUMNS = ("sequence", "group", "recording")
PART_COLUMNS = ("split", "set", "subset", "partition", "usage")
INDEX_COLUMNS = ("", "#", "id", "index", "frame", "unnamed: 0")


class Labels(NamedTuple):
    files: list[int]
    values: np.ndarray
    names: tuple[str, ...]
    groups: np.ndarray | None
    guessed_column: str | None  # the lone column that was taken for want of one that says it holds labels
    parts: np.ndarray | None


def labels_in(rows: list[Row], output_names: tuple[str, ...]) -> Labels:
    """From the columns of the model's outputs, or else x, y and z, or else a class column, or else all."""
    rows = _one_per_file(rows)
    columns = list(dict.fromkeys(name for row in rows for name in row.cells))
    group = next((name for name in GROUP_COLUMNS if name in columns), None)
    groups = np.array([_text(row, group) for row in rows]) if group else None
    parts = _parts(rows)
    no_labels = (*GROUP_COLUMNS, *INDEX_COLUMNS, *(() if parts is None else PART_COLUMNS))
    rest = [name for name in columns if name not in no_labels]
    choices = ([plain(name) for name in output_names], POSITION, *([name] for name in CLASS_COLUMNS), rest)
    chosen = next((names for names in choices if names and set(names) <= set(columns)), None)
    if chosen is None:
        raise InputError(f"{rows[0].where}: there is no label beside the file's name")
    files, first = [row.file for row in rows], [_text(row, chosen[0]) for row in rows]
    guessed = chosen[0] if chosen is rest and len(rest) == 1 and not rest[0].isdigit() else None
    numbered_classes = output_names and all(map(str.isdigit, output_names))
    if len(chosen) == 1 and (numbered_classes or not any(NUMBER.fullmatch(cell) for cell in first)):
        return Labels(files, in_one_spelling(first), (), groups, guessed, parts)
    is_named = len(chosen) > 1 and not chosen[0].isdigit()
    return Labels(files, _numbers(rows, chosen), tuple(chosen) if is_named else (), groups, guessed, parts)


def _parts(rows: list[Row]) -> np.ndarray | None:
    cells = [[row.cells.get(name, "") for name in PART_COLUMNS] for row in rows]
    unnamed = [row for row, own in zip(rows, cells, strict=True) if not any(map(part_named, own))]
    if 0 < len(unnamed) < len(rows):
        raise InputError(
            f"{unnamed[0].where}: write train, val or test for this file's part, as other rows do"
        )
    return parts_named(cells)


def _one_per_file(rows: list[Row]) -> list[Row]:
    by_file: dict[int, Row] = {}
    for row in rows:
        if (earlier := by_file.setdefault(row.file, row)).cells != row.cells:
            raise InputError(f"{row.where}: this file has other labels in {earlier.where}")
    return [by_file[file] for file in sorted(by_file)]


def _text(row: Row, column: str) -> str:
    if not row.cells.get(column):
        raise InputError(f"{row.where}: column {column} is empty")
    return row.cells[column]


def _numbers(rows: list[Row], columns: Sequence[str]) -> np.ndarray:
    cells = ((row.where, _text(row, column)) for row in rows for column in columns)
    return numbers(cells).reshape(len(rows), -1)
