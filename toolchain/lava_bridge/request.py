"""What the child interpreter is asked to run, and the files through which it gets input and gives traces."""

import math
from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from toolchain import netx
from toolchain.network import INPUT, Cuba, Network, Resonator, SigmaDelta
from toolchain.network.layers import layers_by_phrase
from toolchain.support.errors import InputError


class NotRunnable(InputError):
    """Lava, or the chip, cannot run this here."""


Source = netx.Loaded | Path | None
"""The NetX file that a network came from, if any."""


class Loading(Enum):
    """How a network gets into Lava. Each value says so in words."""

    ORIGINAL = "stock netx loaded the file itself"
    REWRITTEN = "stock netx loaded the rewrite"
    OUR_NEURONS = "netx was given our additions to Lava's neurons"
    WITHOUT_NETX = "Lava's Processes and our additions were wired without netx"


def choose_loading(network: Network, source: Source) -> tuple[Loading, tuple[str, ...]]:
    """The way that leaves most to stock Lava, and why the more direct ones are closed."""
    if isinstance(source, Path | str):
        source = netx.load(source, spike_exp_of(network), network.input_shape)
    # Graded input may have rescaled the first weights since they were read from the file.
    is_rescaled = any(projection.exponent for projection in network.layers[0].projections)
    if source and not source.findings and not is_rescaled:
        return Loading.ORIGINAL, ()
    if not (lacking := netx.findings_for(network)):
        return Loading.REWRITTEN, _merged(source.findings if source else [])
    # netx delays a layer's input, which equals delaying its output only for the stock neurons.
    has_delays = any(layer.delay.any() for layer in network.layers)
    stock_layers = tuple(replace(layer, neuron=Cuba()) for layer in network.layers)
    has_own_synapses = any(layer.neuron.rounds_each_projection for layer in network.layers)
    is_beyond_netx = has_delays or has_own_synapses or has_resonators(network)
    is_beyond_netx = is_beyond_netx or bool(netx.findings_for(replace(network, layers=stock_layers)))
    loading = Loading.WITHOUT_NETX if is_beyond_netx else Loading.OUR_NEURONS
    return loading, (*_merged(lacking), f"so {loading.value}")


def _merged(findings: list[netx.Finding]) -> tuple[str, ...]:
    """Each reason once, with all the layers that share it."""
    merged = layers_by_phrase((finding.layer, finding.text) for finding in findings)
    return tuple(f"{layers}: {text}" for text, layers in merged.items())


def file_for(network: Network, loading: Loading, source: Source, folder: Path) -> Path:
    """The file that netx loads: the user's, or a rewrite in `folder`."""
    if loading is Loading.ORIGINAL and source:
        return Path(source).absolute()
    if loading is not Loading.WITHOUT_NETX:
        netx.write(network, folder / "network.net")
    return folder / "network.net"


def has_resonators(network: Network) -> bool:
    """netx needs torch for them, and cannot be given a model of ours."""
    return any(isinstance(layer.neuron, Resonator) for layer in network.layers)


def spike_exp_of(network: Network) -> int:
    exponents = (getattr(layer.neuron, "spike_exp", None) for layer in network.layers)
    return next((exponent for exponent in exponents if exponent is not None), SigmaDelta.spike_exp)


@dataclass(frozen=True)
class CpuRequest:
    """Samples run one after another on Lava's clock, one every `period` ticks."""

    network: Network
    loading: Loading
    file: Path  # what netx loads
    folder: Path
    steps: int
    stream: bool
    stock: bool = False  # without the faster conv and delay sums
    records: bool = True
    input_bits: int = 24  # 0 for binary spikes

    @cached_property
    def opens(self) -> dict[int, int]:
        """The tick of step 0 for the input and each layer. Steps are `pace` ticks apart, in a warm-up too."""
        network = self.network
        lead = max(map(network.warm_up, range(len(network.layers)))) * (network.pace - 1)
        return {INPUT: 0} | {index: lead + lag for index, lag in enumerate(network.lags)}

    def step_at(self, source: int, tick: int) -> int | None:
        """The step that a layer takes at a tick, if it takes one. Its warm-up comes before step 0."""
        step, between = divmod(tick - self.opens[source], self.network.pace)
        return None if between else step

    @cached_property
    def period(self) -> int:
        """Separate samples wait for the pipeline to empty, since not all its state can be reset in flight."""
        return self.steps * self.network.pace + (0 if self.stream else max(self.opens.values()))

    @property
    def in_flight(self) -> int:
        """The periods from a sample's first input to its last output."""
        return math.ceil((self.steps * self.network.pace + max(self.opens.values())) / self.period)

    @property
    def input_file(self) -> Path:
        """The current sample, as (steps or 1, *input shape)."""
        return self.folder / "input.npy"

    def trace_file(self, layer: int) -> Path:
        """int32 as (`in_flight`, steps, *shape), used as a ring."""
        return self.folder / f"layer{layer}"

    def trace_offset(self, layer: int, sample: int, step: int = 0) -> int:
        return 4 * self.network.layers[layer].size * (sample % self.in_flight * self.steps + step)

    def read_traces(self, sample: int) -> list[np.ndarray]:
        """Every layer's output, as (1, *shape, steps)."""
        traces = []
        for index, layer in enumerate(self.network.layers):
            offset = self.trace_offset(index, sample)
            values = np.fromfile(self.trace_file(index), np.int32, self.steps * layer.size, offset=offset)
            traces.append(np.moveaxis(values.reshape(self.steps, *layer.shape), 0, -1)[None])
        return traces


@dataclass(frozen=True, eq=False)
class ChipRequest:
    """One run on Loihi 2."""

    network: Network
    file: Path | None  # for netx. A graded network is wired without it
    options: dict[str, Any]  # of netx.hdf5.Network
    events: np.ndarray  # (*input shape, time)
    measured_steps: int | None = None  # if given, the events repeat for this long, under Intel's probes
