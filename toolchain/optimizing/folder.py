"""The folder beside an optimised file: the checkpoint while the search runs, and then the front."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from pydantic_core import to_json

from toolchain import netx
from toolchain.network import Network
from toolchain.optimizing.checkpoint import RECORD
from toolchain.optimizing.result import Cost, Figures
from toolchain.support.files import is_signed, write_whole
from toolchain.support.outputs import guard, json_record, working_in
from toolchain.support.tables import write_csv
from toolchain.sweeps.plot import plot_points

MOST_POINTS = 6
POINTS = [f"point-{number}.net" for number in range(1, MOST_POINTS + 1)]
TABLE, PLOT, RESULT = "front.csv", "front.png", "optimization.json"


@contextmanager
def folder_beside(out: Path, force: bool) -> Iterator[Path]:
    """Held against a second search, and gone again if nothing is left in it."""
    folder = out.with_suffix(".front")
    records = json_record(folder / RESULT, "levers", "front") + json_record(folder / RECORD, "job", "state")
    files = [folder / name for name in (*POINTS, TABLE, PLOT, RESULT, RECORD)]
    with guard("optimize", [out], force), guard("optimize", files, force, records), working_in(folder):
        yield folder


def write_front(folder: Path, figures: Figures, networks: Sequence[Network]) -> None:
    for name, network in zip(POINTS, networks, strict=False):
        netx.write(network, folder / name)
    for name in POINTS[len(networks) :]:
        if is_signed(folder / name, "optimize"):
            (folder / name).unlink()
    rows = [vars(point) | vars(point.cost) for point in figures.front]
    write_csv(folder / TABLE, ["file", "chosen", "score", "loss", *Cost.__annotations__], rows)
    points = [("profiled", p.file + ", chosen" * p.chosen, p.cost.profiled_j, p.score) for p in figures.front]
    points += [("with zero weights read", "", p.cost.with_zero_weights_j, p.score) for p in figures.front]
    plot_points(points, folder / PLOT, score=f"{figures.score} on validation samples")
    write_whole(folder / RESULT, to_json(figures, indent=2))
