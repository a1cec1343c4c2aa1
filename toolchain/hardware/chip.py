"""The schema of a chip's profile."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import model_validator

from toolchain.hardware.features import Features, with_features
from toolchain.hardware.profile import Constant, Nanoseconds, Picojoules, Profile, in_unit, load_profile
from toolchain.support.limits import check_limit
from toolchain.support.settings import Settings

Tiles = Annotated[Constant, in_unit("tiles", whole_up_to=256)]
Axons = Annotated[Constant, in_unit("axons", whole_up_to=10**12)]
WeightsPerWord = Annotated[Constant, in_unit("weights/word", whole_up_to=1024)]
Bits = Annotated[Constant, in_unit("bits", whole_up_to=32)]
ExponentBits = Annotated[Constant, in_unit("bits", whole_up_to=8)]

Numbers = Any
"""A number, or an array of them."""

Position = tuple[Numbers, Numbers]


def locate(cores: Numbers, cores_per_tile: int, rows: int) -> Position:
    """The column and row of each core's tile: core = cores_per_tile x (rows x column + row) + slot."""
    return divmod(cores // cores_per_tile, rows)


class Mesh(Settings):
    """A chip's grid of tiles. Further chips join to the east."""

    columns: Tiles
    rows: Tiles
    cores_per_tile: Annotated[Constant, in_unit("cores", whole_up_to=256)]

    @model_validator(mode="after")
    def _within_limit(self) -> "Mesh":
        check_limit("the chip", self.cores, "cores")
        return self

    @property
    def tiles(self) -> int:
        return int(self.columns) * int(self.rows)

    @property
    def cores(self) -> int:
        return self.tiles * int(self.cores_per_tile)

    def locate(self, cores: Numbers) -> Position:
        return locate(cores, int(self.cores_per_tile), int(self.rows))

    def hops(self, source: Position, target: Position) -> tuple[Numbers, Numbers, Numbers]:
        """The links crossed between tiles: east-west within chips, north-south, and between chips."""
        between = abs(source[0] // int(self.columns) - target[0] // int(self.columns))
        return abs(source[0] - target[0]) - between, abs(source[1] - target[1]), between


class CoreLimits(Settings):
    """What one neuron core can hold."""

    neurons: Annotated[Constant, in_unit("neurons", whole_up_to=10**12)]
    synapse_words: Annotated[Constant, in_unit("words", whole_up_to=10**12)]
    input_axons: Axons  # one for each input of a projection, after pooling, that has a target on the core
    output_axons: Axons  # one for each pair of a neuron on the core and a core that it sends to
    conv_packing: WeightsPerWord
    dense_packing: WeightsPerWord


class Formats(Settings):
    """The widths of the numbers that a core stores."""

    weight: Bits  # with the sign, if a projection has both; its weights share an exponent
    weight_exponent: ExponentBits  # signed
    bias: Bits  # a signed mantissa
    bias_exponent: ExponentBits
    threshold: Bits
    delay: Annotated[Constant, in_unit("steps")]
    event: Bits  # a graded event's value, with its sign
    state: Bits

    @property
    def least_exponent(self) -> int:
        return -(2 ** (int(self.weight_exponent) - 1))

    @property
    def most_exponent(self) -> int:
        return -self.least_exponent - 1

    @property
    def largest_event(self) -> int:
        return 2 ** (int(self.event) - 1) - 1


class _HopCosts(Settings):
    hop_east_west: Constant
    hop_north_south: Constant
    hop_between_chips: Constant

    def of_hops(self, east_west: Numbers, north_south: Numbers, between_chips: Numbers) -> Numbers:
        """The cost of so many hops of each kind, in this table's unit."""
        within = east_west * self.hop_east_west.value + north_south * self.hop_north_south.value
        return within + between_chips * self.hop_between_chips.value


class EventEnergy(_HopCosts):
    synop: Picojoules
    active_update: Picojoules  # a neuron's update in a step in which it fires
    idle_update: Picojoules
    message: Picojoules  # every message pays this, and then its hops
    hop_east_west: Picojoules
    hop_north_south: Picojoules
    hop_between_chips: Picojoules


class EventTime(_HopCosts):
    """How long an event occupies its core or its link."""

    synop: Nanoseconds
    active_update: Nanoseconds
    idle_update: Nanoseconds
    message: Nanoseconds
    hop_east_west: Nanoseconds
    hop_north_south: Nanoseconds
    hop_between_chips: Nanoseconds
    barrier_one_tile: Nanoseconds
    barrier_whole_chip: Nanoseconds
    word_read: Nanoseconds | None = None
    update_passes: Annotated[Constant, in_unit("passes", whole_up_to=64)] | None = None
    graded_hop_between_chips: Nanoseconds | None = None

    @property
    def word_read_ns(self) -> float:
        return self.word_read.value if self.word_read else 0.0

    @model_validator(mode="after")
    def _a_step_takes_time(self) -> "EventTime":
        if not (self.active_update.value and self.idle_update.value):
            raise ValueError("active_update and idle_update must be above 0")
        if self.barrier_whole_chip.value < self.barrier_one_tile.value:
            raise ValueError("barrier_whole_chip cannot be less than barrier_one_tile")
        return self


class Power(Settings):
    static_per_core: Annotated[Constant, in_unit("mW")]  # of a chip in use, whether or not the core is
    uncertainty: Annotated[Constant, in_unit("factor")]  # of an energy estimate for this chip, either way

    @model_validator(mode="after")
    def _a_factor(self) -> "Power":
        if self.uncertainty.value < 1:
            raise ValueError("uncertainty is a factor of 1 or more")
        return self


class Chip(Profile):
    kind: str = "chip"
    mesh: Mesh
    core: CoreLimits
    features: Features
    formats: Formats
    energy: EventEnergy
    time: EventTime
    power: Power

    @model_validator(mode="before")
    @classmethod
    def _with_features(cls, table: Any) -> Any:
        return with_features(table)

    def packing(self, is_dense: bool) -> int:
        """The weights in a word. A conv that shares none lists its synapses, packed as dense ones are."""
        is_kernel = not is_dense and self.features.conv_sharing
        return int(self.core.conv_packing if is_kernel else self.core.dense_packing)


def load_chip(name_or_file: str | Path) -> Chip:
    return load_profile(Chip, name_or_file)
