"""Where a search stands, which is all that it needs to resume."""

import math
from dataclasses import dataclass, field

from toolchain.optimizing.goal import Loss
from toolchain.optimizing.weights import Draft


@dataclass(frozen=True)
class Stage:
    """A network on the way."""

    draft: Draft
    pj: float  # its bill
    gains: dict[str, float]  # by lever, the factor that it has saved so far
    loss: Loss  # on the validation samples
    is_sound: bool  # it fits the chip, and is as fit for stock netx as the original
    lever: str | None = None  # that cut it from the stage before
    since: float = 0  # the progress at which it was cut, or come back to

    @property
    def gain(self) -> float:
        return math.prod(self.gains.values())


@dataclass
class State:
    trail: list[Stage]  # from the original to the network in hand, each as it was last seen
    front: list[Stage] = field(default_factory=list)  # those that were sound and unbeaten, cheapest first
    progress: float = 0  # the share of the time that is spent
    looks: int = 0  # at the validation samples
    trains: bool = False  # until a cut goes beyond the limit, refitting is enough
    boldness: float = 1  # each retreat halves what may be cut on credit, until there is a better result
    walls: dict[str, float] = field(default_factory=dict)  # by lever, the bill at which its cut was undone
    pace: float = 1  # each spell of training that has to be undone halves the learning rate

    def add(self, stage: Stage) -> None:
        self.trail.append(stage)
        self.looks += 1
        if stage.is_sound:
            ranked, self.front = sorted([*self.front, stage], key=lambda each: each.pj), []
            for each in ranked:
                if not self.front or each.loss.at_most < self.front[-1].loss.at_most:
                    self.front.append(each)

    def within(self, limit: float) -> list[Stage]:
        return [stage for stage in self.front if stage.loss.at_most <= limit]
