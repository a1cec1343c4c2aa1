import itertools

import numpy as np
import pytest
from scipy.optimize import brentq

from toolchain.energy import Assumptions
from toolchain.energy.equations import (
    LIF,
    Costs,
    cnn_classical_pj,
    mean_hops,
    nda_lif_pj,
    reuse_across_steps,
    snn_classical_pj,
)

COSTS = Assumptions().costs


def test_the_nda_equation_on_a_case_worked_by_hand():
    # synapses  100 x 0.2 x (20 + 0.03)                        = 400.6
    # neuron    20 + 0.03 + 0.03 + 20 + 0.2 + 0.1 x 0.03 + 20  =  60.263
    # traffic   100 x 0.1 x 3.875 x 3.5                        = 135.625
    energy_pj = nda_lif_pj(COSTS, steps=8, fan_in=100, rate_in=0.2, rate_out=0.1, hops=3.875)
    assert energy_pj == pytest.approx(8 * 596.488, rel=1e-12)


def test_each_cost_enters_the_nda_equation_as_often_as_printed():
    costs = Costs(add=1, compare=1e2, subtract=1e4, multiply=1e6, memory_access=1e8, hop=1e10, spike_access=7)
    energy_pj = nda_lif_pj(costs, steps=2, fan_in=8, rate_in=0.25, rate_out=0.5, hops=3)
    assert energy_pj == 24_10_02_01_02_06


@pytest.mark.parametrize(
    ("steps", "sparsity"), [(1, 0.4391), (2, 0.7440), (4, 0.8819), (6, 0.9242), (8, 0.9444), (16, 0.9734)]
)
def test_the_classical_model_gives_yans_break_even_sparsities(steps, sparsity):
    cnn_pj = cnn_classical_pj(COSTS, fan_in=2395, density=0.45, reuse=216, mer=100)
    fixed = {"steps": steps, "fan_in": 2395, "reuse": reuse_across_steps(216, steps), "mer": 100}
    rate = brentq(lambda r: snn_classical_pj(COSTS, rate_in=r, rate_out=r, **fixed) - cnn_pj, 0, 1)
    assert round(1 - rate, 4) == sparsity


def test_on_the_classical_architecture_a_leak_and_a_graded_event_cost_extra():
    case = {"steps": 3, "fan_in": 10, "rate_in": 0.5, "rate_out": 0.1, "reuse": 4, "mer": 50}
    plain_pj = snn_classical_pj(COSTS, **case)
    assert snn_classical_pj(COSTS, **case, update=LIF) - plain_pj == pytest.approx(3 * (20 + 0.2))
    graded_pj = snn_classical_pj(COSTS, **case, graded_rate_in=0.2)
    assert graded_pj - plain_pj == pytest.approx(3 * 10 * 0.2 * (20 - 4.29 + 0.2))


@pytest.mark.parametrize("mesh", [(8, 4), (1, 1), (3, 5)])
def test_mean_hops_is_the_mean_over_all_pairs_of_tiles(mesh):
    pairs = itertools.product(np.ndindex(mesh), repeat=2)
    assert mean_hops(*mesh) == pytest.approx(np.mean([abs(a - c) + abs(b - d) for (a, b), (c, d) in pairs]))
