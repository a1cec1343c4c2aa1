"""The ways to make a network cheaper. Each offers a cut, and the least harm for the saving wins."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from toolchain.network import Network
from toolchain.optimizing import coding
from toolchain.optimizing.prices import with_room
from toolchain.optimizing.pruning import Pruner
from toolchain.optimizing.weights import Draft, steps_of
from toolchain.optimizing.workshop import Workshop

CHANNELS, EVENTS, THRESHOLDS, MORE_STEPS = "fewer channels", "fewer events", "higher thresholds", "more steps"
WEIGHTS, FEWER_STEPS, LONGER_STEPS, GRADED = "fewer weights", "fewer steps", "longer steps", "graded events"
LASTING = 5  # training wins back less of a threshold's harm than of another cut's, so it counts more
ROOM, SCARCE_ROOM = 1, 20  # what cores count beside energy in choosing channels: always, and if too few
CLEARANCE = 1.08  # times the bill at which a lever has failed: it stays above that
HARMLESS = 1.4  # times the misfit: a cut that stays below it is tried deeper

Lever = Callable[[float], Draft]
"""From the share of the bill that it should save."""


class Cut(NamedTuple):
    lever: str
    draft: Draft


@dataclass
class Levers:
    shop: Workshop
    draft: Draft
    walls: dict[str, float] = field(default_factory=dict)  # by lever, a bill that it may not reach

    def to_fit(self, share: float) -> Cut | None:
        """What the chip needs, whatever the score."""
        network = self.draft.network
        if self.shop.has_wide_weights(network):
            return Cut("narrower weights", self._pruner.narrowed())
        if self.shop.has_room_for(network):
            return None
        fewer = self._fewer_channels(SCARCE_ROOM)(2 * share)
        return Cut(CHANNELS, fewer) if fewer.network.neurons < network.neurons else None

    def more_steps(self) -> Cut | None:
        """No saving, but what a spiking network may need if even at full size it is beyond the limit."""
        is_spiking = any(layer.neuron.sends in ("binary", "signed") for layer in self.draft.network.layers)
        return (
            Cut(MORE_STEPS, self._with_steps(2 * self._steps)) if is_spiking and self.shop.is_held else None
        )

    def graded(self) -> Cut | None:
        shop = self.shop
        is_offered = shop.is_held and shop.pricing.chip.features.graded_events and GRADED not in self.walls
        network = coding.as_graded(self.draft.network, shop.quantiser) if is_offered else None
        return Cut(GRADED, self._recoded(network)) if network else None

    def best(self, share: float, drops_weights: bool = True) -> Cut | None:
        """By the misfit that each adds on training samples, before any training."""
        probe, levers, offers = self.shop.probe, self._levers(drops_weights), {}
        before = probe(self.draft.network)
        for name, lever in levers.items():
            after = probe((draft := lever(share)).network)
            saved = math.log(before.bill.total / after.bill.total)
            if saved > share / 10 and self._is_allowed(name, draft):
                harm = (after.misfit - self._misfit_before(name)) * (LASTING if name == THRESHOLDS else 1)
                offers[harm / saved] = Cut(name, draft)
        if not offers:
            return None
        cut = offers[min(offers)]
        harmless = HARMLESS * self._misfit_before(cut.lever)
        if cut.lever != THRESHOLDS and probe(cut.draft.network).misfit < harmless:
            deeper = Cut(cut.lever, levers[cut.lever](1 - (1 - share) ** 2.5))
            if probe(deeper.draft.network).misfit < harmless and self._is_allowed(*deeper):
                return deeper
        return cut

    def _misfit_before(self, lever: str) -> float:
        """A change of steps fits the readout again, and gets no credit for what that alone would give."""
        network = self._recalibrated if lever in (FEWER_STEPS, LONGER_STEPS) else self.draft.network
        return self.shop.probe(network).misfit

    @cached_property
    def _recalibrated(self) -> Network:
        return self.shop.recalibrated(self.draft.network)

    def _is_allowed(self, lever: str, draft: Draft) -> bool:
        before, after = self.shop.probe(self.draft.network), self.shop.probe(draft.network)
        return after.overflows <= before.overflows and after.bill.total > CLEARANCE * self.walls.get(lever, 0)

    def _levers(self, drops_weights: bool) -> dict[str, Lever]:
        shop, network, steps = self.shop, self.draft.network, self._steps
        levers = {CHANNELS: self._fewer_channels(ROOM), THRESHOLDS: self._pruner.higher_thresholds}
        if drops_weights:
            levers[WEIGHTS] = self._pruner.fewer_weights
        if steps > 1 and shop.steps_may_change:
            levers[FEWER_STEPS] = lambda share: self._with_steps(steps - max(int(steps * share), 1))
        if steps > 1 and shop.has_recordings and coding.may_have_longer_steps(network):
            levers[LONGER_STEPS] = lambda share: self._with_longer_steps(int(steps * (1 - share) ** 2) or 1)
        if (tight := coding.without_slight_leaks(network)) is not network:
            levers["no slight leaks"] = lambda _: replace(self.draft, network=tight)
        return levers

    def _fewer_channels(self, room: float) -> Lever:
        pruner = self._pruner
        return replace(pruner, bill=with_room(pruner.bill, self.shop.pricing.chip, room)).fewer_channels

    def _with_steps(self, steps: int) -> Draft:
        return self._recoded(coding.with_steps(self.draft.network, steps))

    def _with_longer_steps(self, steps: int) -> Draft:
        shop, before = self.shop, self.shop.input_events(self.draft.network)
        network = coding.with_longer_steps(self.draft.network, steps, shop.quantiser)
        return self._recoded(
            coding.for_fewer_input_events(network, shop.input_events(network) / (before or 1))
        )

    def _recoded(self, network: Network) -> Draft:
        return replace(self.draft, network=self.shop.recalibrated(network))

    @property
    def _steps(self) -> int:
        return steps_of(self.draft.network)

    @cached_property
    def _pruner(self) -> Pruner:
        shop, network = self.shop, self.draft.network
        return Pruner(self.draft, shop.probe(network).bill, shop.survey(network), shop.quantiser)
