"""The papers' tables and figures, computed afresh.

A study is the module of its name in this package, with a function `run(...) -> Study`. That takes
`progress_bar`, and whichever of `model`, `data` and `samples` it has a use for. `FILES` names what it writes.
"""

import inspect
import json
import pkgutil
from dataclasses import asdict, dataclass, field
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from toolchain.activity import ProgressBar, no_progress
from toolchain.support.errors import InputError, require
from toolchain.support.outputs import claim, guard, json_record, staged
from toolchain.support.tables import write_csv

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMAT_VERSION = 1
RECORD = "study.json"


@dataclass(frozen=True)
class Table:
    name: str  # of its CSV file
    title: str
    rows: list[dict[str, Any]]  # by column heading; None is a cell with no figure

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(column for row in self.rows for column in row))


@dataclass(frozen=True)
class Finding:
    """A published claim, beside what was measured here."""

    claim: str
    paper: str
    ours: str
    verdict: str  # such as "agrees" or "differs"


@dataclass(frozen=True)
class Study:
    title: str
    tables: list[Table]
    findings: list[Finding]
    notes: list[str]
    figures: dict[str, "Figure"] = field(default_factory=dict)  # by the name of the PNG file

    def as_dict(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "title": self.title,
            "tables": {table.name: {"title": table.title, "rows": table.rows} for table in self.tables},
            "findings": [asdict(finding) for finding in self.findings],
            "notes": self.notes,
        }

    def save(self, folder: Path) -> None:
        """Write a CSV file per table, a PNG per figure, and study.json."""
        tables, figures = [f"{t.name}.csv" for t in self.tables], [f"{name}.png" for name in self.figures]
        with staged(folder, [*tables, *figures, RECORD]) as scratch:
            for name, table in zip(tables, self.tables, strict=True):
                write_csv(scratch / name, table.columns, table.rows)
            for name, figure in zip(figures, self.figures.values(), strict=True):
                figure.savefig(scratch / name, dpi=150)
            (scratch / RECORD).write_text(json.dumps(self.as_dict(), indent=2, allow_nan=False))


def run_study(
    name: str,
    progress_bar: ProgressBar = no_progress,
    *,
    out: Path | None = None,
    force: bool = False,
    **options: Any,
) -> Study:
    """Run a study by name, and save it in `out`. An option that is None is left to the study."""
    names = [module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_")]
    if name not in names:
        raise InputError(f"there is no study {name!r}: choose from {', '.join(names)}")
    if name != "satellite":  # the others run a CNN
        require("torch", extra="torch")
    module = import_module(f"{__name__}.{name}")
    taken = inspect.signature(module.run).parameters
    options = {key: value for key, value in options.items() if value is not None}
    if unused := [key for key in options if key not in taken]:
        raise InputError(f"the {name} study takes no --{unused[0]}")
    options["progress_bar"] = progress_bar
    if out is None:
        return module.run(**options)
    earlier = json_record(out / RECORD, "format_version", "tables", "findings")
    with claim(out), guard("study", [out / file for file in (*module.FILES, RECORD)], force, earlier):
        study = module.run(**options)
        study.save(out)
    return study
