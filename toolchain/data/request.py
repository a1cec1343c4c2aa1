"""What the caller knows beforehand of the samples that it wants."""

from dataclasses import dataclass

from toolchain.network import Shape


@dataclass(frozen=True)
class Request:
    shape: Shape | None
    timed: bool | None  # whether an array's last axis is time
    output_names: tuple[str, ...]
    step_ms: float  # for events
