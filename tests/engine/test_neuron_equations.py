"""Each neuron against its equation, worked in plain Python."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolchain import engine
from toolchain.activity import Inputs
from toolchain.network import INPUT, Cuba, Layer, Network, Projection, SigmaDelta, Subtractive

drives = st.lists(st.integers(-60, 60), min_size=1, max_size=50)


def one_neuron(neuron, weight=1):
    return Network((1,), (Layer((1,), neuron, (Projection(INPUT, (1,), [[weight]]),)),))


def response(neuron, drive):
    return engine.trace(one_neuron(neuron), np.array([[drive]]))[0].ravel().tolist()


@given(drives, st.integers(0, 4096))
def test_leaky_neuron_of_the_satellite_paper(drive, decay):
    """V[t] = beta V[t-1] + input - threshold S[t-1], and S = 1 where V is above the threshold."""
    beta, threshold, voltage, spikes = 1 - decay / 4096, 20 * 64, 0, [0]
    for value in drive:
        voltage = int(beta * voltage) + 64 * value - threshold * spikes[-1]
        spikes.append(int(voltage > threshold))
    assert response(Subtractive(20, voltage_decay=decay), drive) == spikes[1:]


@given(drives)
def test_integrate_and_fire_neuron_of_the_conversion_paper(drive):
    """Fires at or above the threshold, subtracts it, and never sinks below minus the threshold."""
    voltage, spikes = 0, []
    for value in drive:
        voltage += value
        spikes.append(int(voltage >= 20))
        voltage = max(voltage - 20 * spikes[-1], -20)
    assert response(Subtractive(20, inclusive=True, floor=True), drive) == spikes


def test_a_signed_neuron_takes_back_only_what_it_sent():
    assert response(Subtractive(10, signed=True), [12, -8, -30, 0, 40]) == [1, -1, 0, 0, 1]


def test_cuba_fires_above_its_threshold_and_resets_to_zero():
    assert response(Cuba(10), [10, 1, 9, 1, 1]) == [0, 1, 0, 0, 1]


def test_sigma_delta_sends_changes_of_its_relu():
    drive = [4096 * change for change in (5, 1, 1, -20, 14)]
    assert response(SigmaDelta(threshold=2), drive) == [5 * 64, 0, 2 * 64, -7 * 64, 0]


@pytest.mark.parametrize(
    ("neuron", "drive", "overflows", "last"),
    [
        (Cuba(output="voltage"), [2**17 - 1], 0, 2**23 - 64),
        (Cuba(output="voltage"), [2**17 - 1, 1], 1, 2**23 - 1),  # the voltage clips
        (Cuba(output="voltage"), [2**17 + 1], 1, 64 - 2**23),  # the current wraps
        (SigmaDelta(role="output"), [2**22, 2**22], 1, 2**23),
    ],
)
def test_overflow_is_counted(neuron, drive, overflows, last):
    result = engine.simulate(one_neuron(neuron), Inputs.of(np.array([[drive]])))
    assert (result.activity.overflows, result.outputs.item()) == ((overflows,), last)


def test_overflow_that_wraps_back_to_zero_is_counted():
    result = engine.simulate(one_neuron(Cuba(output="voltage"), 64), Inputs.of(np.array([[[2**20]]])))
    assert (result.activity.overflows, result.outputs.item()) == ((1,), 0)
