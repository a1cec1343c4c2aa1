import gc
import tracemalloc
import weakref
from dataclasses import asdict

import numpy as np
import pytest
from random_networks import random_inputs, random_network

from toolchain import engine
from toolchain.activity import Inputs
from toolchain.engine import packing, simulation, stepper
from toolchain.support.errors import InputError


def assert_same(one, other):
    np.testing.assert_equal((one.outputs, one.synops), (other.outputs, other.synops))
    np.testing.assert_equal(asdict(one.activity), asdict(other.activity))


@pytest.mark.parametrize("seed", range(6))
def test_neither_threads_nor_parts_change_a_result(seed):
    network = random_network(seed)
    inputs = Inputs.of(random_inputs(seed, network, samples=11))
    whole = engine.simulate(network, inputs, threads=1)
    assert_same(engine.simulate(network, inputs, threads=4), whole)
    assert_same(
        engine.simulate(network, inputs.part(0, 4)) + engine.simulate(network, inputs.part(4, 99)), whole
    )


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_long_work_is_cut_into_calls_without_a_trace(seed, stream, monkeypatch):
    network = random_network(seed)
    inputs = Inputs.of(random_inputs(seed, network, samples=5, steps=23))
    whole = engine.simulate(network, inputs, stream=stream)
    monkeypatch.setattr(stepper, "CALL_WORK", 5 * stepper.work_per_step(network))
    monkeypatch.setattr(stepper, "COUNTER_STEPS", 30)
    monkeypatch.setattr(simulation, "BATCH_WORK", 1)
    assert_same(engine.simulate(network, inputs, stream=stream), whole)


@pytest.mark.parametrize("seed", range(6))
def test_stepper_takes_steps_as_they_come(seed):
    network = random_network(seed)
    inputs = random_inputs(seed, network, samples=1)
    steps = engine.Stepper(network)
    for _ in range(2):
        outputs = [steps.advance(part) for part in np.split(inputs[0], [1, 2, 7], axis=-1)]
        np.testing.assert_array_equal(np.concatenate(outputs, axis=-1), engine.trace(network, inputs)[-1][0])
        steps.reset()
    once = engine.simulate(network, Inputs.of(inputs)).activity
    np.testing.assert_equal(steps.activity.events, [2 * events for events in once.events])


def test_memory_does_not_hold_the_samples(monkeypatch):
    # Only a batch that happens to end near a page is copied, which more batches would make likelier.
    monkeypatch.setattr(stepper, "readable_past_end", packing.aligned)
    network = random_network(3)
    sample = random_inputs(3, network, samples=1, steps=200)
    tracemalloc.start()
    peaks = []
    for samples in 1_000, 10_000:
        inputs = Inputs(samples, 200, lambda start, stop: sample.repeat(stop - start, axis=0))
        tracemalloc.reset_peak()
        outputs = engine.simulate(network, inputs, threads=1).outputs
        peaks.append(tracemalloc.get_traced_memory()[1] - outputs.nbytes)
        del outputs
    tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


def test_a_dropped_network_frees_its_plan():
    network = random_network(0)
    engine.trace(network, random_inputs(0, network))
    plan = weakref.ref(stepper._prepared[network][0])
    del network
    gc.collect()
    assert plan() is None


def test_a_failure_in_one_thread_is_the_callers(monkeypatch):
    network = random_network(0)
    array = random_inputs(0, network, samples=8)
    monkeypatch.setattr(simulation, "BATCH_WORK", 1)

    def read(start, stop):
        if start > 0:
            raise InputError("unreadable")
        return array[start:stop]

    with pytest.raises(InputError, match="unreadable"):
        engine.simulate(network, Inputs(8, 12, read), threads=2)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [(lambda x: x[:, 1:], "shape"), (lambda x: x / 2, "integers"), (lambda x: x + 2**23, "24 bits")],
)
def test_input_that_the_kernel_cannot_take_is_refused(spoil, message):
    network = random_network(0)
    with pytest.raises(InputError, match=message):
        engine.trace(network, spoil(random_inputs(0, network)))
