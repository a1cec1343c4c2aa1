"""`bench run` from end to end, and pricing a finished run again."""

import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from toolchain.activity import ProgressBar, no_progress
from toolchain.network import Network
from toolchain.options import (
    DEFAULT_MODEL,
    BackendOptions,
    EnergyOptions,
    JobOptions,
    MappingOptions,
    accepts,
)
from toolchain.pipeline.backend import Backend
from toolchain.pipeline.evaluation import Run
from toolchain.pipeline.findings import findings_of
from toolchain.pipeline.folder import FILES, claim_run_folder, load_run, save_run
from toolchain.pipeline.job import Job, open_job
from toolchain.pipeline.pricing import Pricing
from toolchain.pipeline.probes import probe
from toolchain.pipeline.result import Seconds
from toolchain.support.errors import InputError
from toolchain.support.outputs import guard


@accepts(JobOptions, BackendOptions, MappingOptions, EnergyOptions)
def run(
    model: str | Path | Network = DEFAULT_MODEL,
    data: Any = None,
    *,
    out: str | Path | None = None,
    force: bool = False,
    check: bool = True,
    progress_bar: ProgressBar = no_progress,
    **options: Any,
) -> Run:
    """Simulate, replay on Lava, map, count and price, as `bench run` does.

    A run folder is written only if `out` is given. With `check`, a failed check then raises `CheckFailed`.
    """
    began = time.perf_counter()
    backend, pricing = Backend.of(options), Pricing.of(options)
    job = open_job(model, data, JobOptions.of(options))
    pricing.check_fit(job.network)
    _prepare_trace(backend.trace, out, inputs=(data, pricing.mapping))
    with ExitStack() as stack:
        if out is not None:
            stack.enter_context(claim_run_folder(Path(out), force))
        if backend.trace is not None:
            stack.enter_context(guard("run", [Path(backend.trace)], force))
        finished = run_job(job, backend, pricing, progress_bar)
        _finish(finished, began, out)
    if check:
        finished.check()
    return finished


def run_job(job: Job, backend: Backend, pricing: Pricing, progress_bar: ProgressBar) -> Run:
    with backend.replaying(job) as replayed:
        began = time.perf_counter()
        outcome = backend.simulate(job, progress_bar)
        simulating_s, probes = time.perf_counter() - began, probe(job, outcome)
        with progress_bar("Replaying on Lava", None):
            replay = replayed()
    seconds = Seconds(outcome.simulation.seconds, simulating_s if backend.name == "lava" else replay.seconds)
    findings = replace(findings_of(job, outcome, backend, replay), probes=probes)
    return Run(job.network, outcome, findings, pricing, seconds, inputs=job.inputs)


@accepts(MappingOptions, EnergyOptions)
def reprice(
    run: Run | str | Path, *, out: str | Path | None = None, force: bool = False, **options: Any
) -> Run:
    """Price a run or a run folder as if it had been made with these options. The others keep its values."""
    began = time.perf_counter()
    repriced = (run if isinstance(run, Run) else load_run(run)).repriced(**options)
    with ExitStack() as stack:
        if out is not None:
            stack.enter_context(claim_run_folder(Path(out), force))
        _finish(repriced, began, out)
    return repriced


def _prepare_trace(trace: str | Path | None, out: str | Path | None, inputs: tuple[Any, ...]) -> None:
    if trace is None:
        return
    in_use = [Path(path) for path in inputs if isinstance(path, str | Path)]
    in_use += [] if out is None else [Path(out), *(Path(out, name) for name in FILES)]
    if Path(trace).resolve() in map(Path.resolve, in_use):
        raise InputError(f"the run itself uses {trace}: choose another name for --trace")
    Path(trace).parent.mkdir(parents=True, exist_ok=True)  # before the claim, in case it is the run folder


def _finish(run: Run, began: float, out: str | Path | None) -> None:
    seconds = run.figures.seconds  # asking for the figures maps and prices the run, which the total includes
    seconds.total = time.perf_counter() - began
    if out is not None:
        save_run(run, Path(out))
