"""A run's result, for reading in a terminal."""

from typing import Any

from bench.terminal import console, facts, replayed_text, table, warn
from toolchain import Run
from toolchain.energy import Assumptions
from toolchain.energy.assumptions import COMPARISON
from toolchain.energy.fairness import cnn_samples_text
from toolchain.energy.figures import ROUNDING, Assumption, ChipEstimate
from toolchain.mapping.fit import CANNOT_RUN
from toolchain.network.shapes import shape_text
from toolchain.pipeline.result import Advice, Result
from toolchain.profiler import HeadlineCounts
from toolchain.support.units import amount, counted, metric_text, si, signed_si

_BACKENDS = {
    ("native", "loihi-sim"): "the native engine",
    ("lava", "loihi-sim"): "Lava's CPU backend",
    ("lava", "loihi2"): "Loihi 2 hardware",
}


def print_run(run: Run) -> None:
    _answers(run.figures)
    _overview(run.figures)
    _layers(run.figures)
    _energies(run.figures)
    facts(
        ("Assumed", comparison_text(run.figures.energy.assumptions)),
        ("Chip", chip_text(run.figures.energy.chip)),
    )
    _ending(run)


def print_energy(run: Run) -> None:
    _answers(run.figures)
    _overview(run.figures)
    _energies(run.figures)
    _gap(run.figures)
    energy = run.figures.energy
    parts = (f"{si(p.least_j, 'J')} to {si(p.most_j, 'J')} on a real {p.kind}" for p in energy.parts)
    facts(
        ("Verdict", " ".join(energy.verdict[1:])),
        ("Parts", f"By MLPerf Tiny, the CNN would use {', and '.join(parts)}." if energy.parts else None),
        ("Assumed", assumptions_text(energy.assumptions, run.pricing)),
        ("Chip", chip_text(energy.chip)),
    )
    _ending(run)


def cores_text(cores: int, chips: int, profile: str) -> str:
    return f"{counted(cores, 'core')} on {counted(chips, profile + ' chip')}"


def fit_text(fit: dict[str, Any], cores: str | None) -> str:
    """From the fields of a `Fit`, and the `cores_text` if it has a mapping."""
    if not fit["fits"]:
        return " ".join(["No.", *fit["reasons"], *[f"It would take {cores}."] * bool(cores), *fit["notes"]])
    custom = "; ".join(fit["custom_microcode"])
    neurons = f"It needs custom microcode for {custom}." if custom else "Its neurons are stock."
    return " ".join([f"Yes: {cores}.", neurons, *fit["notes"]])


def _answers(result: Result) -> None:
    mapping = result.mapping
    chosen = f"objective: {mapping.objective}" if mapping.objective else "from a file"
    cores = f"{cores_text(mapping.cores, mapping.chips, mapping.profile)} ({chosen})"
    if not result.fit.fits:
        console.print(CANNOT_RUN, style="bold red")
    backend = _BACKENDS[result.backend, result.target]
    console.print(f"{result.model.name} on {result.data.name}, run by {backend}\n", style="bold")
    facts(
        ("Same result?", _replay(result)),
        ("Fits?", fit_text(vars(result.fit), cores)),
        ("Less energy?", result.energy.verdict[0]),
    )


def _overview(result: Result) -> None:
    data, timing = result.data, result.timing
    samples = (
        counted(result.samples, "sample") + " as one stream" * data.stream + f", {data.encoding} encoding"
    )
    if data.dark_pixel_ratio is not None:
        samples += f", {data.dark_pixel_ratio:.0%} dark pixels"
    worst = f" ({si(timing.worst_step_s, 's')} at worst)" if timing.worst_step_s else ""
    times = f"{si(timing.step_s, 's')}{worst}: {si(timing.sample_s, 's')} a sample"
    facts(
        ("Data", f"{samples}. {data.note}"),
        ("Model", " ".join(result.model.notes)),
        ("Time", f"T = {counted(result.steps, 'step')} of {times}, latency {si(timing.latency_s, 's')}"),
        ("Drift", None if result.drift is None else f"{result.drift:.1%} by the stream's end"),
        ("Measured", _measured(result)),
        ("Score", _scores(result)),
    )


def _replay(result: Result) -> str:
    lava = result.lava
    if result.failed_check not in (None, result.lava_not_run) and not (lava and lava.mismatches):
        return f"No: {result.failed_check}"
    if lava is None:
        return f"Not checked. The replay was not run: {result.lava_not_run}"
    outcome = (
        "No: Lava's CPU backend DISAGREED on"
        if lava.mismatches
        else "Yes: Lava's CPU backend agreed on every event of"
    )
    text = f"{outcome} {replayed_text(lava, result.steps, len(result.layers))}"
    if lava.rewritten:
        text += f". Stock netx could not load the file as it is ({lava.rewritten[0]})"
    return text


def _measured(result: Result) -> str | None:
    if (board := result.measured) is None:
        return None
    total, static = si(board.total_power_w, "W"), si(board.static_power_w, "W")
    return f"{si(board.step_s, 's')} a step; the board draws {total}, of which {static} is static"


def _scores(result: Result) -> str:
    def listed(metrics: dict[str, float]) -> str:
        return ", ".join(f"{name} {metric_text(name, value)}" for name, value in metrics.items())

    cnn = result.model.cnn
    if result.metrics and cnn and cnn.metrics:
        whose = cnn_samples_text(result.data.is_the_cnns, cnn.measured_on)
        return f"{listed(result.metrics)}\nits CNN{whose}: {listed(cnn.metrics)}"
    return listed(result.metrics)


def _layers(result: Result) -> None:
    def per_sample(counts: HeadlineCounts) -> list[str]:
        totals = counts.spikes, counts.synops, counts.messages, counts.hops
        return [amount(total / result.samples) for total in totals]

    layers = table("Per sample", "shape", "cores", "rate", "spikes", "synops", "messages", "hops", "energy")
    for layer, priced in zip(result.layers, result.energy.layers, strict=True):
        described = layer.name, shape_text(layer.shape), f"{layer.cores:,}", f"{layer.rate:.1%}"
        layers.add_row(*described, *per_sample(layer), si(priced.energy_j.profiled, "J"))
    cores, energy = f"{result.mapping.cores:,}", si(result.energy_j.profiled, "J")
    layers.add_row("total", "", cores, "", *per_sample(result.counts), energy, style="bold")
    console.print(layers, "")


def _energies(result: Result) -> None:
    joules, energy = result.energy_j, result.energy
    chip, once, zeros = energy.chip, energy.constant_input_once, energy.with_zero_weights
    energies = table("Energy per sample", "", "")
    energies.columns[2].justify = "left"
    chip_parts = (
        f"{si(chip.dynamic_j, 'J')} dynamic, {si(chip.static_j, 'J')} static; {si(chip.mean_power_w, 'W')}"
    )
    for label, energy_j, remark in (
        (
            "SNN on a neuromorphic architecture, profiled",
            joules.profiled,
            f"analytical: {si(joules.analytical, 'J')}",
        ),
        ("  if its constant input were weighted only once", once.profiled_j if once else None, ""),
        ("  if its convs' zero weights are read too", zeros.profiled_j if zeros.matters else None, ""),
        ("CNN on a neuromorphic architecture", joules.cnn_nda, ""),
        ("CNN on a classical architecture", joules.cnn_ca, ""),
        ("SNN on a classical architecture", joules.snn_ca, ""),
        (f"Total on {chip.name}, at {si(chip.rate_hz, 'Hz')}", chip.total_j, chip_parts),
        (
            "  if its convs' zero weights are read too",
            zeros.chip_j + chip.static_j if zeros.matters else None,
            "",
        ),
    ):
        if energy_j is not None:
            energies.add_row(label, si(energy_j, "J"), remark)
    console.print(energies, "")


def _gap(result: Result) -> None:
    gap, joules = table("From analytical to profiled", "", "why"), result.energy_j
    gap.columns[2].justify = "left"
    gap.add_row("analytical", si(joules.analytical, "J"), style="bold")
    for cause in result.energy.gap:
        if abs(cause.energy_j) > ROUNDING * joules.analytical:
            gap.add_row(cause.cause, signed_si(cause.energy_j, "J"), cause.why)
    gap.add_row("profiled", si(joules.profiled, "J"), style="bold")
    console.print(gap, "")


def _ending(run: Run) -> None:
    warn(run.figures.warnings[0 if run.figures.fit.fits else 1 :])  # a misfit comes first, and has been said
    if advice := run.figures.advice:
        facts(*((f"Save {si(piece.saving_j, 'J')}", _advice(piece)) for piece in advice))
    if run.folder:
        console.print(f"Report: {run.folder / 'report.html'}", soft_wrap=True)


def _advice(piece: Advice) -> str:
    whole = "the chip's total" if piece.of == "chip" else "the profiled energy"
    return f"About {piece.share:.0%} of {whole}. {piece.finding}\nTry: {piece.remedy}"


def chip_text(chip: ChipEstimate) -> str:
    return (
        f"{chip.description} Trust its estimate within a factor of {chip.uncertainty:g}. "
        "The host's cost of input and output is left out."
    )


def comparison_text(listed: list[Assumption]) -> str:
    return ", ".join(f"{row.name} {row.value}" for row in listed if row.group == COMPARISON)


def assumptions_text(listed: list[Assumption], assumed: Assumptions) -> str:
    """Those behind the verdict. The report lists all, each with its source."""
    technology = assumed.technology_profile
    costs = ", ".join(f"{name.replace('_', ' ')} {cost.value:,g} pJ" for name, cost in technology.energy)
    return f"{comparison_text(listed)}\ntechnology {technology.name}: {costs}"
