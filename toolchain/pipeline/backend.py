"""What runs a job (the engine, a cluster of engines, or Lava), and the replay that checks the engine."""

import operator
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, fields
from functools import partial, reduce
from pathlib import Path
from typing import Literal

from toolchain import lava_bridge
from toolchain.activity import ProgressBar
from toolchain.lava_bridge import Interpreter, compat
from toolchain.options import BackendOptions
from toolchain.pipeline import shards
from toolchain.pipeline.job import Job
from toolchain.pipeline.outcome import Outcome
from toolchain.pipeline.probes import early_steps
from toolchain.pipeline.result import LavaAgreement
from toolchain.pipeline.trace import trace_file
from toolchain.support.errors import CheckFailed, InputError


@dataclass(frozen=True)
class ReplayOutcome:
    agreement: LavaAgreement | None = None
    not_run: str | None = None  # why there is no agreement
    failure: str | None = None
    seconds: float = 0.0


@dataclass(frozen=True)
class Backend(BackendOptions):
    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.target, self.name) == ("loihi2", "native"):
            raise InputError("--target loihi2 runs through Lava, so --backend native cannot go with it")
        if self.scheduler is not None and (self.name == "lava" or self.trace is not None):
            raise InputError("--scheduler shards the native back end alone, and cannot go with --trace")
        trace = None if self.trace is None else Path(self.trace)
        if trace and (trace.suffix.lower() != ".npz" or trace.is_dir()):
            raise InputError(f"--trace takes the name of a .npz file, not {self.trace}")
        if self.name == "lava" or self.lava_samples:
            compat.require_lava()
        if self.target == "loihi2":
            from toolchain.lava_bridge.loihi2 import require_extension

            require_extension()

    @property
    def name(self) -> Literal["native", "lava"]:
        return self.backend or ("lava" if self.target == "loihi2" else "native")

    def simulate(self, job: Job, progress_bar: ProgressBar) -> Outcome:
        network, inputs, stream = job.network, job.inputs, job.options.stream
        tracing = trace_file(Path(self.trace), network, inputs) if self.trace else nullcontext()
        with tracing as on_trace, progress_bar("Simulating", inputs.samples) as progress:
            if self.scheduler is not None:
                parts = shards.cut(job, self.shard)
                outcomes = dict(shards.simulate_shards(parts, self.scheduler, self.threads, progress))
                return reduce(operator.add, map(outcomes.pop, parts))
            if self.name == "lava":
                simulate = partial(lava_bridge.simulate, source=job.model.netx_file, target=self.target)
            else:
                from toolchain import engine

                simulate = partial(engine.simulate, threads=self.threads, early_steps=early_steps(job))
            return job.outcome(simulate(network, inputs, stream=stream, on_trace=on_trace, progress=progress))

    @contextmanager
    def replaying(self, job: Job) -> Iterator[Callable[[], ReplayOutcome]]:
        """Replay on Lava while the caller does other work. The function yielded waits for the outcome."""
        if why_not := self._why_no_replay:
            yield lambda: ReplayOutcome(not_run=why_not)
            return
        # Leaving ends Lava first, and with it a replay that nobody waits for.
        with (
            lava_bridge.head_start() as lava,
            ThreadPoolExecutor(1) as pool,
            closing(lava) if lava else nullcontext(),
        ):
            yield pool.submit(self._replay, job, lava).result

    @property
    def _why_no_replay(self) -> str | None:
        if self.name == "lava":
            return "Lava is the back end, so there is nothing to compare it with"
        if self.lava_samples == 0:
            return "--lava-samples is 0"
        return None if compat.is_installed() else "Lava is not installed (see bench setup-lava)"

    def _replay(self, job: Job, started: Interpreter | None) -> ReplayOutcome:
        source, stream = job.model.netx_file, job.options.stream
        try:
            replay = lava_bridge.replay(
                job.network, job.inputs, self.lava_samples, source=source, stream=stream, started=started
            )
        except lava_bridge.NotRunnable as reason:
            return ReplayOutcome(not_run=str(reason))
        except CheckFailed as failure:  # what the engine found is still worth saving
            return ReplayOutcome(not_run=str(failure), failure=str(failure))
        agreement = LavaAgreement(*(getattr(replay, key.name) for key in fields(LavaAgreement)))
        mismatch = f"Lava differs in {replay.mismatches:,} outputs, first in {replay.first_mismatch}"
        return ReplayOutcome(agreement, None, mismatch if replay.mismatches else None, replay.seconds)
