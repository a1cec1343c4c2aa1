"""NIR's differential equations as steps, by the rules that the file, the user and the library give.

By NIR's own equations, a neuron takes steps of forward Euler from its reset voltage. An IF neuron adds `r x`
in a step, or `r x dt` if the graph has leaky neurons or `r` is `1 / dt`. A bias before a CubaLIF or CubaLI
builds up in the current. One before any other neuron, and a resting voltage, are Lava's ordinary bias.
"""

from dataclasses import dataclass

import numpy as np

from toolchain.floating import Dynamics
from toolchain.network import Shape, as_grid
from toolchain.nir.frameworks import FLOAT32_SLACK, NIR, RESETS, ROCKPOOL, Framework, Terms, close
from toolchain.nir.nodes import LEAKY, SPIKING, Node, NodeGraph
from toolchain.nir.operators import on_grid
from toolchain.nir.recognition import named_framework, recognised_framework
from toolchain.support.errors import InputError


def check_time_step(dt: float | None) -> None:
    if dt is not None and not 0 < dt < np.inf:
        raise InputError(f"the time step must be a positive number of seconds, not {dt}")


@dataclass(frozen=True)
class Rules:
    graph: NodeGraph
    framework: Framework
    dt: float | None
    reset: str | None  # none leaves it to each node

    @classmethod
    def of(cls, graph: NodeGraph, dt: float | None, reset: str | None, name: str | None) -> "Rules":
        """What the user gives comes before the file's metadata, and that before the library's defaults."""
        stored = Node("", "", graph.root.metadata)
        dt = float(stored.array("dt").flat[0]) if dt is None and "dt" in stored.keys else dt
        reset = str(stored.keys["reset"]) if reset is None and "reset" in stored.keys else reset
        check_time_step(dt)
        framework = recognised_framework(graph, dt, reset) if name is None else named_framework(graph, name)
        stated = next(filter(None, map(framework.stated_dt, graph.neurons)), None)
        if framework is ROCKPOOL and dt and stated and not close(dt, stated):
            raise InputError(f"Rockpool ran it with a time step of {stated:g} s: leave out --dt {dt:g}")
        rules = cls(graph, framework, stated or dt or framework.dt, reset or framework.reset)
        needs = {}
        for node in reversed(graph.nodes):
            if rules.dt is None and node.type in ("Delay", *LEAKY * (framework is NIR)):
                needs["its time step in seconds with --dt"] = node
            if node.type in SPIKING and rules.reset_of(node) is None:
                needs["its reset with --reset zero, subtract or subtract-now"] = node
        if needs:
            library = "the library that exported it with --framework, or " * (name is None)
            raise next(iter(needs.values())).refusal(
                f"the file leaves its result open: give {library}{' and '.join(needs)}"
            )
        return rules

    def reset_of(self, node: Node) -> str | None:
        """Libraries write a v_reset of zero even where they subtract, so that key settles nothing."""
        reset = self.reset or node.metadata.get("reset", None if self.graph.has(*LEAKY) else "zero")
        if reset is not None and str(reset) not in RESETS:
            raise InputError(f"unknown reset {reset!r}: choose from {', '.join(RESETS)}")
        return reset

    def delay_steps(self, node: Node, shape: Shape) -> np.ndarray:
        steps = on_grid(node, "delay", shape) / (self.dt or 1)
        if not np.allclose(steps, steps.round(), rtol=FLOAT32_SLACK, atol=1e-3) or steps.min() < 0:
            raise InputError(f"its delay is not a whole number of steps of {self.dt:g} s")
        return steps.round()

    def dynamics(self, node: Node, shape: Shape) -> tuple[Dynamics, np.ndarray]:
        """With the voltage counted from the reset voltage; and the gain of the node's input."""
        framework, one, zero = self.framework, np.ones(as_grid(shape)), np.zeros(as_grid(shape))
        if node.type == "Output":
            return Dynamics(voltage_decay=1.0), one
        current_decay, voltage_decay, gain, rest = one, zero, one, zero
        if node.type.startswith("Cuba"):
            current_decay, gain = self._leak(node, "tau_syn", "w_in", shape)
        if node.type in LEAKY:
            voltage_decay, conductance = self._leak(
                node, "tau_mem" if "Cuba" in node.type else "tau", "r", shape
            )
            gain, rest = gain * conductance, on_grid(node, "v_leak", shape)
        else:
            gain = self._integration(on_grid(node, "r", shape))
        gain = one * framework.gain(Terms(node.type, current_decay, voltage_decay, gain))
        reset, origin, threshold = "zero", zero, None
        if node.type in SPIKING:
            reset = self._rule(node)
            origin = on_grid(node, "v_reset", shape, 0.0) if reset in ("zero", "pause") else zero
            threshold = on_grid(node, "v_threshold", shape) - origin
            may_be_zero = reset in ("zero", "pause") and not framework.inclusive
            if threshold.min() < 0 or (threshold.min() == 0 and not may_be_zero):
                raise InputError("its threshold is not above its reset voltage")
        if framework.starts_at_rest and (rest != origin).any():
            raise InputError(
                f"{framework.name} starts it at its v_leak, and the chip starts a neuron at its reset "
                "voltage: give --framework nir to run it from there"
            )
        drift, firing = voltage_decay * (rest - origin), (framework.bursts, framework.inclusive)
        return Dynamics(threshold, current_decay, voltage_decay, drift, reset, *firing), gain

    def _rule(self, node: Node) -> str:
        """What the library does for the reset that was chosen, as a `Dynamics.reset`."""
        framework, reset = self.framework, str(self.reset_of(node))
        if self.graph.is_ours and self.reset is None and "rule" in node.metadata:
            return str(node.metadata["rule"])
        if reset.startswith("zero"):
            pauses = reset == "zero" and framework.pauses(node, self.graph.has_loop(node))
            return "pause" if pauses else "zero"
        if framework.bursts:
            return "burst"
        return framework.subtract if reset == "subtract" else framework.subtract_now

    def _leak(self, node: Node, tau_key: str, gain_key: str, shape: Shape) -> tuple[np.ndarray, np.ndarray]:
        """The share of a state that one step takes away, and what the state gets of its input."""
        tau = on_grid(node, tau_key, shape, finite=False)
        gain = on_grid(node, gain_key, shape, 1.0, finite=False)
        decay = self.framework.decay(tau / self.framework.step(self.graph.neurons, self.dt or 1))
        if (np.isinf(gain) & np.isfinite(tau)).any():
            raise InputError(f"its {gain_key} holds infinity")
        # snnTorch writes a neuron without leak as tau = r = infinity.
        return decay, np.multiply(gain, decay, out=np.ones(tau.shape), where=np.isfinite(gain))

    def _integration(self, r: np.ndarray) -> np.ndarray:
        """A graph without leaks counts time in steps, unless an r of 1 / dt shows that it counts seconds."""
        in_seconds = self.dt and (self.graph.has(*LEAKY) or np.allclose(r * self.dt, 1))
        return r * self.dt if in_seconds and self.dt else r
