"""The networks that are timed, each with seeded input that differs from sample to sample.

- pilotnet-lif: Intel's PilotNet at T = 16, on its camera frame, panned, with noise.
- pilotnet-sigma-delta: Intel's, at 33x100, on the same as a stream of one step a frame.
- mnist: Intel's dense 784-512-512-10 at T = 16, on scikit-learn's digits, enlarged.
- ntidigits: Intel's dense net with axonal delays at T = 3,000, on its recording, shifted in time and channel.
- recurrent: 700-256-20 with a loop and random weights at T = 100, on 5% random spikes.
- satellite, eurosat, seizure: the shipped models, on rendered frames, photographs and filtered noise.
- vgg16-sparse, vgg16-dense: random weights at T = 16, firing at 5% and 25%, on photographs.

These are graded, take one step, and run on photographs:

- resnet18, mobilenetv2: timm's ImageNet models, converted, and raced against the CNNs themselves.
- eurosat-optimized: the shipped thin network.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage
from sklearn import datasets

from toolchain import data, engine, load_model, netx
from toolchain.network import Cuba, Layer, Network, Projection, Subtractive
from toolchain.support.errors import refusing, require
from toolchain.training.architectures import VGG16_BLOCKS

RESNET18, MOBILENETV2 = "resnet18.a1_in1k", "mobilenetv2_100.ra_in1k"


@dataclass(frozen=True)
class Workload:
    network: Network
    inputs: np.ndarray  # (samples, *input shape, steps or 1)
    steps: int
    batches: tuple[int, ...] = (16, 64)  # that the peers try
    stream: bool = False
    cnn: Any = None  # the torch module that the network was converted from


def _intel(name: str) -> Path:
    return Path(str(metadata.distribution("lava-dl").locate_file(f"tests/lava/lib/dl/netx/{name}")))


def _drive(frame: str, samples: int, spread: int) -> np.ndarray:
    """Intel's one camera frame, panned a pixel at a time, with sensor noise."""
    image = np.load(_intel(frame)).squeeze().T
    frames = np.stack([np.roll(image, shift, axis=-1) for shift in range(samples)])
    return (frames + np.random.default_rng(0).integers(-spread, spread + 1, frames.shape))[..., None]


def pilotnet_lif() -> Workload:
    network = netx.read(_intel("gts/pilotnet_lif/network.net"))
    return Workload(network, _drive("gts/pilotnet_lif/image.npy", 128, 2).astype(np.int32), 16, (4, 16))


def pilotnet_sigma_delta() -> Workload:
    network = netx.read(_intel("gts/pilotnet_sdnn/network.net"))
    return Workload(network, _drive("gts/pilotnet_sdnn/input.npy", 256, 1).astype(np.int32), 1, (4, 16), True)


def mnist() -> Workload:
    network = netx.read(_intel("mnist.net"))
    digits = np.pad(
        ndimage.zoom(datasets.load_digits().images[:1024] / 16, (1, 2.5, 2.5), order=1),
        [(0, 0), (4, 4), (4, 4)],
    )
    inputs = data.encode(data.open_data(digits.reshape(-1, 784), network), network, kind="direct")
    return Workload(network, inputs.read(0, inputs.samples), inputs.steps, (256, 1024))


def ntidigits() -> Workload:
    spoken = np.load(_intel("gts/ntidigits/input.npy")).astype(np.int8)
    inputs = np.stack([np.roll(spoken, (sample % 5 - 2, 37 * sample), (0, 1)) for sample in range(64)])
    network = netx.read(_intel("gts/ntidigits/ntidigits.net"))
    return Workload(network, inputs.reshape(64, *network.input_shape, -1), spoken.shape[-1], (64, 256))


def _weights(rng: np.random.Generator, *shape: int) -> np.ndarray:
    return 2 * np.rint(rng.normal(0, 30, shape)).clip(-127, 127).astype(np.int32)


def recurrent() -> Workload:
    """700 inputs, 256 recurrent neurons and 20 outputs: the usual size for Spiking Heidelberg Digits."""
    rng = np.random.default_rng(0)
    into = (
        Projection(-1, (700,), _weights(rng, 256, 700)),
        Projection(0, (256,), _weights(rng, 256, 256) // 4 * 2),
    )
    hidden = Layer((256,), Cuba(1500, 1024, 410), into)
    output = Layer(
        (20,), Cuba(0, 1024, 410, output="voltage"), (Projection(0, (256,), _weights(rng, 20, 256)),)
    )
    spikes = rng.random((1024, 700, 100), np.float32) < 0.05
    return Workload(Network((700,), (hidden, output)), spikes.astype(np.int8), 100, (256, 1024))


def photographs(samples: int, size: int) -> np.ndarray:
    """Crops of scikit-learn's two photographs, as RGB in [0, 1]."""
    rng, photos = np.random.default_rng(0), datasets.load_sample_images().images
    corners = rng.integers(0, 427 - size, (samples, 2))
    crops = [photos[index % 2][y : y + size, x : x + size] for index, (y, x) in enumerate(corners)]
    return np.stack(crops).transpose(0, 3, 1, 2).astype(np.float32) / 255


def vgg16(rate: float) -> Workload:
    """Full width at 64x64 with random weights, each layer's threshold set for `rate` spikes a step."""
    rng, steps = np.random.default_rng(0), 16
    inputs = np.rint(64 * photographs(16, 64) - 32).astype(np.int32)[..., None]
    layers: list[Layer] = []
    events, pool = inputs[:2], (1, 1)
    convs = (width for block in VGG16_BLOCKS for width in (*block, "pool"))
    for width in (*convs, "dense", "dense"):
        if width == "pool":
            pool = (2, 2)
            continue
        shape = events.shape[1:-1]
        if width == "dense":
            into = Projection(-1, shape, _weights(rng, 4096, np.prod(shape) // np.prod(pool)), pool=pool)
        else:
            into = Projection(-1, shape, _weights(rng, int(width), shape[0], 3, 3), padding=(1, 1), pool=pool)
        neuron, events = _firing_at(rate, into, events, steps)
        layers.append(Layer(into.output_shape, neuron, (replace(into, source=len(layers) - 1),)))
        pool = (1, 1)
    readout = Projection(len(layers) - 1, (4096,), _weights(rng, 10, 4096))
    layers.append(Layer((10,), Cuba(output="voltage"), (readout,)))
    return Workload(Network((3, 64, 64), tuple(layers)), inputs, steps, (8,))


def _firing_at(
    rate: float, into: Projection, events: np.ndarray, steps: int
) -> tuple[Subtractive, np.ndarray]:
    threshold = 2000.0
    for _ in range(4):
        neuron = Subtractive(round(threshold), initial=round(threshold / 2))
        network = Network(into.source_shape, (Layer(into.output_shape, neuron, (into,)),))
        (spikes,) = engine.trace(network, events, steps)
        threshold = np.clip(threshold * max(spikes.mean() / rate, 0.1), 1, 2**17 - 1)
    return neuron, spikes


def _encoded(model: str | Path, source: Callable[[Network], object], batches: tuple[int, ...]) -> Workload:
    network = load_model(model)
    inputs = data.encode(data.open_data(source(network), network), network)
    return Workload(network, inputs.read(0, min(inputs.samples, 1024)), inputs.steps, batches)


def pretrained(name: str) -> tuple[Path, Any]:
    """The NetX file of a model of timm's, and that model. It is downloaded and converted once."""
    require("timm", extra="speed")
    import timm

    from toolchain.conversion import convert

    with refusing("its weights could not be had", Exception):  # the hub's client raises many kinds
        cnn: Any = timm.create_model(name, pretrained=True).eval()
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "snn-toolchain")
    path = cache / f"{name}-{metadata.version('snn-toolchain')}.net"
    if not path.exists():
        cache.mkdir(parents=True, exist_ok=True)
        mean, std = cnn.pretrained_cfg["mean"], cnn.pretrained_cfg["std"]
        convert(cnn, photographs(32, 224), mean=mean, std=std).save(path)
    return path, cnn


def _imagenet(name: str, batches: tuple[int, ...]) -> Workload:
    path, cnn = pretrained(name)
    return replace(_encoded(path, lambda _: photographs(32, 224), batches), cnn=cnn)


def _brain_waves(network: Network) -> np.ndarray:
    """Low-pass noise of the spread that the model records."""
    noise = ndimage.gaussian_filter1d(np.random.default_rng(0).normal(size=(1024, *network.input_shape)), 4)
    return noise / noise.std() * np.mean(network.interface.encoding.std)


def from_file(path: Path) -> Workload:
    """A user's network, fed spikes at one step in ten."""
    network = load_model(path)
    steps = network.interface.steps or 32
    spikes = np.random.default_rng(0).random((256, *network.input_shape, steps), np.float32) < 0.1
    return Workload(network, spikes.astype(np.int8), steps)


WORKLOADS: dict[str, Callable[[], Workload]] = {
    "pilotnet-lif": pilotnet_lif,
    "pilotnet-sigma-delta": pilotnet_sigma_delta,
    "mnist": mnist,
    "ntidigits": ntidigits,
    "recurrent": recurrent,
    "satellite": partial(_encoded, "satellite", lambda _: "satellite", (16, 64)),
    "eurosat": partial(_encoded, "eurosat", lambda _: photographs(64, 64), (4, 16)),
    "seizure": partial(_encoded, "seizure", _brain_waves, (64, 256)),
    "vgg16-sparse": partial(vgg16, 0.05),
    "vgg16-dense": partial(vgg16, 0.25),
    "resnet18": partial(_imagenet, RESNET18, (2, 8)),
    "mobilenetv2": partial(_imagenet, MOBILENETV2, (1, 4)),
    "eurosat-optimized": partial(_encoded, "eurosat_optimized", lambda _: photographs(256, 64), (16, 64)),
}
