"""`bench optimize`: the same network at less energy."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import toolchain
from bench import options
from bench.terminal import (
    console,
    facts,
    print_json,
    replayed_text,
    stock_text,
    table,
    users_code,
    warn,
    watching,
)
from toolchain.options import FOR_OPTIMIZE, NOT_FOR_OPTIMIZE
from toolchain.support.units import SCORES, metric_text, si

if TYPE_CHECKING:
    from toolchain.optimizing.optimizer import Status
    from toolchain.optimizing.result import Cost, Figures

_HEADINGS = "profiled", "with zeros", "chip's total", "CNN as thin", "cores", "T", "neurons", "weights"


@options.flags(*FOR_OPTIMIZE, without=NOT_FOR_OPTIMIZE)
def command(
    model: Annotated[
        str,
        Argument(help="A built-in model, a .net, .nir or .onnx file, or FILE.py:FACTORY.", metavar="MODEL"),
    ],
    out: Annotated[Path, Option(help="The NetX file to write. The front goes into NAME.front beside it.")],
    data: options.Data = None,
    samples: Annotated[int | None, Option(min=1, metavar="N", help="Train on at most this many.")] = None,
    lava_samples: Annotated[
        int | None, Option(min=0, metavar="N", help="Test samples to replay on Lava. [default: the first]")
    ] = None,
    force: options.Force = False,
    json: options.Json = False,
    **given: Any,
) -> None:
    """Find the network of least energy that loses no more than you allow. Run it again to resume."""
    options.require_torch_for(model)
    with users_code(), watching() as watch:
        found = toolchain.optimize(
            model,
            data,
            out=out,
            force=force,
            samples=samples,
            lava_samples=lava_samples,
            watch=_print_status,
            watch_conversion=watch,
            **given,
        )
    if json:
        print_json(found.figures)
    else:
        _show(found.figures, len(found.network.layers), out)


def _print_status(status: "Status") -> None:
    best = "none" if status.best_gain is None else f"{status.best_gain:.2f}"
    print(
        f"{status.progress:4.0%}  {status.change:18}  {status.gain:5.2f} times less, "
        f"loss {status.loss:5.2f}; best within the limit: {best}",
        file=sys.stderr,
        flush=True,
    )


def _cells(cost: "Cost") -> list[str]:
    joules = cost.profiled_j, cost.with_zero_weights_j, cost.chip_total_j, cost.cnn_nda_j
    counts = cost.cores, cost.steps, cost.neurons, cost.weights
    return [*(si(each, "J") for each in joules), *(f"{each:,}" for each in counts)]


def _show(figures: "Figures", layers: int, out: Path) -> None:
    front = table("On validation samples", "loss", *_HEADINGS)
    for point in figures.front:
        front.add_row(point.file + " (chosen)" * point.chosen, f"{point.loss:.2f}", *_cells(point.cost))
    names = [name for name in SCORES if name in figures.metrics]
    test = table(f"On {figures.samples['test']:,} test samples", *names, *_HEADINGS)
    for name, metrics, cost in (
        ("original", figures.original_metrics, figures.before),
        ("optimised", figures.metrics, figures.after),
    ):
        test.add_row(name, *(metric_text(each, metrics[each]) for each in names), *_cells(cost))
    console.print(front, "")
    console.print(test, "")
    after, lava = figures.after, figures.lava
    replay = f"Not replayed: {figures.lava_not_run}."
    if lava:
        replay = f"It agrees on every event of {replayed_text(lava, after.steps, layers)}."
    unit = "hundredths" if "R²" in figures.score else "points"
    levers = sorted(figures.levers.items(), key=lambda lever: -lever[1])
    facts(
        (
            "Energy",
            f"{figures.gain:.3g} times less, or {figures.gain_with_zero_weights:.3g} times on a chip that "
            "reads a conv's zero weights too.",
        ),
        (
            "Loss",
            f"{figures.loss:.2f} ± {figures.standard_error:.2f} {unit} of {figures.score}, where "
            f"{figures.max_loss:g} is allowed. The search never saw these samples.",
        ),
        ("Levers", ", ".join(f"{name} {gain:.2f}" for name, gain in levers) or "None saved anything."),
        (
            "CNN",
            f"A CNN with the same channels and weights uses {si(after.cnn_nda_j, 'J')} on this architecture, "
            f"and {si(after.cnn_ca_j, 'J')} on a classical one.",
        ),
        (
            "Mapping",
            f"With --objective energy the chip's total is {si(figures.best_mapped_j, 'J')}."
            * (figures.best_mapped_j < after.chip_total_j),
        ),
        ("Lava", replay),
        ("netx", stock_text(figures.beyond_stock)),
        ("Notes", " ".join(figures.notes)),
    )
    warn(figures.warnings)
    console.print(f"Wrote {out}, and the front in {out.with_suffix('.front')}", soft_wrap=True)
