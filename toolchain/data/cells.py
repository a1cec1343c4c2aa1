"""The cells of a CSV file, whether of labels or of a time series: as text, and as numbers."""

import csv
import math
import re
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from toolchain.data.names import plain
from toolchain.support.errors import InputError
from toolchain.support.files import read_lines


def in_one_spelling(names: Sequence[str]) -> np.ndarray:
    """Names that differ only in letter case or in how accents are stored take their commonest form."""
    spelling = {plain(name): name for name, _ in reversed(Counter(names).most_common())}
    return np.array([spelling[plain(name)] for name in names])


NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


def numbers(cells: Iterable[tuple[str, str]], thousands_marks: str = ",") -> np.ndarray:
    """From cells, each after its place in the file. They have decimal points, or all have decimal commas."""
    values, may_be_thousands = array("d"), True
    first_with: dict[str, tuple[str, str]] = {}  # of each mark
    for where, cell in cells:
        written = cell.replace(",", ".").replace("\N{MINUS SIGN}", "-")
        if not (NUMBER.fullmatch(cell) and math.isfinite(value := float(written))):
            raise InputError(f"{where}: {cell!r} is not a number")
        values.append(value)
        if "." in written:
            first_with.setdefault("," if "," in cell else ".", (where, cell))
            may_be_thousands = may_be_thousands and bool(_THOUSANDS.fullmatch(cell))
    for mark in thousands_marks:
        if mark in first_with and (may_be_thousands or len(first_with) > 1):
            where, cell = first_with[mark]
            raise InputError(
                f"{where}: the mark in {cell!r} could be for decimals or thousands. "
                "Write decimal points, commas between cells, and no marks for thousands"
            )
    return np.asarray(values)


def cells_by_line(path: Path, separator: str) -> Iterator[tuple[int, list[str]]]:
    lines = (re.sub(r"^# +", "#", line) for line in read_lines(path))  # NumPy's mark of a header is no column
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return ((reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
