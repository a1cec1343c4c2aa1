"""`bench speed`: the tables of docs/performance.md."""

import os
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from bench import options
from bench.terminal import print_json, progress_bar, users_code
from toolchain.support.errors import InputError


def command(
    workloads: Annotated[
        list[str] | None,
        Argument(help="Workloads by name, or .net files. [default: all]", show_default=False),
    ] = None,
    threads: Annotated[
        list[int] | None, Option(metavar="N", min=1, help="May be repeated. [default: 1 and 2]")
    ] = None,
    eager: Annotated[bool, Option(help="Time SLAYER, SpikingJelly and snnTorch.")] = True,
    lava: Annotated[bool, Option(help="Time stock Lava, and check the engine against it.")] = True,
    tables: Annotated[
        Literal["engine", "around", "all"], Option(help="The engine and its peers, or what is around it.")
    ] = "engine",
    json: options.Json = False,
) -> None:
    """Time the engine and other simulators side by side, as Markdown. Run it on a quiet machine."""
    needed = "torch", "sklearn", "lava", *("snntorch", "spikingjelly") * eager
    if missing := [module for module in needed if find_spec(module) is None]:
        raise InputError(
            f"the benchmark needs {', '.join(missing)}: run make speed in a clone of snn-toolchain"
        )
    from bench.benchmarks import around
    from bench.benchmarks.tables import tables as engine_tables

    counts = sorted(set(threads or (1, 2)))
    with users_code():
        rows = _race(workloads, counts, eager, lava) if tables != "around" else {}
        costs = around.measure() if tables != "engine" else {}
    if json:
        print_json({"workloads": rows, "around": costs})
    else:
        print(*engine_tables(rows, counts), *[around.table(costs)] * bool(costs), sep="\n\n")


def _race(chosen: list[str] | None, threads: list[int], eager: bool, lava: bool) -> dict[str, Any]:
    from bench.benchmarks.race import measure
    from bench.benchmarks.workloads import WORKLOADS, from_file

    names, rows = chosen or list(WORKLOADS), {}
    if unknown := [name for name in names if name not in WORKLOADS and not Path(name).is_file()]:
        raise InputError(f"{unknown[0]} is neither a file nor one of {', '.join(WORKLOADS)}")
    compiler = os.environ.get("CXX", "clang++" if sys.platform == "darwin" else "g++")
    if not shutil.which(compiler):
        raise InputError(f"the benchmark needs a C++ compiler: install {compiler}, or name another in CXX")
    if find_spec("jax") is None:
        print("JAX, the strongest peer on some workloads, is left out: make speed installs it.")
    with progress_bar("timing", len(names)) as advance:
        for name in names:
            try:
                workload = WORKLOADS[name]() if name in WORKLOADS else from_file(Path(name))
            except InputError as error:
                if name not in WORKLOADS:
                    raise
                print(f"{name} is skipped: {str(error).splitlines()[0]}")
            else:
                rows[name] = measure(workload, threads, eager, lava)
            advance(1)
    return rows
