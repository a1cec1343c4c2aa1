"""Which way a bundle is summed: whichever should be quicker, at the rate at which its source fires."""

import math
from collections.abc import Callable
from typing import NamedTuple

from toolchain.engine.synapses import dense, images, lists, sparse
from toolchain.engine.synapses.bundle import Bounds, Bundle

WORTH_CHANGING = 0.85  # of the present way's time


class Way(NamedTuple):
    stage: Callable  # makes the source ready
    sums: Callable
    cycles: Callable  # an estimate, calibrated on a Zen 3


WAYS = Way(images.stage, dense.sums, dense.cycles), Way(lists.stage, sparse.sums, sparse.cycles)


class Route(NamedTuple):
    bundle: Bundle
    bounds: Bounds  # of the pooled source
    cells: int  # of a tile
    way: Way = WAYS[0]

    def _cycles(self, way: Way, source_rate: float) -> float:
        view = self.bundle.view
        rate = 1 - (1 - source_rate) ** math.sqrt(view.members)  # neighbours fire together
        rate /= view.axes[0].spacing * view.axes[1].spacing
        return way.cycles(self.bundle, self.bounds, rate, self.cells)

    def quickest(self, source_rate: float) -> "Route":
        return self._replace(way=min(WAYS, key=lambda way: self._cycles(way, source_rate)))

    def is_slow(self, source_rate: float) -> bool:
        best = self.quickest(source_rate).way
        return self._cycles(best, source_rate) < WORTH_CHANGING * self._cycles(self.way, source_rate)
