"""The event-driven integer simulator. See docs/architecture.md for how it is laid out."""

from toolchain.engine.simulation import simulate, trace
from toolchain.engine.stepper import Stepper

__all__ = ["Stepper", "simulate", "trace"]
