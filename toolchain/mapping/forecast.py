"""The activity that the mapper plans for, and the time that it would take."""

from dataclasses import replace

import numpy as np

from toolchain.activity import Activity
from toolchain.hardware import Chip
from toolchain.network import Network
from toolchain.profiler.timing import NANO, update_times_s


def assumed_activity(network: Network) -> Activity:
    """Before anything has run, every neuron is taken to fire in one step of ten."""
    events = tuple(np.full(layer.shape, not layer.neuron.is_readout, np.int64) for layer in network.layers)
    return Activity(1, 10, np.ones(network.input_shape, np.int64), events, False, False, None)


def mean_events(activity: Activity) -> int:
    """The events that the average neuron sends in a sample, rounded, and at least 1."""
    events, neurons = (sum(map(total, activity.events)) for total in (np.sum, np.size))
    return max(round(events / neurons / activity.samples), 1)


def smoothed(activity: Activity) -> Activity:
    """With three imagined samples added, so that a mapping made from few samples suits others too.

    In two, each channel's events are spread evenly over its pixels. In the third, all neurons fire alike.
    """

    def smooth(events: np.ndarray, even: float) -> np.ndarray:
        pixels = tuple(range(1, events.ndim))
        return events + 2 * events.mean(axis=pixels, keepdims=True) / activity.samples + even

    return replace(
        activity,
        samples=activity.samples + 3,
        input_events=smooth(activity.input_events, activity.input_events.mean() / activity.samples),
        events=tuple(smooth(events, mean_events(activity)) for events in activity.events),
    )


def neuron_s(network: Network, chip: Chip, activity: Activity) -> list[np.ndarray]:
    """About what each neuron of each layer, flat, takes of its core's time in a mean step, before it sends.

    Word reads depend on the neurons that share the core, so every word is taken to be full.
    """
    time, steps, found = chip.time, activity.samples * activity.steps, []
    for layer, spikes in zip(network.layers, activity.events, strict=True):
        idle_s, firing_s = update_times_s(chip, layer)
        seconds = idle_s + firing_s * spikes.ravel() / steps
        for p in layer.projections:
            words_per_synop = p.weight.size / (chip.packing(p.is_dense) * max(p.nonzero_weights, 1))
            synop_ns = max(time.synop.value, time.word_read_ns * min(words_per_synop, 1))
            seconds += NANO * synop_ns * p.synops_by_target(activity.events_of(p.source)) / steps
        found.append(seconds)
    return found


def send_s(chip: Chip, activity: Activity, messages: np.ndarray) -> np.ndarray:
    """What sending so many messages over the whole run takes of a core's time in a mean step."""
    return NANO * chip.time.message.value * messages / (activity.samples * activity.steps)
