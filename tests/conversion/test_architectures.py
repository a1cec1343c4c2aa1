import numpy as np
import pytest
import torch
from architectures import ARCHITECTURES, with_samples

from toolchain import engine, netx
from toolchain.conversion import convert
from toolchain.data import encode, open_data
from toolchain.support.modules import tensors_in

pytestmark = pytest.mark.filterwarnings(
    "ignore::FutureWarning", "ignore::DeprecationWarning", "ignore::UserWarning"
)


def error(outputs, wanted):
    return np.sqrt(np.square(outputs - wanted).mean() / wanted.var(axis=0).mean())


def outputs_of(model, samples):
    return torch.cat([each.flatten(1) for each in tensors_in(model(samples))], 1).detach().numpy()


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_the_written_network_is_close_to_the_model(name, tmp_path):
    model, samples = with_samples(name)
    conversion = convert(model, samples[:32].numpy())
    conversion.save(tmp_path / "model.net")
    network, unseen = netx.read(tmp_path / "model.net"), samples[32:].numpy()
    wanted = outputs_of(model, samples[32:])
    assert error(conversion.graph(unseen), wanted) < (0.04 if name in ("yolo", "eegnet") else 1e-4)
    assert error(engine.simulate(network, encode(open_data(unseen, network), network)).outputs, wanted) < 0.1
