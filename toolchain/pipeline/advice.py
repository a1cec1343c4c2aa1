"""What would save a run most energy. Each kind of advice is one method, which prices it from the counts."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from toolchain.energy import Energies, Energy
from toolchain.energy.fairness import lifeless
from toolchain.energy.savings import Savings
from toolchain.network import INPUT, Layer
from toolchain.pipeline.probes import LEAST_SAMPLES
from toolchain.pipeline.result import Advice
from toolchain.support.units import metric_text, si

if TYPE_CHECKING:
    from toolchain.pipeline.evaluation import Run

MOST_PIECES = 3
LEAST_SHARE = 0.03  # of the energy, below which a saving is not worth a word
OPTIMIZE = "bench optimize MODEL --data PATH --out X.net"
CONVERT = "bench convert CNN --data PATH --target graded --out X.net"


def advise(run: "Run", energy_j: Energies, energy: Energy) -> list[Advice]:
    """The largest savings first. A network that gives no answer needs mending before it needs these."""
    if lifeless(run.network, run.activity, run.outputs, run.outcome.labels) or not energy_j.profiled:
        return []
    adviser = _Adviser(run, energy_j, energy)
    kinds = (
        adviser.empty_input(),
        adviser.fewer_steps(),
        adviser.idle_channels(),
        adviser.graded_events(),
        adviser.heavy_layer(),
        adviser.more_cores(),
        adviser.higher_rate(),
    )
    firsts = (next((advice for advice in kind if advice.share >= LEAST_SHARE), None) for kind in kinds)
    return sorted(filter(None, firsts), key=lambda advice: -advice.saving_j)[:MOST_PIECES]


@dataclass(frozen=True)
class _Adviser:
    run: "Run"
    energy_j: Energies
    energy: Energy

    @cached_property
    def _savings(self) -> Savings:
        return Savings(self.run.network, self.run.activity, self.run.pricing.costs, self.energy.layers)

    @property
    def _hidden(self) -> list[int]:
        """The layers whose width neither the input nor the output fixes."""
        network = self.run.network
        return [
            i
            for i, layer in enumerate(network.layers)
            if layer.projections and i not in network.output_indices
        ]

    def _profiled(self, kind: str, finding: str, remedy: str, saving_j: float) -> Advice:
        return Advice(kind, finding, remedy, saving_j, saving_j / self.energy_j.profiled, "profiled")

    def _static(self, kind: str, finding: str, remedy: str, sample_s: float) -> Advice:
        """`profiled` has no static part, so this comes off the chip's total."""
        chip = self.energy.chip
        saving_j = chip.static_j - chip.static_w * sample_s
        return Advice(kind, finding, remedy, saving_j, saving_j / (chip.total_j or 1), "chip")

    def empty_input(self) -> Iterator[Advice]:
        for found in self.run.findings.probes.empty_firing:
            finding = (
                f"{self.run.network.names[found.layer]} fires at {found.rate:.1%} on empty input. Retrained "
                f"to be silent there, its events would cause {found.needless:.0%} fewer synops."
            )
            saving_j = found.needless * self._savings.of_events(found.layer)
            yield self._profiled("empty input", finding, OPTIMIZE, saving_j)

    def fewer_steps(self) -> Iterator[Advice]:
        findings = self.run.findings
        if fewer := findings.probes.fewer_steps:
            scores = (
                f"{name} is {metric_text(name, value)}, against {metric_text(name, findings.metrics[name])}"
                for name, value in fewer.metrics.items()
            )
            finding = (
                f"After {fewer.steps:,} of the {findings.steps:,} steps, the "
                f"{next(scores, 'answers are already the same')} on these {findings.samples:,} samples."
            )
            saving_j = self._savings.of_steps_after(fewer.steps)
            yield self._profiled("fewer steps", finding, f"--steps {fewer.steps}", saving_j)

    def idle_channels(self) -> Iterator[Advice]:
        network, activity = self.run.network, self.run.activity
        idle, saved_j = {}, {}
        for index in self._hidden:
            synops = network.fan_out(index)
            if activity.samples >= LEAST_SAMPLES:
                synops = synops * activity.events[index]
            if (channels := synops.reshape(len(synops), -1).sum(axis=1) == 0).any():
                idle[index], saved_j[index] = channels, self._savings.of_idle_channels(index, channels)
        if idle:
            worst = max(saved_j, key=saved_j.__getitem__)
            what = _units(network.layers[worst])
            others = sum(int(channels.sum()) for channels in idle.values()) - int(idle[worst].sum())
            finding = (
                f"{idle[worst].sum():,} of the {len(idle[worst]):,} {what} of {network.names[worst]}"
                + f", and {others:,} in other layers," * bool(others)
                + " never fire on these samples or are read by nothing. They can be removed."
            )
            yield self._profiled("idle channels", finding, OPTIMIZE, sum(saved_j.values()))

    def graded_events(self) -> Iterator[Advice]:
        """A converted network records its CNN, and unlike a trained one its neurons do not leak."""
        network, findings, chip = self.run.network, self.run.findings, self.run.pricing.chip
        is_converted = network.interface.cnn and not any(layer.neuron.leaks for layer in network.layers)
        is_still = not (findings.data.stream or findings.data.varies_in_time)
        if is_converted and is_still and findings.steps > 1 and chip.features.graded_events:
            finding = (
                f"This converted CNN takes {findings.steps:,} steps. On {chip.name} it can take one, with "
                "graded events, which carry a value, in place of spikes."
            )
            saving_j = self.energy_j.profiled - self.energy_j.cnn_nda
            yield self._profiled("graded events", finding, CONVERT, saving_j)

    def heavy_layer(self) -> Iterator[Advice]:
        """A layer causes the synops of its own events, and those by which it reads the input."""
        network, savings, hidden = self.run.network, self._savings, self._hidden
        total = int(self.run.counts.layers.synops.sum()) / self.run.activity.samples
        for index in hidden if len(hidden) > 1 else ():  # a lone one causes them all, which is no news
            layer, name = network.layers[index], network.names[index]
            own = [*network.readers(index), *(p for p in layer.projections if p.source == INPUT)]
            if (caused := sum(map(savings.synops, own))) > total / 2 and layer.shape[0] > 1:
                finding = (
                    f"{name} causes {caused / total:.0%} of the synops, in itself or the layers it feeds. "
                    f"The saving is for half its {layer.shape[0]:,} {_units(layer)}, if the score allows."
                )
                yield self._profiled("heavy layer", finding, OPTIMIZE, savings.of_layer(index) / 2)

    def more_cores(self) -> Iterator[Advice]:
        """The work is taken to spread evenly. That is near enough where it at least halves the time."""
        counts, pricing, network = self.run.counts, self.run.pricing, self.run.network
        offered = len(counts.core_step_s)
        cores = min(offered, pricing.max_cores or offered, network.neurons)
        step_s = float(counts.core_step_s.sum()) / cores + counts.barrier_s * network.pace
        if pricing.chosen_objective in ("cores", "sequential") and step_s < counts.step_s / 2:
            finding = (
                f"All {offered:,} cores leak, and the network uses {counts.cores_used:,}. Spread evenly, it "
                f"would finish up to {counts.step_s / step_s:.0f} times as fast."
            )
            sample_s = max(step_s * counts.steps, 1 / (pricing.rate or np.inf))
            yield self._static("more cores", finding, "--objective energy", sample_s)

    def higher_rate(self) -> Iterator[Advice]:
        rate_hz, sample_s = self.energy.chip.rate_hz, self.run.counts.sample_s
        finding = (
            f"At {si(rate_hz, 'Hz')} the chip waits, and leaks, for {1 - rate_hz * sample_s:.0%} of the "
            "time. Give it samples in bursts, and switch it off between them."
        )
        yield self._static("higher rate", finding, f"--rate {1 / sample_s:.6g}", sample_s)


def _units(layer: Layer) -> str:
    return "neurons" if layer.kind == "dense" else "channels"
