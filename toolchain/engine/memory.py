"""What a running network keeps from one call to the next."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from toolchain.engine.firing import Ledger
from toolchain.engine.packing import CACHE_LINE, aligned_zeros, whole
from toolchain.engine.parameters import state_at_rest
from toolchain.engine.plan import Plan, Stage
from toolchain.support.lanes import LANES


class StageMemory(NamedTuple):
    state: np.ndarray
    last: np.ndarray  # the last step's events, if a loop reads them
    rings: np.ndarray  # these two are a `DelayLine`'s
    clocks: np.ndarray
    ledger: Ledger


class Memory:
    """All that outlasts a step lies in `state`, which one copy saves or restores."""

    def __init__(self, plan: Plan) -> None:
        parts = [_at_start(stage) for stage in plan.stages]
        self.state = aligned_zeros((sum(whole(p.nbytes, CACHE_LINE) for own in parts for p in own),), np.int8)
        self.counts = aligned_zeros((sum(stage.padded for stage in plan.stages),), np.uint16)
        self.tallies = aligned_zeros((len(parts), CACHE_LINE // 8), np.int64)
        ends = np.cumsum([stage.padded for stage in plan.stages]).tolist()
        self.shares = dict(zip(plan.stages, map(slice, [0, *ends], ends), strict=False))  # of `counts`
        self.of: dict[Stage, StageMemory] = {}
        # The neurons' states come first, and then the other parts.
        placed = [*self._placed([part for same_kind in zip(*parts, strict=True) for part in same_kind])]
        self.neuron_bytes = sum(own[0].nbytes for own in parts)
        for index, (stage, tally) in enumerate(zip(plan.stages, self.tallies, strict=True)):
            state, last, rings, clocks, peak = placed[index :: len(parts)]
            ledger = Ledger(self.counts[self.shares[stage]], tally, peak)
            self.of[stage] = StageMemory(state, last, rings, clocks, ledger)

    def place_of(self, part: np.ndarray) -> int:
        return part.ctypes.data - self.state.ctypes.data if part.size else 0

    def _placed(self, parts: list[np.ndarray]) -> Iterator[np.ndarray]:
        used = 0
        for part in parts:
            place = self.state[used : used + part.nbytes].view(part.dtype)
            place[:] = part.ravel()
            used += whole(part.nbytes, CACHE_LINE)
            yield place


def _at_start(stage: Stage) -> list[np.ndarray]:
    dtype = stage.bounds.dtype if stage.bounds else np.int8
    ring_steps = int(stage.delays.max()) + 1 if stage.delayed else 0
    return [
        state_at_rest(stage.layer, stage.form) if stage.layer else np.zeros(0, np.int32),
        np.zeros(stage.padded * stage.is_looped_back, dtype),
        np.zeros(stage.padded * ring_steps, dtype),
        np.zeros(stage.padded // LANES * bool(ring_steps), np.int32),
        np.ones(1, np.int32),  # the ledger's peak
    ]
