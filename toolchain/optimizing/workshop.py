"""All that a search asks of the data and of the chip. It holds no test sample."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from toolchain import netx
from toolchain.activity import Inputs, Simulation
from toolchain.data import Samples
from toolchain.floating import Quantiser
from toolchain.hardware.capacity import DoesNotFit
from toolchain.mapping.formats import number_faults
from toolchain.network import Network
from toolchain.optimizing.goal import Goal, Loss, Teacher
from toolchain.optimizing.lessons import Batch, Lessons
from toolchain.optimizing.luck import widening
from toolchain.optimizing.prices import Bill, bill_of
from toolchain.optimizing.running import simulate, simulate_samples
from toolchain.optimizing.stages import Stage
from toolchain.optimizing.student import Student, twin_of
from toolchain.optimizing.survey import Survey, moments, survey
from toolchain.optimizing.symmetries import CHANGES, symmetries
from toolchain.optimizing.weights import Draft, steps_of
from toolchain.pipeline.pricing import Pricing
from toolchain.training.loop import device_of
from toolchain.training.recipe import Training
from toolchain.twin import Twin

BATCH, SURVEY_BATCH, PROBED = 32, 8, 256  # samples, at most
SURVEYED = 3  # times the samples that are probed, since a few close calls make up most of a harm
PLENTY = 5000  # training samples
BATCH_UPDATES, PROBED_UPDATES = 2**24, 2**26  # neurons x steps x samples, at most


class Probe(NamedTuple):
    """How a network does on a few training samples, in integers."""

    misfit: float
    bill: Bill
    overflows: int


class Workshop:
    def __init__(
        self, original: Network, teacher: Teacher, training: Samples, validation: Samples, pricing: Pricing
    ) -> None:
        self.original, self.validation, self.pricing = original, validation, pricing
        self.quantiser, self._device = Quantiser(pricing.chip.formats), device_of(Training())
        self._answers = teacher(validation)
        self.goal = Goal.of(original, self._answers, validation.labels)
        self.lessons = Lessons(training, original, partial(self.goal.targets, teacher))
        self._validating = Lessons(validation, original, lambda part: np.zeros((len(part), 0)))
        # Data with a time axis of its own is run for all of it, whatever the model records.
        self.has_recordings = training.read_steps is not None
        self.steps_may_change = training.steps in (None, 1) or self.has_recordings
        count = np.clip(PROBED_UPDATES // _updates(original), 8 * SURVEY_BATCH, PROBED)
        self._probing = Lessons(training.take(training.spread(count)), original, self.lessons.targets)
        inputs = self._probed(original)[0]
        self.is_held = inputs.shape[-1] == 1
        may_change = self.goal.has_classes and not self.goal.is_detection  # whose events are too rare to test
        self.symmetries = symmetries(original, inputs, len(training) < PLENTY) if may_change else []
        self.lessons.changes = [CHANGES[name] for name in self.symmetries]
        self.probe, self.is_sound = lru_cache(12)(self._probe), lru_cache(8)(self._is_sound)
        self._overflows, self._was_stock = self.probe(original).overflows, not netx.beyond_stock(original)

    def _probed(self, network: Network) -> Batch:
        return self._probing.take([*range(len(self._probing))], network)

    def _probe(self, network: Network) -> Probe:
        simulation, targets = self._simulated(network)
        misfit = self.goal.misfit(torch.tensor(simulation.outputs), targets).item()
        bill = bill_of(network, simulation.activity, self.pricing)
        return Probe(misfit, bill, simulation.activity.total_overflows)

    def _simulated(self, network: Network) -> tuple[Simulation, Tensor]:
        inputs, targets = self._probed(network)
        return simulate(network, Inputs.of(inputs.numpy(), steps_of(network))), targets

    def input_events(self, network: Network) -> int:
        return int(self._probed(network)[0].count_nonzero())

    def recalibrated(self, network: Network) -> Network:
        """With the readout's scales fitted again, as a change of coding needs."""
        readout = network.interface.readout
        if readout.kind == "softmax" or any(head.function for head in readout.heads):
            return network
        simulation, targets = self._simulated(network)
        gain, shift = self.goal.line(simulation.outputs, targets.numpy())
        scale, offset = gain * readout.scale, gain * readout.offset + shift
        readout = replace(readout, scale=tuple(scale.tolist()), offset=tuple(offset.tolist()))
        return replace(network, interface=replace(network.interface, readout=readout))

    def gains_of(self, stage: Stage) -> dict[str, float]:
        """With that of the lever which every bill includes."""
        saved = self.probe(self.original).bill.saved_by_sending_once
        return ({"input sent once": saved} if saved > 1 else {}) | stage.gains

    def batches(self, network: Network, most: int = BATCH) -> Iterator[Batch]:
        return self.lessons.batches(min(_batch_size(network), most, len(self.lessons)), network)

    def survey(self, network: Network) -> Survey:
        twin = twin_of(network, self.quantiser, self._device)
        return survey(twin, self.goal, self._surveyed(network, SURVEYED))

    def student(self, draft: Draft) -> Student:
        twin, bill = twin_of(draft.network, self.quantiser, self._device), self.probe(draft.network).bill
        sent = moments(twin, self._surveyed(draft.network, 1 / 2))
        return Student(twin, draft.densities, sent, self.goal, self.quantiser, bill.total / bill.synop)

    def _surveyed(self, network: Network, times: float) -> list[Tensor]:
        """So many times as many fresh samples as are probed, but no more for a slow network."""
        probed = len(self._probing)
        count = min(times * probed, max(times * PROBED_UPDATES / _updates(network), probed))
        count = math.ceil(count / SURVEY_BATCH)
        return [inputs for inputs, _ in islice(self.batches(network, SURVEY_BATCH), count)]

    @torch.no_grad()
    def loss(self, network: Network, looks: int = 0) -> Loss:
        """On the validation samples, softly. For one step the twin is quicker, and nearly the same."""
        count, steps = len(self.validation), steps_of(network)

        def read(start: int, stop: int) -> np.ndarray:
            return self._validating.take([*range(count)[start:stop]], network)[0].numpy()

        if steps > 1:
            outputs = simulate(network, Inputs(count, steps, read)).outputs
        else:
            twin, size = Twin(network, exact=False).to(self._device), _batch_size(network)
            batches = (read(start, start + size) for start in range(0, count, size))
            outputs = torch.cat([twin(inputs, 1).outputs() for inputs in batches]).cpu().numpy()
        loss = self.goal.loss(self._answers, outputs, self.validation, softly=True)
        return loss._replace(error=loss.error * widening(looks, count))

    def holds_up(self, network: Network, limit: float) -> bool:
        """On all validation samples, in integers and by a plain count, as the test will judge it."""
        simulation = simulate_samples(network, self.validation)
        if simulation.activity.total_overflows and not self._original_overflows:
            return False
        return self.goal.loss(self._answers, simulation.outputs, self.validation).points <= limit

    @cached_property
    def _original_overflows(self) -> int:
        return simulate_samples(self.original, self.validation).activity.total_overflows

    def _is_sound(self, network: Network) -> bool:
        """Whether it fits the chip, and neither overflows nor leaves stock netx if the original did not."""
        probe = self.probe(network)
        is_stock = self._was_stock and all(layer.neuron.is_stock for layer in network.layers)
        is_worse = probe.overflows > self._overflows or (is_stock and netx.beyond_stock(probe.bill.network))
        return not (is_worse or self.has_wide_weights(network)) and self.has_room_for(probe.bill.network)

    def has_wide_weights(self, network: Network) -> bool:
        faults = (fault for layer in network.layers for fault in number_faults(layer, self.pricing.chip))
        return any(kind == "weight" for kind, _ in faults)

    def has_room_for(self, network: Network) -> bool:
        try:
            if self.pricing.max_cores:
                self.pricing.check_fit(network)
        except DoesNotFit:
            return False
        return True


def _updates(network: Network) -> int:
    return network.neurons * steps_of(network)


def _batch_size(network: Network) -> int:
    return min(max(BATCH_UPDATES // _updates(network), 2), BATCH)
