"""The engine as a search uses it: on the threads that torch has, which `--threads` sets."""

import numpy as np
import torch

from toolchain import engine
from toolchain.activity import Inputs, Simulation
from toolchain.data import Samples, encode
from toolchain.data.views import binned_for
from toolchain.network import Network


def simulate(network: Network, inputs: Inputs) -> Simulation:
    return engine.simulate(network, inputs, threads=torch.get_num_threads())


def simulate_samples(network: Network, samples: Samples) -> Simulation:
    return simulate(network, encode(binned_for(network, samples), network, is_excerpt=True))


def outputs_of(network: Network, samples: Samples) -> np.ndarray:
    return simulate_samples(network, samples).outputs
