"""`bench optimize` from end to end: open, search within the time, and score the result once."""

import math
import tempfile
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import torch

from toolchain import netx
from toolchain.optimizing.checkpoint import Checkpoint
from toolchain.optimizing.examination import BeyondLimit, Examiner
from toolchain.optimizing.folder import folder_beside, write_front
from toolchain.optimizing.original import Original, open_original
from toolchain.optimizing.parts import ENOUGH_VALIDATION, Parts, thinned
from toolchain.optimizing.result import Optimization
from toolchain.optimizing.search import Search
from toolchain.optimizing.stages import State
from toolchain.optimizing.weights import steps_of
from toolchain.optimizing.workshop import Workshop
from toolchain.options import FOR_OPTIMIZE, NOT_FOR_OPTIMIZE, JobOptions, SearchOptions, accepts
from toolchain.pipeline.backend import Backend
from toolchain.pipeline.pricing import Pricing
from toolchain.support.errors import InputError
from toolchain.support.memory import keeping_freed_memory
from toolchain.support.outputs import check_netx_name
from toolchain.training.loop import Watch
from toolchain.twin.sums import without_denormals

VALIDATED_A_MINUTE = 1.5e10  # synapses x steps x samples
MOST_VALIDATION, MOST_TEST = 3000, 10_000


class Status(NamedTuple):
    """After each turn of the search. Gains are in the cost that it weighs, and losses on validation data."""

    progress: float
    change: str
    gain: float
    loss: float
    best_gain: float | None  # of those within the limit


@accepts(*FOR_OPTIMIZE, without=NOT_FOR_OPTIMIZE)
def optimize(
    model: Any,
    data: Any = None,
    *,
    out: str | Path | None = None,
    force: bool = False,
    lava_samples: int | None = None,
    watch: Callable[[Status], None] = lambda status: None,
    watch_conversion: Watch = lambda status: None,
    **options: Any,
) -> Optimization:
    """The network of least energy within `max_loss`, from anything that `run` or `convert` takes.

    With `out`, it is written there, the front goes into a folder beside it, and a search that was stopped
    resumes. If nothing meets the limit, `CheckFailed` is raised and nothing is written.
    """
    began, asked, pricing = time.perf_counter(), SearchOptions.of(options), Pricing.of(options)
    backend = Backend.of(options | {"target": None, "lava_samples": lava_samples})
    if not (0 < asked.minutes < math.inf and math.isfinite(asked.max_loss)):
        raise InputError("--minutes must be a number above zero, and --max-loss a number")
    with ExitStack() as stack:
        path = Path(out or Path(stack.enter_context(tempfile.TemporaryDirectory()), "optimized.net"))
        check_netx_name(path)
        folder = stack.enter_context(folder_beside(path, force))
        stack.enter_context(_training(JobOptions.of(options).seed, backend.threads))
        original = open_original(model, data, asked.test_data, options, watch_conversion)
        job, original = _job(original, pricing, options), _within_means(original, asked.minutes)
        training, validation, _ = original.parts
        shop = Workshop(original.network, original.teacher, training, validation, pricing)
        examiner = Examiner(original, shop, backend, asked.max_loss)
        checkpoint = Checkpoint(folder, job, original.teacher(training.take(training.spread(8)))[:, :8])
        search = Search(shop, asked.max_loss, asked.allow_graded)
        state = _resumed(checkpoint, force) or search.start()
        seconds = 60 * asked.minutes
        deadline = began + seconds * (1 - state.progress) - min(examiner.seconds_needed, seconds / 2)
        _search(search, state, deadline, checkpoint, watch)
        try:
            optimization, front = examiner.examine(state, path if out else None, began)
        except BeyondLimit:
            checkpoint.remove()
            raise
        if out:
            write_front(folder, optimization.figures, front)
            netx.write(optimization.network, path)
        checkpoint.remove()
    return optimization


def _within_means(original: Original, minutes: float) -> Original:
    """With fewer validation samples, if each check would take much of the time."""
    network, (training, validation, test) = original.network, original.parts
    affordable = VALIDATED_A_MINUTE * minutes / (network.synapses * steps_of(network) + 1)
    count = min(max(int(affordable), ENOUGH_VALIDATION), MOST_VALIDATION)
    detects = network.interface.task == "detection"
    if detects and validation.labels is not None and not validation.labels.any():
        raise InputError("the validation samples hold no event to detect: give data with some in that part")
    parts = Parts(training, thinned(validation, count, detects), thinned(test, MOST_TEST, detects))
    return replace(original, parts=parts)


def _search(
    search: Search, state: State, deadline: float, checkpoint: Checkpoint, watch: Callable[[Status], None]
) -> None:
    start, done = time.perf_counter(), state.progress

    def progress() -> float:
        return done + (1 - done) * (time.perf_counter() - start) / max(deadline - start, 1e-9)

    while state.progress < 1:
        change = search.advance(state, progress)
        checkpoint.save(state)
        stage, best = state.trail[-1], [each.gain for each in state.within(search.limit)]
        watch(Status(min(state.progress, 1), change, stage.gain, stage.loss.points, max(best, default=None)))


def _resumed(checkpoint: Checkpoint, force: bool) -> State | None:
    try:
        return checkpoint.load()
    except InputError:
        if not force:
            raise
        return None


def _job(original: Original, pricing: Pricing, options: dict[str, Any]) -> str:
    """Paths, the time and the threads may differ when a search resumes."""
    free = "minutes", "threads", "test_data", "weights", "profile", "technology", "classical"
    given = sorted((name, str(value)) for name, value in options.items() if name not in free)
    chip = zlib.crc32(f"{pricing.chip.model_dump_json()} {pricing.costs}".encode())
    return ascii((given, [part.digest for part in original.parts], original.network.weights, chip))


@contextmanager
def _training(seed: int, threads: int | None) -> Iterator[None]:
    """Leaves torch's generator and threads as they were."""
    before = torch.get_num_threads()
    with torch.random.fork_rng(devices=[]), keeping_freed_memory(), without_denormals():
        torch.manual_seed(seed)
        torch.set_num_threads(threads or before)
        try:
            yield
        finally:
            torch.set_num_threads(before)
