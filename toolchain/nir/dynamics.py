"""NIR's differential equations as steps of forward Euler, and the two facts that a file may leave out."""

from dataclasses import dataclass

import numpy as np

from toolchain.errors import InputError
from toolchain.network import Shape
from toolchain.nir.graph import SPIKING, Graph, Node
from toolchain.nir.operators import fitted

RESETS = "zero", "subtract"
LEAKY = "LIF", "CubaLIF", "LI", "CubaLI"
FLOAT32_SLACK = 1e-5


@dataclass(frozen=True)
class Dynamics:
    """With v counted from the reset voltage, where a neuron also starts, and x the node's input:

    u = (1 - current_decay) u + gain x
    v = (1 - voltage_decay) v + u + drift        fires if v > threshold
    """

    current_decay: np.ndarray
    voltage_decay: np.ndarray
    gain: np.ndarray
    drift: np.ndarray
    threshold: np.ndarray | None  # none for a readout
    subtracts: bool = False


@dataclass(frozen=True)
class Clock:
    dt: float | None
    reset: str | None  # none leaves it to each node
    has_leaks: bool

    @classmethod
    def of(cls, graph: Graph, dt: float | None, reset: str | None) -> "Clock":
        """What the user gives comes before what the file's metadata says."""
        stored = Node("", "", graph.root.metadata)
        dt = float(stored.array("dt").flat[0]) if dt is None and "dt" in stored.keys else dt
        reset = str(stored.keys["reset"]) if reset is None and "reset" in stored.keys else reset
        if dt is not None and not 0 < dt < np.inf:
            raise InputError(f"the time step must be a positive number of seconds, not {dt}")
        clock, needs = cls(dt, reset, graph.has(*LEAKY)), {}
        for node in reversed(graph.nodes):
            if dt is None and node.type in (*LEAKY, "Delay"):
                needs["its time step in seconds with --dt (snnTorch exports for 0.0001)"] = node
            if node.type in SPIKING and clock.reset_of(node) is None:
                needs["its reset with --reset zero or subtract (snnTorch's default is subtract)"] = node
        if needs:
            raise next(iter(needs.values())).refusal(
                f"the file leaves its result open: give {' and '.join(needs)}"
            )
        return clock

    def reset_of(self, node: Node) -> str | None:
        """snnTorch writes a v_reset of zero even where it subtracts, so that key settles nothing."""
        reset = self.reset or node.metadata.get("reset", None if self.has_leaks else "zero")
        if reset is not None and str(reset) not in RESETS:
            raise InputError(f"unknown reset {reset!r}: choose from {', '.join(RESETS)}")
        return reset

    def steps(self, node: Node, shape: Shape) -> np.ndarray:
        """Of a Delay."""
        steps = fitted(node, "delay", shape) / (self.dt or 1)
        if not np.allclose(steps, steps.round(), rtol=FLOAT32_SLACK, atol=1e-3) or steps.min() < 0:
            raise InputError(f"its delay is not a whole number of steps of {self.dt:g} s")
        return steps.round()

    def dynamics(self, node: Node, shape: Shape) -> Dynamics:
        one, zero = np.ones(shape), np.zeros(shape)
        current_decay, voltage_decay, gain, rest = one, zero, one, zero
        if node.type.startswith("Cuba"):
            current_decay, gain = self._leak(node, "tau_syn", "w_in", shape)
        if node.type in LEAKY:
            voltage_decay, conductance = self._leak(
                node, "tau_mem" if "Cuba" in node.type else "tau", "r", shape
            )
            gain, rest = gain * conductance, fitted(node, "v_leak", shape)
        elif node.type != "Output":
            gain = self._integration(fitted(node, "r", shape))
        if node.type not in SPIKING:
            return Dynamics(
                current_decay,
                one if node.type == "Output" else voltage_decay,
                gain,
                voltage_decay * rest,
                None,
            )
        subtracts = self.reset_of(node) == "subtract"
        origin = zero if subtracts else fitted(node, "v_reset", shape, 0.0)
        threshold = fitted(node, "v_threshold", shape) - origin
        if threshold.min() < 0 or (subtracts and threshold.min() == 0):
            raise InputError("its threshold is not above its reset voltage")
        return Dynamics(
            current_decay, voltage_decay, gain, voltage_decay * (rest - origin), threshold, subtracts
        )

    def _leak(self, node: Node, tau_key: str, gain_key: str, shape: Shape) -> tuple[np.ndarray, np.ndarray]:
        """The share of a state that one step takes away, and what the state gets of its input."""
        tau, gain = (
            fitted(node, tau_key, shape, finite=False),
            fitted(node, gain_key, shape, 1.0, finite=False),
        )
        assert self.dt
        if tau.min() * (1 + FLOAT32_SLACK) < self.dt:
            raise InputError(
                f"its {tau_key} of {tau.min():g} s is shorter than the time step of {self.dt:g} s"
            )
        if (np.isinf(gain) & np.isfinite(tau)).any():
            raise InputError(f"its {gain_key} holds infinity")
        decay = np.minimum(self.dt / tau, 1)
        # snnTorch writes a neuron without leak as tau = r = infinity.
        return decay, np.multiply(gain, decay, out=np.ones(shape), where=np.isfinite(gain))

    def _integration(self, r: np.ndarray) -> np.ndarray:
        """A graph without leaks counts time in steps, unless an r of 1 / dt shows that it counts seconds."""
        in_seconds = self.dt and (self.has_leaks or np.allclose(r * self.dt, 1))
        return r * self.dt if in_seconds and self.dt else r
