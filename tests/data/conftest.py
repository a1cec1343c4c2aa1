import numpy as np
import pytest
from PIL import Image

from toolchain.network import INPUT, Cuba, Encoding, Interface, Layer, Network, Projection


@pytest.fixture(scope="session")
def model():
    """Make a one-layer network. Keywords are those of its interface and of its encoding."""

    def make(shape, outputs=2, *, steps=None, task=None, output_names=(), neuron=None, **encoding):
        synapses = Projection(INPUT, shape, np.ones((outputs, np.prod(shape))))
        interface = Interface(steps, Encoding(**encoding), task=task, output_names=output_names)
        return Network(shape, [Layer((outputs,), neuron or Cuba(), [synapses])], interface)

    return make


@pytest.fixture
def pictures(tmp_path):
    """Write 4x4 images under these names, each as bright as its place in the list, and give their folder."""

    def write(*names):
        for index, name in enumerate(names):
            path = tmp_path / "données d'été" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.new("RGB", (4, 4), (index % 256,) * 3).save(path)
        return tmp_path / "données d'été"

    return write
