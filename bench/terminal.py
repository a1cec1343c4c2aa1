"""What every command prints through: results on standard output, progress on standard error."""

import io
import json
import logging
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, redirect_stdout
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic_core import to_jsonable_python
from rich import progress
from rich.console import Console
from rich.table import Table
from rich.text import Text

from toolchain.support.units import counted, metric_text

if TYPE_CHECKING:
    from toolchain.training.loop import Status, Watch

for stream in "stdout", "stderr":
    if getattr(sys, stream) is None:  # the caller closed it
        setattr(sys, stream, Path(os.devnull).open("w"))  # noqa: SIM115
if isinstance(sys.stdout, io.TextIOWrapper):
    sys.stdout.reconfigure(errors="replace")  # a name that the terminal cannot spell is no reason to fail

# Dask logs a traceback for a lost scheduler, of which the command gives one message.
logging.getLogger("distributed.client").disabled = True

PERCENT = 100
TERMS = {  # by the pattern that finds each
    "T": "T is the number of time steps for which a sample runs.",
    "MER": "MER, the memory external ratio, is the cost of a read from off the chip, in reads on it.",
    "NDA": "An NDA is a neuromorphic dataflow architecture: a chip, like Loihi, that holds its weights.",
    "CA": "A CA is a classical architecture, such as a GPU, which fetches its weights from off the chip.",
    "[Ss]ynops?": "A synop, or synaptic operation, is one event meeting one non-zero weight.",
}


class _ExplainingConsole(Console):
    """Explains each of the `TERMS` below whatever first uses it."""

    explained: ClassVar[set[str]] = set()

    def print(self, *objects: Any, **options: Any) -> None:
        with self.capture() as shown:
            super().print(*objects, **options)
        text, ends_blank = Text.from_ansi(shown.get()).plain, len(objects) > 1 and objects[-1] == ""
        new = [
            t
            for t in TERMS
            if t not in self.explained and re.search(rf"(?<![^\s(]){t}[,.:;)]?\s", f"{text} ")
        ]
        super().print(*objects[: -1 if ends_blank else None], **options)
        if new:
            super().print(" ".join(map(TERMS.__getitem__, new)), style="dim")
            self.explained.update(new)
        if ends_blank:
            super().print()


# Markup is off, so that brackets in a user's file or class names stay text. Style with `rich.text.Text`.
console = _ExplainingConsole(
    markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 110
)


def table(*headings: str, left: int = 1) -> Table:
    """A plain table whose first `left` columns hold words, and the others numbers."""
    plain = Table(box=None, pad_edge=False, header_style="bold")
    for index, heading in enumerate(headings):
        plain.add_column(heading, justify="left" if index < left else "right", overflow="fold")
    return plain


def facts(*rows: tuple[str, str | None]) -> None:
    """Print each text that is not empty beside its label, and then a blank line."""
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold", min_width=8)
    grid.add_column(overflow="fold")
    for label, text in rows:
        if text:
            grid.add_row(label, text)
    console.print(grid, "")


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        console.print(f"WARNING: {warning}", style="bold red", soft_wrap=True)


def users_code() -> AbstractContextManager:
    """A user's model may print, and standard output is for the result alone."""
    return redirect_stdout(sys.stderr)


def print_json(document: Any) -> None:
    print(json.dumps(to_jsonable_python(document), indent=2, allow_nan=False))


@contextmanager
def progress_bar(description: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Yield a function that takes the number of items just finished. Only a terminal shows the bar."""
    if not sys.stderr.isatty():
        yield lambda finished: None
        return
    counters = progress.MofNCompleteColumn(), progress.TimeRemainingColumn()
    columns = progress.BarColumn(), *(counters if total else [progress.TimeElapsedColumn()])
    label = progress.TextColumn("{task.description}", markup=False)
    with progress.Progress(
        label, *columns, console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()
    ) as bar:
        yield partial(bar.advance, bar.add_task(description, total=total))


def print_scores(scores: dict[str, dict[str, float]], measured_on: str) -> None:
    metrics = list(dict.fromkeys(metric for row in scores.values() for metric in row))
    rows = table(f"On {measured_on}", *metrics)
    for name, row in scores.items():
        rows.add_row(name, *(metric_text(metric, row[metric]) if metric in row else "" for metric in metrics))
    console.print(rows)


@contextmanager
def watching() -> Iterator["Watch"]:
    """Show a bar for the epoch in hand, and a line for each one finished, on standard error."""
    with ExitStack() as bar:
        advance, shown = None, 0

        def watch(status: "Status") -> None:
            nonlocal advance, shown
            title = f"{status.stage}, epoch {status.epoch} of {status.epochs}"
            if status.validation_loss is not None:
                bar.close()
                advance, shown = None, 0
                losses = f"loss {status.loss:.4g}, validation loss {status.validation_loss:.4g}"
                print(f"{title}: {losses}", file=sys.stderr, flush=True)
                return
            advance = advance or bar.enter_context(progress_bar(title, PERCENT))
            advance(int(status.done * PERCENT) - shown)
            shown = int(status.done * PERCENT)

        yield watch


def stock_text(beyond_stock: Sequence[str]) -> str:
    return f"Stock netx cannot load it ({beyond_stock[0]})." if beyond_stock else "Stock netx loads it."


def replayed_text(lava: Any, steps: int, layers: int) -> str:
    """How much of a run of so many steps and layers a `LavaAgreement` covers."""
    text = counted(lava.samples, "sample")
    if lava.steps and lava.layers and (lava.steps, lava.layers) != (steps, layers):
        text += f", as far as {counted(lava.steps, 'step')} and {counted(lava.layers, 'layer')}"
        text += " (--lava-samples 1 replays all of it)"
    return text
