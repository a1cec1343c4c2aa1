"""Energy models: pure functions of a network, its activity and its counts."""

from toolchain.energy.assumptions import Assumptions, WeightReuse
from toolchain.energy.pricing import Energy, ac_against_mac, cnn_on_classical_j, price

__all__ = ["Assumptions", "Energy", "WeightReuse", "ac_against_mac", "cnn_on_classical_j", "price"]
