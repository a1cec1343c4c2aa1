"""The model to optimise, as a network to start from and a teacher to learn from, with its data."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from toolchain.conversion import convert
from toolchain.conversion.options import conversion_keywords
from toolchain.conversion.sources import as_module, cnn_outputs, load_cnn, open_for
from toolchain.conversion.tracing import WithoutSoftmax
from toolchain.data import Samples, open_data
from toolchain.data.splits import NoSuchPart
from toolchain.network import Network
from toolchain.optimizing.goal import Teacher
from toolchain.optimizing.parts import Parts, parts_of
from toolchain.optimizing.running import outputs_of
from toolchain.options import CnnOptions, DataOptions, JobOptions, flag_of
from toolchain.pipeline.job import Job, open_job
from toolchain.support.errors import CheckFailed, InputError
from toolchain.training.loop import Watch

NOT_FOR_A_CNN = "encode", "spike_exp", "input_shape", "framework", "dt", "reset"


@dataclass(frozen=True)
class Original:
    network: Network  # it records the steps and the encoding that it is run with
    teacher: Teacher
    parts: Parts
    is_cnn: bool  # whether the teacher is
    notes: tuple[str, ...]


def open_original(model: Any, data: Any, test_data: Any, given: dict[str, Any], watch: Watch) -> Original:
    name = str(model).lower() if isinstance(model, str | Path) else ""
    if isinstance(model, nn.Module) or name.endswith((".onnx", ".py")) or ".py:" in name:
        _refuse(given.keys() & NOT_FOR_A_CNN, "a NetX or NIR model")
        return _converted(model, data, test_data, JobOptions.of(given), CnnOptions.of(given), watch)
    _refuse(CnnOptions.among(given).keys() - {"task"}, "a CNN that is to be converted")
    return _spiking(model, data, test_data, JobOptions.of(given), given.get("task"))


def _refuse(misplaced: set[str], kind: str) -> None:
    if misplaced:
        raise InputError(f"{flag_of(min(misplaced))} is for {kind}, and this model is none")


def _converted(
    model: Any, data: Any, test_data: Any, job: JobOptions, cnn: CnnOptions, watch: Watch
) -> Original:
    shape, keywords = cnn.shape, conversion_keywords(cnn)

    def opened(source: Any, part: str | None) -> Samples:
        nonlocal shape  # the first part settles it for the others
        samples = open_for(module, source, shape, job.bit_depth, split=part)
        shape = samples.shape
        return samples

    def logits(samples: Samples) -> np.ndarray:
        with WithoutSoftmax():
            return cnn_outputs(conversion.cnn, samples)

    if data is None:
        raise InputError("a CNN records no data set: pass --data")
    module = as_module(model) if isinstance(model, nn.Module) else load_cnn(str(model), cnn.weights)
    parts = parts_of(data, test_data, opened, job.split, job.samples)
    keywords |= {"seed": job.seed, "watch": watch, "steps": job.steps, "profile": job.profile}
    conversion = convert(module, parts.training, **keywords)
    network = conversion.network
    gives_logits = network.interface.readout.kind != "softmax"
    teacher = logits if gives_logits else partial(outputs_of, network)
    matched = Parts(*(open_data(part, network) for part in parts))
    return Original(network, teacher, matched, gives_logits, conversion.notes)


def _spiking(model: Any, data: Any, test_data: Any, options: JobOptions, task: Any) -> Original:
    def opened(source: Any, part: str | None) -> Samples:
        reading = DataOptions.among(vars(replace(options, split=part)))
        return open_data(source, network, steps=options.steps, **reading)

    data = list(data) if hasattr(data, "__next__") else data  # it is read more than once
    try:
        job = open_job(model, data, replace(options, split=options.split or "train", samples=None))
    except NoSuchPart:
        job = open_job(model, data, replace(options, samples=None))
    network = _as_it_is_run(job, task)
    parts = parts_of(job.source, test_data, opened, options.split, options.samples)
    return Original(
        network, partial(outputs_of, network), parts, False, (*job.model.notes, *job.model.warnings)
    )


def _as_it_is_run(job: Job, task: Any) -> Network:
    """The written file must need no option to give the same, so what it cannot record is refused."""
    interface, samples, steps = job.network.interface, job.samples, job.inputs.steps
    if failure := job.model.check and job.model.check(job.inputs):
        raise CheckFailed(failure)
    if job.encoding == "rate" != interface.encoding.kind and interface.encoding.scales_spikes:
        raise InputError("this model takes values, and its file cannot record --encode rate: leave that out")
    if samples.read_steps is None and samples.steps not in (None, 1, steps):
        raise InputError(
            f"the data has {samples.steps:,} steps of its own: cut it shorter, and leave out --steps"
        )
    interface = replace(
        interface,
        steps=steps,
        encoding=replace(interface.encoding, kind=job.encoding),  # type: ignore[arg-type]
        task=task or interface.task,
        step_ms=samples.step_ms or interface.step_ms,
        bit_depth=samples.bit_depth or interface.bit_depth,
    )
    return replace(job.network, interface=interface)
