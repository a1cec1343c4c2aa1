"""Lava pipelines as users write them, each run with stock netx and with the drop-in.

Lava must not be imported into pytest's process, so `test_dropin` runs this as a script:
`python pipelines.py STEPS NAME...` prints a line of JSON for each pipeline.
"""

import json
import sys
import tempfile
import time
from importlib import metadata
from pathlib import Path

import numpy as np

from toolchain import netx as files
from toolchain.lava_bridge import dropin
from toolchain.network import Cuba, Layer, Network, Projection

# isort: split
from lava.lib.dl import netx as stock
from lava.magma.core.run_conditions import RunSteps
from lava.magma.core.run_configs import Loihi2SimCfg
from lava.proc import io

INTEL = Path(metadata.distribution("lava-dl").locate_file("tests/lava/lib/dl/netx"))
FOLDER = tempfile.TemporaryDirectory()


def feed(port, data):
    io.source.RingBuffer(data=data).s_out.connect(port)


def record(port, steps):
    sink = io.sink.RingBuffer(shape=port.shape, buffer=steps)
    port.connect(sink.a_in)
    return sink


def pilotnet_lif(netx, steps):
    """Frames as steps in the input current, and the steering angle from the last voltage."""
    net = netx.hdf5.Network(net_config=str(INTEL / "gts/pilotnet_lif/network.net"), reset_interval=16)
    frame = np.load(INTEL / "gts/pilotnet_lif/image.npy").astype(int)
    net.in_layer.neuron.du.init = -1
    currents = np.zeros((32, *frame.shape), int)
    currents[0], currents[16] = frame, frame[::-1]
    feed(net.in_layer.neuron.a_in, np.moveaxis(currents, 0, -1))
    voltage = io.sink.Read(buffer=steps)
    voltage.connect_var(net.out_layer.neuron.v)
    return net, voltage


def pilotnet_sdnn(netx, steps):
    net = netx.hdf5.Network(net_config=str(INTEL / "gts/pilotnet_sdnn/network.net"))
    frame = np.load(INTEL / "gts/pilotnet_sdnn/input.npy")[..., 0]
    feed(net.in_layer.neuron.a_in, np.stack([np.roll(frame, shift, 0) for shift in range(4)], axis=-1))
    return net, record(net.out_layer.out, steps)


def part_of_pilotnet(netx, steps):
    net = netx.hdf5.Network(str(INTEL / "gts/pilotnet_sdnn/network.net"), skip_layers=4, num_layers=8)
    feed(net.inp, np.random.default_rng(0).integers(-900, 900, (*net.inp.shape, 5)))
    return net, record(net.out, steps)


def input_as_bias(netx, steps):
    net = netx.hdf5.Network(str(INTEL / "tiny.net"), reset_interval=7, reset_offset=2)
    net.in_layer.neuron.bias_mant.init = np.load(INTEL / "gts/tinynet/input_bias.npy")
    return net, record(net.out, steps)


def small(netx, steps, loop=False, delay=0, bias=0, **options):
    """Its input is 0, 1 and 2, which a binary port takes as spikes."""
    rng, layers = np.random.default_rng(0), []
    for index in range(3):
        sources = (index - 1, index) if loop else (index - 1,)
        projections = (Projection(source, (8,), 2 * rng.integers(-15, 22, (8, 8))) for source in sources)
        layers.append(Layer((8,), Cuba(40, 2000, 200, bias), tuple(projections), delay))
    path = Path(tempfile.mkdtemp(dir=FOLDER.name)) / "small.net"
    files.write(Network((8,), tuple(layers)), path)
    net = netx.hdf5.Network(str(path), **options)
    feed(net.inp, rng.integers(0, 3, (8, steps)))
    return net, record(net.out, steps)


def bias_without_reset(netx, steps):
    return small(netx, steps, bias=25)


def loop_with_reset(netx, steps):
    return small(netx, steps, loop=True, bias=25, reset_interval=2, reset_offset=1)


def delays_and_graded_input(netx, steps):
    return small(netx, steps, delay=np.arange(8) % 3, input_message_bits=16)


def run(pipeline, netx, steps):
    net, sink = pipeline(netx, steps)
    sink.create_runtime(Loihi2SimCfg(select_tag="fixed_pt"))
    start = time.perf_counter()
    sink.run(RunSteps(steps))
    seconds, output = time.perf_counter() - start, sink.data.get()
    sink.stop()
    return net, output, seconds


def compare(name, steps):
    (theirs, expected, stock_s), (ours, output, dropin_s) = (
        run(globals()[name], n, steps) for n in (stock, dropin)
    )
    return {
        "name": name,
        "same_ports": len({(net.inp.shape, net.out.shape, len(net)) for net in (theirs, ours)}) == 1,
        "differing": int((output != expected).sum()),
        "events": int(np.count_nonzero(expected)),
        "counted": int(ours.activity.events[-1].sum()),
        "steps": ours.activity.steps,
        "stock_s": stock_s,
        "dropin_s": dropin_s,
    }


if __name__ == "__main__":
    for name in sys.argv[2:]:
        sys.stdout.write(json.dumps(compare(name, int(sys.argv[1]))) + "\n")
        sys.stdout.flush()
