"""From activity to energy: map, count and price, under one choice of chip, mapping and assumptions."""

from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from toolchain.activity import Activity
from toolchain.energy import Assumptions, price
from toolchain.errors import InputError
from toolchain.hardware import Chip, load_chip
from toolchain.mapping import Mapping, Objective, cut_into_cores, format_faults, load_mapping, map_network
from toolchain.network import Network
from toolchain.profiler import Counts, count


@dataclass(frozen=True)
class Pricing:
    """Each field, and each of `assumptions`, is the option of `bench run` that has its name."""

    profile: str | Path = "loihi2"
    mapping: str | Path | None = None
    objective: Objective | None = None  # by default the fewest cores
    max_cores: int | None = None
    assumptions: Assumptions = field(default_factory=Assumptions)

    def __post_init__(self) -> None:
        if self.mapping is not None and (self.objective, self.max_cores) != (None, None):
            raise InputError("--mapping gives the mapping, so --objective and --max-cores cannot go with it")

    @cached_property
    def chip(self) -> Chip:
        return load_chip(self.profile)

    @property
    def given(self) -> dict[str, Any]:
        """The assumptions that no profile holds. None stands for the default."""
        return {
            name: getattr(self.assumptions, name) for name in ("mer", "cnn_density", "hops", "weight_reuse")
        }

    def check_fit(self, network: Network) -> None:
        """Refuse, before there is any activity, what `map` would."""
        if self.mapping is not None:
            self.map(network)
        else:
            cut_into_cores(network, self.chip, objective=self.objective or "cores", max_cores=self.max_cores)

    def map(self, network: Network, activity: Activity | None = None) -> Mapping:
        if self.mapping is not None:
            return load_mapping(self.mapping, network, self.chip)
        objective = self.objective or "cores"
        return map_network(network, self.chip, activity, objective=objective, max_cores=self.max_cores)

    def evaluate(
        self, network: Network, activity: Activity, mapping: Mapping, counts: Counts | None = None
    ) -> dict[str, Any]:
        """The keys of a result that depend on the pricing. The same `counts` serve any assumptions."""
        counts = counts or count(network, activity, mapping, self.chip)
        return {
            "counts": counts.layers.six(),
            "layers": [_layer(network, activity, mapping, counts, i) for i in range(len(network.layers))],
            "mapping": self._mapping(mapping, counts) | {"format_faults": format_faults(network, self.chip)},
            "timing": {key: getattr(counts, key) for key in ("step_s", "sample_s", "latency_s", "barrier_s")},
            **price(network, activity, counts, self.chip, self.assumptions).as_dict(),
        }

    def _mapping(self, mapping: Mapping, counts: Counts) -> dict[str, Any]:
        held: dict[int, list[int]] = {core: [] for core in mapping.used.tolist()}
        for index, cores in enumerate(mapping.layer_cores):
            for core in cores.tolist():
                held[core].append(index)
        return {
            "cores": mapping.cores,
            "chips": mapping.chips,
            "busiest_core_synops": counts.busiest_core_synops,
            "busiest_core": counts.busiest_core,
            "profile": self.chip.name,
            "objective": (self.objective or "cores") if self.mapping is None else None,
            "max_cores": self.max_cores,
            "mesh": {key: int(constant) for key, constant in self.chip.mesh},
            "by_core": [_core(counts, core, layers) for core, layers in held.items()],
            "links": [
                asdict(link) | {"source": list(link.source), "target": list(link.target)}
                for link in counts.links
            ],
        }


def _layer(
    network: Network, activity: Activity, mapping: Mapping, counts: Counts, index: int
) -> dict[str, Any]:
    layer = network.layers[index]
    return {
        "name": network.names[index],
        "shape": list(layer.shape),
        "neurons": layer.size,
        "cores": len(mapping.layer_cores[index]),
        **counts.layers.six(index),
        "rate": float(np.mean(activity.events[index])) / (activity.samples * activity.steps),
        "overflows": None if activity.overflows is None else int(activity.overflows[index]),
    }


def _core(counts: Counts, core: int, layers: list[int]) -> dict[str, Any]:
    return {
        "core": core,
        "layers": layers,
        "neurons": int(counts.cores.neurons[core]),
        **counts.cores.six(core),
        "step_s": float(counts.core_step_s[core]),
        "utilisation": {resource: float(shares[core]) for resource, shares in counts.utilisation.items()},
    }
