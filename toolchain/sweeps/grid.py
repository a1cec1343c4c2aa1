"""The sweep itself: simulate what is missing, price every combination, and write the table and the plot."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any, cast, get_args

import numpy as np

from toolchain.activity import ProgressBar, no_progress
from toolchain.network import Network
from toolchain.options import (
    DEFAULT_MODEL,
    EnergyOptions,
    JobOptions,
    MappingOptions,
    Objective,
    WorkerOptions,
    accepts,
)
from toolchain.pipeline import shards
from toolchain.pipeline.backend import Backend, ReplayOutcome
from toolchain.pipeline.evaluation import Run
from toolchain.pipeline.findings import findings_of
from toolchain.pipeline.job import Job, open_job
from toolchain.pipeline.pricing import Pricing
from toolchain.support.errors import CheckFailed, InputError
from toolchain.support.files import public_names
from toolchain.support.outputs import claim, guard
from toolchain.support.tables import write_csv
from toolchain.sweeps.front import Row, mark_front
from toolchain.sweeps.plot import plot_front
from toolchain.sweeps.store import FINGERPRINT_DIGITS, Store, fingerprint

TABLE, PLOT, SIMULATIONS = "sweep.csv", "front.png", "simulations"


@accepts(
    JobOptions, WorkerOptions, MappingOptions, EnergyOptions, without=("profile", "mapping", "objective")
)
def sweep(
    models: Sequence[str | Path | Network],
    data: Any = None,
    *,
    out: str | Path,
    steps: Sequence[int] = (),
    profiles: Sequence[str | Path] = (),
    mappings: Sequence[str | Path] = (),
    mers: Sequence[float] = (),
    force: bool = False,
    check: bool = True,
    progress_bar: ProgressBar = no_progress,
    **options: Any,
) -> list[Row]:
    """A row for each combination. An empty axis is its default, and a mapping is an objective or a file.

    The other options hold for every row. With `check`, a failed check raises `CheckFailed` at the end.
    """
    backend, common, folder = Backend.of(options), Pricing.of(options), Path(out)
    choices = product(_named(_axis(profiles, common.profile)), _named(_axis(mappings, "cores")))
    pricings = {(p_name, m_name): _pricing(common, p, m) for (p_name, p), (m_name, m) in choices}
    checked_mers = [replace(common, mer=mer).mer for mer in _axis(mers, common.mer)]
    named = list(_jobs(_axis(models, DEFAULT_MODEL), data, _axis(steps, None), JobOptions.of(options)))
    for network, pricing in product({job.network: None for _, job in named}, pricings.values()):
        pricing.check_fit(network)
    earlier = [*folder.glob(f"{SIMULATIONS}/{'[0-9a-f]' * FINGERPRINT_DIGITS}*")]
    with claim(folder), guard("sweep", [folder / TABLE, folder / PLOT], force, earlier):
        stores = _simulate([job for _, job in named], folder / SIMULATIONS, backend, progress_bar)
        rows: list[Row] = []
        with progress_bar("Pricing", len(named) * len(pricings)) as progress:
            for (model, job), store in zip(named, stores, strict=True):
                outcome = store.outcome()
                findings = findings_of(
                    job, outcome, backend, ReplayOutcome(not_run="a sweep replays nothing")
                )
                for names, pricing in pricings.items():
                    run = Run(job.network, outcome, findings, pricing)
                    rows += (_row(run.repriced(mer=mer), model, *names) for mer in checked_mers)
                    progress(1)
        mark_front(rows)
        plot_front(rows, folder / PLOT)
        write_csv(folder / TABLE, list(dict.fromkeys(key for row in rows for key in row)), rows)
    if check:
        check_rows(rows)
    return rows


def check_rows(rows: list[Row]) -> None:
    for row in rows:
        if row["failed_check"]:
            raise CheckFailed(f"{row['model']}: {row['failed_check']}")


def _axis(values: Any, default: Any) -> list[Any]:
    """The distinct values, of which a single one need not come in a list."""
    is_single = isinstance(values, str | Path | Network | int | float)
    listed = values.tolist() if isinstance(values, np.ndarray) else values
    return list(dict.fromkeys([values] if is_single else listed)) or [default]


def _named(paths: list[str | Path]) -> Iterator[tuple[str, str | Path]]:
    return zip(public_names(paths), paths, strict=True)


def _pricing(common: Pricing, profile: str | Path, mapping: str | Path) -> Pricing:
    if mapping in get_args(Objective):
        return replace(common, profile=profile, objective=cast(Objective, mapping))
    if not Path(mapping).is_file():
        raise InputError(
            f"the mapping {mapping} is neither a file nor one of {', '.join(get_args(Objective))}"
        )
    return replace(common, profile=profile, mapping=mapping, max_cores=None)


def _jobs(
    models: list[Any], data: Any, steps: list[int | None], common: JobOptions
) -> Iterator[tuple[str, Job]]:
    """Each job, with a name that no other model has."""
    opened = [open_job(model, data, replace(common, steps=steps[0])) for model in models]
    names = [job.model.name for job in opened]
    longer = public_names([f"network{i}" if isinstance(m, Network) else m for i, m in enumerate(models)])
    for name, longer_name, first in zip(names, longer, opened, strict=True):
        name = longer_name if names.count(name) > 1 else name
        yield name, first
        for other in steps[1:]:
            yield name, first.with_steps(other)


def _simulate(jobs: list[Job], folder: Path, backend: Backend, progress_bar: ProgressBar) -> list[Store]:
    """Each job's store, complete. Jobs that would give the same outcome share one."""
    distinct: dict[str, Store] = {}
    keys = [fingerprint(job) for job in jobs]
    for key, job in zip(keys, jobs, strict=True):
        distinct.setdefault(key, Store(folder / key, shards.cut(job, backend.shard)))
    missing = {shard: store for store in distinct.values() for shard in store.missing}
    with progress_bar("Simulating", sum(shard.stop - shard.start for shard in missing)) as progress:
        for shard, outcome in shards.simulate_shards(
            list(missing), backend.scheduler, backend.threads, progress
        ):
            missing[shard].keep(shard, outcome)
    return [distinct[key] for key in keys]


def _row(run: Run, model: str, profile: str, mapping: str) -> Row:
    figures = run.figures
    return {
        "model": model,
        "data": figures.data.name,
        "steps": figures.steps,
        "profile": profile,
        "mapping": mapping,
        "mer": figures.energy.settings.mer,
        "samples": figures.samples,
        **figures.metrics,
        **{f"{name}_j": joules for name, joules in vars(figures.energy_j).items()},
        "total_j": figures.energy.chip.total_j,
        "latency_s": figures.timing.latency_s,
        "energy_delay_js": figures.energy.chip.total_j * figures.timing.latency_s,
        "snn_wins": figures.energy.snn_wins,
        "fits": figures.fit.fits,
        "cores": figures.mapping.cores,
        "chips": figures.mapping.chips,
        "busiest_core_synops": figures.mapping.busiest_core_synops,
        "sample_s": figures.timing.sample_s,
        **vars(figures.counts),
        "overflows": figures.overflows,
        "failed_check": figures.failed_check,
        "warnings": " ".join(figures.warnings),
    }
