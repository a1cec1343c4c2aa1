"""Whether a network may run as one stream, and how far its output then drifts."""

from dataclasses import replace
from itertools import takewhile
from typing import TYPE_CHECKING

import numpy as np

from toolchain.activity import Inputs
from toolchain.network import Layer, Network, Readout
from toolchain.support.errors import InputError

if TYPE_CHECKING:
    from toolchain.engine import Stepper

MOST_DRIFT = 0.05
PROBES = 32  # steps of the stream's own input, on which its drift is measured
LOOP_STEPS = 1000  # in which a recurrent layer is taken to forget its past
PIECE_VALUES = 2**20  # of input or output that are held at once


def check_streamable(network: Network) -> None:
    """Refuse a network that was made for separate windows."""
    if _was_converted_or_trained(network) and not _follows_its_input(network):
        raise InputError(
            "the model was converted or trained for separate windows that each start from rest, and in a "
            "stream each sample's state would spoil the next: leave out --stream, or convert the CNN with "
            "--target sigma-delta or graded"
        )


def _was_converted_or_trained(network: Network) -> bool:
    """Both record the range of their samples. Training on raw input records only its learnt readout."""
    interface = network.interface
    if interface.encoding.sample_range:
        return bool(interface.cnn or interface.task)
    is_learnt = interface.readout.offset != Readout.offset
    return bool(interface.task and interface.steps and interface.encoding.kind == "raw" and is_learnt)


def _follows_its_input(network: Network) -> bool:
    """Whether its past should not matter: it keeps no state, or is sigma-delta from end to end."""
    if network.delay_steps or _has_loop(network):
        return False
    neurons = [layer.neuron for layer in network.layers]
    takes_and_gives_levels = not neurons[0].ports and network.output_layer.neuron.is_readout
    is_sigma_delta = all(neuron.codes_changes for neuron in neurons) and takes_and_gives_levels
    return is_sigma_delta or not any(layer.states.any() for layer in network.layers)


def drift(network: Network, inputs: Inputs) -> float | None:
    """The relative error that dropped bits have left at a stream's end, or None if none can add up.

    A sigma-delta event drops its low six bits, and the sums that receive it never get them. The stream's last
    state and a state of rest are both shown some of the stream's own input, with no thresholds and after
    enough steps to empty every delay. Only those bits can then make their outputs differ.
    """
    from toolchain.engine import Stepper

    # Other neurons' memory cannot be told from drift.
    blocks = (network.layers[block.start : block.stop] for block in network.blocks)
    measured = sum(takewhile(lambda block: all(layer.neuron.codes_changes for layer in block), blocks), ())
    if not any(layer.neuron.ports and layer.neuron.is_graded for layer in measured[:-1]):
        return None
    network = Network(network.input_shape, measured)
    exact = replace(network, layers=tuple(map(_without_threshold, measured)))
    streamed, drifted, fresh = Stepper(network), Stepper(exact), Stepper(exact)
    probes, stream_power = _stream(network, streamed, inputs)
    drifted.take_state(streamed)
    settling = [probes[step % PROBES] for step in range(network.delay_steps + 1)]
    settling += settling[-1:] * LOOP_STEPS * _has_loop(network)
    takes_changes = bool(measured[0].neuron.ports)
    error, power, before = 0.0, 0.0, (probes[-1], np.zeros_like(probes[-1]))
    for step, level in enumerate([*settling, *probes]):
        given, wanted = (
            stepper.advance((level - previous if takes_changes else level)[..., None]).astype(float)
            for stepper, previous in zip((drifted, fresh), before, strict=True)
        )
        before = level, level
        if step >= len(settling):
            error, power = error + np.square(given - wanted).sum(), power + np.square(wanted).sum()
    # The greater of the two, since a few steps may happen to leave the output near zero.
    return float(np.sqrt(error / (max(power, stream_power * PROBES) or error or 1)))


def _stream(network: Network, stepper: "Stepper", inputs: Inputs) -> tuple[list[np.ndarray], float]:
    """Run the stream. Gives the input's level at evenly spaced steps, and the output's mean power.

    The level is the input itself for an input layer. Any other layer takes changes, which add up to it.
    """
    steps, takes_levels = inputs.steps, not network.layers[0].neuron.ports
    wanted = np.linspace(0, inputs.samples * steps - 1, PROBES).round().astype(int)
    level, probes, squares = np.zeros(network.input_shape, np.int64), [], 0.0
    count = max(PIECE_VALUES // (max(level.size, network.output_layer.size) * steps), 1)
    for start in range(0, inputs.samples, count):
        batch = inputs.read(start, min(start + count, inputs.samples))
        (output,), _ = stepper.run(batch, steps, stream=True)
        squares += np.square(output, dtype=float).sum()
        batch = np.broadcast_to(batch, (*batch.shape[:-1], steps))
        for step in wanted[(wanted >= start * steps) & (wanted < (start + count) * steps)]:
            sample, within = divmod(step - start * steps, steps)
            if takes_levels:
                probes.append(batch[sample, ..., within].astype(np.int64))
            else:
                probes.append(level + batch[:sample].sum((0, -1)) + batch[sample, ..., : within + 1].sum(-1))
        if not takes_levels:
            level = level + batch.sum((0, -1))
    return probes, squares / (inputs.samples * steps)


def _without_threshold(layer: Layer) -> Layer:
    return replace(layer, neuron=replace(layer.neuron, threshold=0))


def _has_loop(network: Network) -> bool:
    return any(map(network.feedback, range(len(network.layers))))
