"""One choice of chip, mapping and assumptions."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from toolchain.activity import Activity
from toolchain.energy import Assumptions
from toolchain.hardware import Chip, load_chip
from toolchain.mapping import Mapping, cut_into_cores, load_mapping, map_network
from toolchain.network import Network
from toolchain.options import MappingOptions, Objective
from toolchain.support.errors import InputError


@dataclass(frozen=True)
class Pricing(Assumptions, MappingOptions):
    def __post_init__(self) -> None:
        super().__post_init__()
        if self.mapping is not None and (self.objective, self.max_cores) != (None, None):
            raise InputError("--mapping gives the mapping, so --objective and --max-cores cannot go with it")

    @cached_property
    def chip(self) -> Chip:
        return load_chip(self.profile)

    @property
    def chosen_objective(self) -> Objective:
        return self.objective or "cores"

    def check_fit(self, network: Network) -> None:
        """Refuse, before there is any activity, what `map` would."""
        if self.mapping is not None:
            self.map(network)
        else:
            cut_into_cores(network, self.chip, objective=self.chosen_objective, max_cores=self.max_cores)

    def map(self, network: Network, activity: Activity | None = None) -> Mapping:
        if self.mapping is not None:
            return load_mapping(self.mapping, network, self.chip, activity)
        return map_network(
            network,
            self.chip,
            activity,
            objective=self.chosen_objective,
            max_cores=self.max_cores,
            rate=self.rate,
        )

    def maps_alike(self, changes: dict[str, Any]) -> bool:
        """Whether a mapping that was made before these options changed still stands."""
        return not MappingOptions.among(changes) and not (self.objective == "energy" and "rate" in changes)
