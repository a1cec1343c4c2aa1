"""Holding the engine to the reference simulator: every event, and every count."""

from dataclasses import asdict, replace

import numpy as np
from reference import reference_traces

from toolchain import engine
from toolchain.activity import Inputs, Simulation


def assert_matches_reference(network, inputs, steps=None, stream=False, threads=2):
    expected = reference_traces(network, inputs, steps, stream)
    for ours, theirs in zip(engine.trace(network, inputs, steps, stream), expected, strict=True):
        np.testing.assert_array_equal(ours, theirs)
    result = engine.simulate(network, Inputs.of(inputs, steps), stream=stream, threads=threads)
    recount = Simulation.from_traces(network, inputs, expected, 0)
    np.testing.assert_array_equal(result.outputs, recount.outputs)
    np.testing.assert_array_equal(result.synops, recount.synops)
    ours, theirs = asdict(replace(result.activity, overflows=None)), asdict(recount.activity)
    # The engine's ranges also take in the warm-up, and events that are still delayed at the end.
    if any(layer.delay.any() or not layer.neuron.is_resettable for layer in network.layers):
        assert (np.abs(ours.pop("event_ranges")) >= np.abs(theirs.pop("event_ranges"))).all()
    np.testing.assert_equal(ours, theirs)
    return result
