"""What advice needs of the data, measured while that is at hand: other steps, and empty input."""

import numpy as np

from toolchain.data import Samples, encode
from toolchain.data.darkness import DARK_BELOW
from toolchain.data.metrics import predicted_classes, score_samples
from toolchain.data.task import has_classes
from toolchain.network import Network
from toolchain.pipeline.job import Job
from toolchain.pipeline.outcome import Outcome
from toolchain.pipeline.result import EmptyFiring, FewerSteps, Probes
from toolchain.support.errors import InputError
from toolchain.support.units import SHARES

LEAST_SAMPLES = 16  # with fewer, an equal score or a silent channel may well be chance
PROBED_SAMPLES = 8
SAME_SHARE, SAME_ERROR = 0.001, 0.01  # what a score may lose and be the same: as a share, and of an error
MOST_KEPT = 2**21  # samples times outputs, up to which the answers after fewer steps are kept

# A probe may take this share of the run's work, and a fixed amount that is small beside a command's start.
SPARE_SHARE, SPARE_WORK = 0.02, 2**33
TRACE_WORK = 800  # reading a neuron's output in a step takes about as long as this many synapses


def probe(job: Job, outcome: Outcome) -> Probes:
    """A stream gets none, since its samples do not start from rest."""
    return Probes() if job.options.stream else Probes(_fewer_steps(job, outcome), _empty_firing(job))


def early_steps(job: Job) -> list[int]:
    """The eighths of T at which the simulation also reads its output, as a shorter run would."""
    network, samples, steps = job.network, job.inputs.samples, job.inputs.steps
    if job.options.stream or not LEAST_SAMPLES <= samples <= MOST_KEPT // network.outputs:
        return []
    if samples * network.output_neurons * TRACE_WORK > _spare_work_a_step(job):
        return []
    eighths = {-(-steps * eighth // 8) for eighth in range(1, 8)}
    return sorted(early for early in eighths if network.interface.readout.first_step < early < steps)


def _spare_work_a_step(job: Job) -> float:
    from toolchain.engine.stepper import work_per_step

    return SPARE_WORK / job.inputs.steps + SPARE_SHARE * job.inputs.samples * work_per_step(job.network)


def _fewer_steps(job: Job, outcome: Outcome) -> FewerSteps | None:
    """The fewest from which on all do as well as the whole run, so that one lucky score is not enough."""
    early, outputs, found = outcome.simulation.early_outputs, outcome.simulation.outputs, None
    interface = job.network.interface
    with np.errstate(over="ignore", invalid="ignore"):
        wanted = score_samples(interface, outputs, job.samples)
        for steps in sorted(early, reverse=True):
            metrics = score_samples(interface, early[steps], job.samples)
            if not (_scores_alike(metrics, wanted) if wanted else _answers_alike(job, early[steps], outputs)):
                break
            found = FewerSteps(steps, {name: metrics[name] for name in ("accuracy", "mse") if name in wanted})
    return found


def _scores_alike(metrics: dict[str, float], wanted: dict[str, float]) -> bool:
    if "mse" in wanted:
        return metrics["mse"] <= wanted["mse"] * (1 + SAME_ERROR) < np.inf
    shares = wanted.keys() & SHARES
    return all(metrics[name] >= wanted[name] - SAME_SHARE for name in shares)


def _answers_alike(job: Job, outputs: np.ndarray, wanted: np.ndarray) -> bool:
    if has_classes(None, job.network.interface.task):
        return bool(np.mean(predicted_classes(outputs) != predicted_classes(wanted)) <= SAME_SHARE)
    return bool(np.square(outputs - wanted).mean() <= SAME_ERROR**2 * wanted.var(axis=0).mean())


def _empty_firing(job: Job) -> tuple[EmptyFiring, ...]:
    """A neuron whose bias fell until it is silent on empty input would send that much less on any sample."""
    from toolchain.engine.stepper import work_per_step

    network, steps = job.network, job.inputs.steps
    affordable = int(_spare_work_a_step(job) / (work_per_step(network) + TRACE_WORK * network.neurons))
    layers = [index for index in range(len(network.layers)) if network.readers(index)]
    if affordable < 2 or not layers:
        return ()
    chosen = job.samples.spread(min(affordable - 1, PROBED_SAMPLES)).tolist()
    on_empty = _sent(network, _empty_input(job, chosen[0]), steps, layers)
    if not (layers := [index for index in layers if on_empty[index].any()]):
        return ()
    needless, caused = np.zeros((2, len(network.layers)))
    for sample in chosen:
        sent = _sent(network, job.inputs.read(sample, sample + 1), steps, layers)
        for index, (events, sizes) in sent.items():
            baseline, fan_out = on_empty[index][1], network.fan_out(index)
            # A graded event that is only made smaller costs what it did.
            lost = np.where(
                sizes <= baseline, events, 0 if network.layers[index].neuron.is_graded else baseline
            )
            needless[index] += np.sum(lost * fan_out)
            caused[index] += np.sum(events * fan_out)
    return tuple(
        EmptyFiring(index, float(on_empty[index][0].mean()) / steps, float(needless[index] / caused[index]))
        for index in layers
        if needless[index]
    )


def _empty_input(job: Job, sample: int) -> np.ndarray:
    """A sample of zeros, if a quarter of this one is nearly that. Otherwise, no input event at all."""
    network, shape = job.network, job.network.input_shape
    no_events = np.zeros((1, *shape, 1), np.int8)
    sizes = np.abs(job.samples.read(np.array([sample])).astype(np.float32))
    if job.encoding == "raw" or np.mean(sizes <= DARK_BELOW * sizes.max()) < 0.25:
        return no_events
    zeros = Samples(["empty"], shape, lambda _: np.zeros((1, *shape), np.float32), noisy=True)
    try:
        return encode(zeros, network, kind=job.encoding, steps=job.inputs.steps, is_excerpt=True).read(0, 1)
    except InputError:  # the model's preprocessing, such as a logarithm, cannot take zeros
        return no_events


def _sent(network: Network, inputs: np.ndarray, steps: int, layers: list[int]) -> dict[int, np.ndarray]:
    """For one sample, each neuron's events and the sum of their sizes, as (2, *shape) for each layer."""
    from toolchain.engine import Stepper

    stepper = Stepper(network)
    sent = {index: np.zeros((2, *network.layers[index].shape), np.int64) for index in layers}
    for piece in stepper.pieces(inputs, steps, False, layers):
        for index, (events, sizes) in sent.items():
            events += np.count_nonzero(piece.traces[index][0], axis=-1)
            sizes += np.abs(piece.traces[index][0]).sum(axis=-1)
    stepper.close()
    return sent
