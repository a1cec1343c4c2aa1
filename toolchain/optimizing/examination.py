"""After the search: choose by the validation samples, and then score that one network on the test samples."""

import math
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from toolchain import netx
from toolchain.activity import no_progress
from toolchain.data import Samples
from toolchain.data.metrics import score_samples
from toolchain.data.views import binned_for
from toolchain.mapping.fit import LACKS
from toolchain.network import Network
from toolchain.optimizing.folder import MOST_POINTS, POINTS
from toolchain.optimizing.goal import Loss
from toolchain.optimizing.original import Original
from toolchain.optimizing.result import Cost, Figures, Optimization, Point
from toolchain.optimizing.stages import Stage, State
from toolchain.optimizing.workshop import Workshop
from toolchain.options import JobOptions
from toolchain.pipeline.backend import Backend
from toolchain.pipeline.evaluation import Run
from toolchain.pipeline.job import Job
from toolchain.pipeline.models import Model, open_model
from toolchain.pipeline.run import run_job
from toolchain.support.errors import CheckFailed, InputError

PRICED = 64  # validation samples, on which each point of the front is priced
LAVA_S = 20  # what the default replay takes at most, about


class BeyondLimit(CheckFailed):
    """No network can be handed back."""


class Examiner:
    """It runs the original first, and so knows how much time to keep for the end."""

    def __init__(self, original: Original, shop: Workshop, backend: Backend, limit: float) -> None:
        self.original, self.shop, self.backend, self.limit = original, shop, backend, limit
        test, began = original.parts.test, time.perf_counter()
        self.before = self._run(original.network, test, max_cores=None)
        simulating_s = time.perf_counter() - began
        self._before = Cost.of(self.before)
        if lacking := [text for text in self.before.figures.fit.reasons if text.startswith(LACKS)]:
            raise InputError(
                f"no change of weights lets {shop.pricing.chip.name} run this model. {lacking[0]}"
            )
        pricing_s = time.perf_counter() - began - simulating_s
        self._answers = original.teacher(test) if original.is_cnn else self.before.outputs
        simulating_s *= 1 + (2 * len(shop.validation) + MOST_POINTS * PRICED) / len(test)
        self.seconds_needed = (
            simulating_s + 2 * MOST_POINTS * pricing_s + LAVA_S * (backend.lava_samples != 0)
        )

    def _run(self, model: Network | Model, samples: Samples, replays: bool = False, **pricing: Any) -> Run:
        model = model if isinstance(model, Model) else Model("original", model)
        backend = self.backend if replays else replace(self.backend, lava_samples=0)
        samples = binned_for(model.network, samples)
        job = Job(model, samples, JobOptions(), samples)
        return run_job(job, backend, replace(self.shop.pricing, **pricing), no_progress)

    def examine(self, state: State, path: Path | None, began: float) -> tuple[Optimization, list[Network]]:
        """Also gives the networks of the front. Raises `BeyondLimit` if none meets the limit."""
        shop, parts, chosen = self.shop, self.original.parts, self._choose(state)
        with tempfile.TemporaryDirectory() as scratch:  # what is scored and replayed is the file
            netx.write(self._finished(chosen), file := Path(scratch, path.name if path else "optimized.net"))
            after = self._run(open_model(file, JobOptions()), parts.test, replays=True)
        after.check()
        loss = shop.goal.loss(self._answers, after.outputs, parts.test)
        if shop.goal.has_classes:  # where no answer changed, one more sample might have
            loss = loss._replace(error=max(loss.error, 100 / len(parts.test)))
        warnings = [*self._verdict(loss), *after.figures.warnings]
        stages, cost = _spread(state.front, chosen), Cost.of(after)
        networks, priced = (
            [*map(self._finished, stages)],
            shop.validation.take(shop.validation.spread(PRICED)),
        )
        front = [
            Point(
                name,
                stage.loss.score,
                stage.loss.points,
                Cost.of(self._run(network, priced)),
                stage is chosen,
            )
            for name, stage, network in zip(POINTS, stages, networks, strict=False)
        ]
        is_mapped_so = shop.pricing.objective == "energy"
        figures = Figures(
            path=path,
            score=shop.goal.score_name(parts.test.labels is not None),
            max_loss=self.limit,
            loss=loss.points,
            standard_error=loss.error,
            samples={name: len(part) for name, part in parts._asdict().items()},
            original_metrics=self._original_metrics(),
            metrics=after.findings.metrics,
            before=self._before,
            after=cost,
            gain=self._before.profiled_j / cost.profiled_j,
            gain_with_zero_weights=self._before.with_zero_weights_j / cost.with_zero_weights_j,
            levers=shop.gains_of(chosen),
            best_mapped_j=(
                after if is_mapped_so else after.repriced(objective="energy")
            ).figures.energy.chip.total_j,
            front=front,
            lava=after.findings.lava,
            lava_not_run=after.findings.lava_not_run,
            beyond_stock=netx.beyond_stock(after.network),
            notes=[*self.original.notes, *self._notes(after.network)],
            warnings=warnings,
            seconds=time.perf_counter() - began,
        )
        return Optimization(figures, self.before, after), networks

    def _choose(self, state: State) -> Stage:
        for stage in state.within(self.limit):
            if self.shop.holds_up(stage.draft.network, self.limit):
                return stage
        cores = self.shop.pricing.max_cores
        found = "None that was found fits the chip" + f" in {cores or 0:,} cores" * bool(cores)
        if state.front:
            least = state.front[-1].loss
            found = (
                f"The best that fits loses {least.points:.2f} ± {least.error:.2f} on the validation samples"
            )
        raise BeyondLimit(
            f"no network is safely within a loss of {self.limit:g}, so nothing was written. {found}: "
            f"allow a greater --max-loss, more --minutes{' or more --max-cores' * bool(cores)}"
        )

    def _verdict(self, loss: Loss) -> list[str]:
        """To go back and choose another would be to search on the test samples."""
        text = (
            f"loses {loss.points:.2f} ± {loss.error:.2f} on the test samples, where {self.limit:g} is allowed"
        )
        if loss.at_least > self.limit:
            raise BeyondLimit(
                f"the network that the validation samples chose {text}, so nothing was written: "
                "give --data that is more like the test samples, or a greater --max-loss"
            )
        return [f"It {text}. The excess is within the chance of so few samples."] * (
            loss.points > self.limit + 1e-9
        )

    def _original_metrics(self) -> dict[str, float]:
        return score_samples(self.original.network.interface, self._answers, self.original.parts.test)

    def _finished(self, stage: Stage) -> Network:
        """As it is to be run, with the record of a CNN that has the same channels."""
        network, start = self.shop.probe(stage.draft.network).bill.network, self.original.network
        if not (cnn := start.interface.cnn):
            return network
        pairs = zip(network.layers, start.layers, strict=True)
        shares = [layer.synapses / (before.synapses or 1) for layer, before in pairs]
        cnn = replace(
            cnn, macs=tuple(round(macs * share) for macs, share in zip(cnn.macs, shares, strict=False))
        )
        if network.is_graded:
            cnn = replace(cnn, input_density=())  # it is its own CNN, so each run measures them
        if self.original.is_cnn:
            test, scores = self.original.parts.test, tuple(self._original_metrics().items())
            measured_on = f"{len(test):,} test samples, before thinning"
            cnn = replace(cnn, metrics=scores, measured_on=measured_on, samples_digest=test.digest)
        return replace(network, interface=replace(network.interface, cnn=cnn))

    def _notes(self, network: Network) -> list[str]:
        notes, start = [], self.original.network.interface
        if self.shop.goal.has_classes and start.task is None and self.shop.validation.labels is None:
            notes.append(
                "The outputs were taken for classes. If they are quantities, give --task regression."
            )
        if self.shop.symmetries:
            changes = ", ".join(self.shop.symmetries)
            notes.append(f"Training also used samples that were {changes}, as the original's answers allow.")
        if network.interface.encoding.kind != start.encoding.kind:
            notes.append(
                "The host sends the input in the first step only, and the first layer's current holds it."
            )
        if (step_ms := network.interface.step_ms) != start.step_ms:
            notes.append(f"The host bins events into steps of {step_ms:g} ms, as the file records.")
        return notes


def _spread(front: list[Stage], chosen: Stage) -> list[Stage]:
    """The chosen one, and others at about even ratios of cost, the dearest first."""
    wanted = np.geomspace(front[0].pj, front[-1].pj, MOST_POINTS - 1)
    near = [min(front, key=lambda stage: abs(math.log(stage.pj / pj))) for pj in wanted]
    return [stage for stage in reversed(front) if any(stage is each for each in (chosen, *near))]
