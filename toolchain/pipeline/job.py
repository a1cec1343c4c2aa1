"""What decides a simulation's result: the model, the data and how the data is encoded."""

import os
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from toolchain.activity import Inputs, Simulation
from toolchain.data import Samples, dark_pixel_ratio, encode, open_data
from toolchain.network import Network
from toolchain.network.graded import for_encoding
from toolchain.network.shapes import shape_text
from toolchain.netx import InputShapeUnknown
from toolchain.options import DataOptions, JobOptions
from toolchain.pipeline.models import Model, open_model
from toolchain.pipeline.outcome import Outcome
from toolchain.pipeline.streams import check_streamable
from toolchain.support.errors import InputError
from toolchain.support.files import public_names

NIR_GRADED_ONE = 256  # the integer that stands for an input of 1.0 to a NIR graph, which records no scale


def open_job(model: str | Path | Network, data: Any, options: JobOptions) -> "Job":
    try:
        opened = open_model(model, options, NIR_GRADED_ONE if options.encode in ("direct", "delta") else 1)
    except InputShapeUnknown as unknown:
        if data is None:
            raise
        found = open_data(data, **DataOptions.among(vars(options)))
        is_one_sample = found.shape[0] != unknown.channels == len(found)  # its channels read as samples
        shape = (len(found), *found.shape, found.steps or 1)[:3] if is_one_sample else found.shape
        return open_job(model, data, replace(options, input_shape=shape))
    network = opened.network
    if options.stream:
        check_streamable(network)
    source = network.interface.data if data is None else data
    if source is None:
        raise InputError(
            f"{opened.name} records no data set of its own: pass --data with a file or "
            f"a folder of samples of shape {shape_text(network.input_shape)}"
        )
    samples = _samples(source, network, options)
    opened = replace(opened, network=for_encoding(network, options.encode))
    return Job(opened, source, options, samples)


def _samples(source: Any, network: Network, options: JobOptions) -> Samples:
    extent: dict[str, Any] = {"steps": options.steps, "stream": options.stream, "most": options.samples}
    samples = open_data(source, network, **DataOptions.among(vars(options)), **extent)
    if options.bit_depth and not samples.are_images:
        raise InputError("--bit-depth is for image files: an array is taken as it is")
    made_for = network.interface.encoding
    if made_for.sample_range and options.encode not in (None, made_for.kind):
        samples = samples.noting(f"The model was trained for {made_for.kind} encoding, not {options.encode}.")
    return _limited(samples, options)


def _limited(samples: Samples, options: JobOptions) -> Samples:
    """The first samples, unless they are sorted by class, when the first would all be of one."""
    if options.samples is None or options.samples >= len(samples):
        return samples
    if options.stream or samples.labels is None or not _is_sorted_by_class(samples.labels):
        return samples.take(np.arange(options.samples))
    remark = f"They are spread evenly over {len(samples):,}, which are sorted by class."
    return samples.take(samples.spread(options.samples)).noting(remark)


def _is_sorted_by_class(labels: np.ndarray) -> bool:
    """Whether there are several classes, and each comes in one run."""
    return labels.ndim == 1 and 1 < len(np.unique(labels)) == 1 + np.count_nonzero(np.diff(labels))


@dataclass(frozen=True, eq=False)
class Job:
    """A loaded model, and samples that are read on demand."""

    model: Model
    source: Any  # of the samples, as `open_data` takes it
    options: JobOptions
    samples: Samples

    def __post_init__(self) -> None:
        self.inputs.read(0, 1)  # input that cannot be encoded is refused now

    @property
    def network(self) -> Network:
        return self.model.network

    def with_steps(self, steps: int | None) -> "Job":
        """A file with a time axis is read again, since the steps decide how it is cut."""
        options, samples = replace(self.options, steps=steps), self.samples
        if samples.steps and isinstance(self.source, str | os.PathLike):
            samples = _samples(self.source, self.network, options)
        return replace(self, options=options, samples=samples)

    @cached_property
    def inputs(self) -> Inputs:
        options, samples = self.options, self.samples
        if samples.are_images:
            samples = replace(samples, read=self._read_noting_darkness)
        return encode(
            samples,
            self.network,
            kind=options.encode,
            steps=options.steps,
            seed=options.seed,
            stream=options.stream,
        )

    @cached_property
    def _dark(self) -> np.ndarray:
        return np.full(len(self.samples), np.nan)

    def _read_noting_darkness(self, indices: np.ndarray) -> np.ndarray:
        images = self.samples.read(indices)
        self._dark[indices] = dark_pixel_ratio(self.samples.as_images(images))
        return images

    def outcome(self, simulation: Simulation, start: int = 0) -> Outcome:
        """Join a simulation of the samples from `start` on with what is known of those samples."""
        part, labels = slice(start, start + simulation.activity.samples), self.samples.labels
        names = np.array(self.samples.names[part], str)
        return Outcome(simulation, names, None if labels is None else labels[part], self._dark[part])

    @property
    def data_name(self) -> str:
        return (
            public_names([self.source])[0] if isinstance(self.source, str | os.PathLike) else "data in memory"
        )

    @property
    def encoding(self) -> str:
        return self.options.encode or self.network.interface.encoding.kind
