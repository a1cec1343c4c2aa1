"""Whether the SNN on the NDA beats its CNN on the classical architecture, and where that flips."""

from dataclasses import dataclass

from toolchain.units import si


@dataclass(frozen=True)
class Contest:
    """The profiled SNN against the CNN. Each energy is a straight line in what is varied."""

    snn_j: float
    snn_idle_j: float  # the part of `snn_j` that no event causes
    cnn_j: float
    cnn_per_mer_j: float
    cnn_passes: int  # more than one where each step is a frame
    mer: float
    steps: float
    sparsity: float

    @property
    def snn_wins(self) -> bool:
        return self.snn_j < self.cnn_j

    @property
    def break_even(self) -> dict[str, float | None]:
        """The value of each setting at which the two tie, if there is one, with the others staying put."""
        if not self.cnn_j:
            return dict.fromkeys(("mer", "steps", "sparsity"))
        mer = self.mer + (self.snn_j - self.cnn_j) / self.cnn_per_mer_j
        steps = self.steps * self.cnn_j / self.snn_j
        rate = -1.0
        if self.sparsity < 1 and self.snn_j > self.snn_idle_j:
            rate = (1 - self.sparsity) * (self.cnn_j - self.snn_idle_j) / (self.snn_j - self.snn_idle_j)
        return {
            "mer": mer if mer >= 0 else None,
            "steps": steps if steps >= 1 and self.cnn_passes == 1 else None,
            "sparsity": 1 - rate if 0 <= rate <= 1 else None,
        }

    def headline(self) -> str:
        if not self.cnn_j:
            return "The network has no synapses, so there is no CNN to compare it with."
        outcome, ratio = ("wins", "less") if self.snn_wins else ("loses", "more")
        times = max(self.snn_j, self.cnn_j) / min(self.snn_j, self.cnn_j)
        return (
            f"The SNN {outcome}: on a neuromorphic architecture it uses {times:,.{2 if times < 10 else 0}f} "
            f"times {ratio} energy than its CNN on a classical one "
            f"({si(self.snn_j, 'J')} against {si(self.cnn_j, 'J')} a sample, at MER {self.mer:,g})."
        )

    def flips(self) -> list[str]:
        """A sentence each on the MER, T and the sparsity."""
        if not self.cnn_j:
            return []
        mer, steps, sparsity = self.break_even.values()
        would, up, down = ("lose", "above", "below") if self.snn_wins else ("win", "below", "above")
        by_mer = "It wins at any MER."
        by_steps = "At these firing rates it loses even at T = 1."
        by_sparsity = f"It {'wins' if self.snn_wins else 'loses'} at any sparsity."
        if mer is not None:
            by_mer = f"It would {would} {down} MER {mer:,.{1 if mer < 100 else 0}f}."
        if steps is not None:
            by_steps = (
                f"At these firing rates it would {would} {up} T = {steps:,.1f} (now {self.steps:,.0f})."
            )
        elif self.cnn_passes > 1:
            by_steps = "Each step is a frame that the CNN computes too, so T changes nothing."
        if sparsity is not None:
            by_sparsity = f"It would {would} {down} a sparsity of {sparsity:.1%} (now {self.sparsity:.1%})."
        elif self.sparsity == 1:
            by_sparsity = "No event reached a synapse, so this run shows only the cost of idling."
        return [by_mer, by_steps, by_sparsity]

    def dissent(self, analytical_j: float) -> list[str]:
        """A sentence, if the equation as printed would give the other verdict."""
        if not self.cnn_j or (analytical_j < self.cnn_j) == self.snn_wins:
            return []
        outcome = "lose" if self.snn_wins else "win"
        return [f"By the analytical equation ({si(analytical_j, 'J')}) it would {outcome}."]
