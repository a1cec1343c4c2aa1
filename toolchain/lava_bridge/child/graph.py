"""From a job to running Lava Processes: loaded by netx where it can, and otherwise wired from the network."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from lava.lib.dl import netx
from lava.magma.core.run_configs import Loihi2SimCfg
from lava.proc.conv.models import PyConvModelFixed
from lava.proc.conv.process import Conv
from lava.proc.dense.models import PyDelayDenseModelBitAcc, PyDenseModelBitAcc
from lava.proc.dense.process import DelayDense, Dense
from lava.proc.lif.models import PyLifModelBitAcc
from lava.proc.lif.process import LIF
from lava.proc.sdn.models import PyDeltaModelFixed, PySigmaDeltaModelFixed, PySigmaModelFixed
from lava.proc.sdn.process import Delta, Sigma, SigmaDelta

from toolchain import network
from toolchain.lava_bridge.child import additions, sums, windows
from toolchain.lava_bridge.child.additions import Relay, scaled
from toolchain.lava_bridge.job import Job, Route, spike_exp_of
from toolchain.network import INPUT, STATE_BITS, STATE_SHIFT, Layer, Projection, Shape, as_grid

# What `select_tag="fixed_pt"` selects. Naming them spares Lava's search, which runs whole folders of modules.
MODELS = {
    Conv: PyConvModelFixed,
    Dense: PyDenseModelBitAcc,
    DelayDense: PyDelayDenseModelBitAcc,
    LIF: PyLifModelBitAcc,
    Delta: PyDeltaModelFixed,
    Sigma: PySigmaModelFixed,
    SigmaDelta: PySigmaDeltaModelFixed,
    Relay: additions.RelayModel,
    windows.Feed: windows.FeedModel,
}
CHANNEL_SLOTS = 4  # Lava's default of 64 only costs memory: a channel never holds more than a step


@dataclass
class Graph:
    models: dict[Any, Any] = field(default_factory=dict)  # for each Process
    containers: list[Any] = field(default_factory=list)  # netx's, which compute nothing
    neurons: list[Any] = field(default_factory=list)  # for each layer
    senders: list[Any] = field(default_factory=list)  # for each layer: what sends its output, after any delay

    def add(self, process: Any, model: Any = None) -> Any:
        self.models.setdefault(process, model or MODELS[type(process)])
        return process

    def relay(self, ports: list[Any], shape: Shape, **options: Any) -> Any:
        relay = self.add(Relay(ports[0].shape, shape, **options))
        relay.a_in.connect_from(ports)
        return relay


def start(job: Job) -> Any:
    """Compile the job and start its processes. Running the Process returned runs them all."""
    graph = Graph()
    feed = (_assemble if job.route is Route.ASSEMBLED else _load)(graph, job)
    models = graph.models
    if job.records:
        for index, (neuron, sender) in enumerate(zip(graph.neurons, graph.senders, strict=True)):
            models[neuron] = windows.gated(models[neuron], job, index)
            models[sender] = windows.recorded(models[sender], job, index)
        models = {process: windows.restarting(model, job) for process, model in models.items()}
    if not job.stock:
        sums.install()
    models |= dict.fromkeys(graph.containers, netx.hdf5.PyNetworkModel)
    config = Loihi2SimCfg(select_tag="fixed_pt", exception_proc_model_map=models)
    feed.create_runtime(config, compile_config={} if job.stock else {"pypy_channel_size": CHANNEL_SLOTS})
    return feed


def _load(graph: Graph, job: Job) -> Any:
    if job.route is Route.TAUGHT:
        _teach_netx(graph, job)
    loaded = netx.hdf5.Network(
        str(job.file),
        input_message_bits=job.input_bits,
        input_shape=as_grid(job.network.input_shape)[::-1],
        spike_exp=spike_exp_of(job.network),
    )
    if len(loaded) != len(job.network.layers):
        raise ValueError(f"netx finds {len(loaded)} layers in the file, not {len(job.network.layers)}")
    for block in loaded.layers:
        for process in block.procs.members:
            graph.add(process)
    graph.containers = [loaded, *loaded.layers]
    graph.neurons = graph.senders = [block.neuron for block in loaded.layers]
    entry = loaded.inp if job.network.layers[0].projections else loaded.in_layer.neuron.a_in
    feed = graph.add(windows.Feed(job, entry.shape))
    feed.s_out.connect(entry)
    return feed


def _teach_netx(graph: Graph, job: Job) -> None:
    """netx asks for each layer's neuron in turn, and knows no answer for a type of ours."""
    stock, layers = netx.hdf5.Network.get_neuron_params, iter(job.network.layers)

    def get_neuron_params(config: Any, **options: Any) -> dict[str, Any]:
        layer = next(layers)
        ours = {"neuron_proc": lambda shape, **_: _neurons(graph, layer, shape, STATE_SHIFT)}
        return (stock(config, **options) or ours) | {"num_message_bits": STATE_BITS}

    netx.hdf5.Network.get_neuron_params = staticmethod(get_neuron_params)


def _assemble(graph: Graph, job: Job) -> Any:
    feed = graph.add(windows.Feed(job, job.network.input_shape[::-1]))
    ports, lags = {INPUT: feed.s_out}, {INPUT: 0} | dict(enumerate(job.network.lags))
    for index, layer in enumerate(job.network.layers):
        shape = layer.shape[::-1]
        is_scaled = any(projection.exponent for projection in layer.projections)
        neurons = _neurons(graph, layer, shape, 0 if is_scaled else STATE_SHIFT)
        ports[index] = neurons.s_out  # a recurrent loop comes before the axonal delay
        drives = [
            _synapses(graph, layer, p, ports[p.source], wait=max(lags[index] - lags[p.source] - 1, 0))
            for p in layer.projections
        ] or [feed.s_out]
        neurons.a_in.connect_from(_scaled_sum(graph, layer, drives) if is_scaled else drives)
        delay = layer.spread(layer.delay)
        sender = graph.relay([neurons.s_out], shape, delay=delay) if delay.any() else neurons
        ports[index] = sender.s_out
        graph.neurons.append(neurons)
        graph.senders.append(sender)
    return feed


def _neurons(graph: Graph, layer: Layer, shape: Shape, input_shift: int) -> Any:
    neuron = layer.neuron
    each = {name: additions.reshaped(layer.spread(v), shape).copy() for name, v in neuron.parameters.items()}
    if isinstance(neuron, network.SigmaDelta):
        if neuron.role == "output":
            return graph.add(Sigma(shape=shape))
        kind = Delta if neuron.role == "input" else partial(SigmaDelta, bias=each["bias"])
        process = kind(shape=shape, vth=each["threshold"], spike_exp=neuron.spike_exp, state_exp=STATE_SHIFT)
        process.vth.shape = shape  # Lava declares one threshold, and its model works with one per neuron
        return graph.add(process)
    process = LIF(
        shape=shape,
        du=each["current_decay"] - 1,
        dv=each["voltage_decay"],
        vth=each["threshold"],
        bias_mant=each["bias"],
        bias_exp=STATE_SHIFT,
        neuron=neuron,
        initial=each.get("initial"),
        current_bias=each["current_bias"],
        input_shift=input_shift,
    )
    is_cuba = isinstance(neuron, network.Cuba)
    return graph.add(process, additions.CubaModel if is_cuba else additions.SubtractiveModel)


def _synapses(graph: Graph, layer: Layer, projection: Projection, events: Any, wait: int) -> Any:
    """The port that gives the projection's sums. A path shorter than the longest waits for it."""
    if projection.is_dense:
        synapses = Dense(weights=projection.weight, num_message_bits=STATE_BITS)
        graph.add(synapses, additions.UnclippedDenseModel)
    else:
        synapses = Conv(
            weight=projection.weight[:, :, ::-1, ::-1].transpose(0, 3, 2, 1),
            input_shape=projection.pooled_grid[::-1],
            groups=projection.groups,
            num_message_bits=STATE_BITS,
            **{name: getattr(projection, name)[::-1] for name in ("stride", "padding", "dilation")},
        )
        is_whole_drive = len(layer.projections) == 1 and not projection.exponent
        graph.add(synapses, None if is_whole_drive else additions.UnwrappedConvModel)
    if wait or projection.pool != (1, 1) or events.shape != synapses.s_in.shape:
        events = graph.relay(
            [events], synapses.s_in.shape, transform=partial(_pooled, projection), delay=wait
        ).s_out
    events.connect(synapses.s_in)
    shape = layer.shape[::-1]
    return synapses.a_out if synapses.a_out.shape == shape else graph.relay([synapses.a_out], shape).s_out


def _pooled(projection: Projection, events: np.ndarray) -> np.ndarray:
    image, (rows, columns) = events.reshape(as_grid(projection.source_shape)), projection.pool
    _, height, width = projection.pooled_grid
    return np.sum(
        [image[:, y::rows, x::columns][:, :height, :width] for y, x in np.ndindex(rows, columns)], 0
    )


def _scaled_sum(graph: Graph, layer: Layer, drives: list[Any]) -> Any:
    """The sums in the state's own units: added at the finest of their scales, and then rounded once."""
    shift = 0 if isinstance(layer.neuron, network.SigmaDelta) else STATE_SHIFT
    exponents = [shift + projection.exponent for projection in layer.projections]
    finest, shape = min(0, *exponents), layer.shape[::-1]
    aligned = [
        graph.relay([drive], shape, transform=partial(scaled, exponent=exponent - finest)).s_out
        for drive, exponent in zip(drives, exponents, strict=True)
    ]
    return graph.relay(aligned, shape, transform=partial(scaled, exponent=finest)).s_out
