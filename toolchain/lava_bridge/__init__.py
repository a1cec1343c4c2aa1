"""Lava as a back end and as a check. Importing this package imports neither Lava nor torch.

Lava is given the user's own file where stock netx reads it rightly, and otherwise our writer's rewrite. In a
chain without delays, neurons that netx lacks (reset by subtraction, ALIF, graded CUBA, a batch norm's scale,
a bias on the current, parameters for each neuron) override the firing and reset rules of Lava's LIF model,
while decay, wrap and clip stay Lava's. Graded neurons are its GradedReluVec and GradedVec. Anything else is
wired without netx, from a Dense that does not clip its weights and a Conv that does not wrap a partial sum.

On every route, wrappers keep time (`child.windows`): a layer is silent outside its window unless it is
sigma-delta, and all state returns to rest between samples unless they are a stream. The conv and the delayed
dense sum are replaced by exact faster ones (`child.sums`), unless `stock=True`. Samples pass through one at a
time, so memory does not grow with their number. Lava's warnings are not shown.

Lava and the engine both wrap a current and clip a voltage at 24 bits. They differ in two cases:

- netx scales small dense weights up to fill 8 bits. If the scaled sum passes 2**31, Lava wraps that sum,
  where the engine wraps the true one.
- With `stock=True`, a conv's sum past 2**31 is cast from a float, with a result that depends on the
  processor.
"""

from toolchain.lava_bridge.backend import Replay, replay, simulate, time_stock
from toolchain.lava_bridge.interpreter import Interpreter, head_start
from toolchain.lava_bridge.request import NotRunnable

__all__ = ["Interpreter", "NotRunnable", "Replay", "head_start", "replay", "simulate", "time_stock"]
