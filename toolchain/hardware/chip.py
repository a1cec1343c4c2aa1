"""The schema of a chip's profile."""

from pathlib import Path
from typing import Annotated

from toolchain.hardware.profile import Constant, Nanoseconds, Picojoules, Profile, in_unit, load_profile
from toolchain.settings import Settings

Tiles = Annotated[Constant, in_unit("tiles", whole_up_to=256)]
Axons = Annotated[Constant, in_unit("axons", whole_up_to=10**12)]
WeightsPerWord = Annotated[Constant, in_unit("weights/word", whole_up_to=1024)]
Bits = Annotated[Constant, in_unit("bits", whole_up_to=32)]


class Mesh(Settings):
    """Core = cores_per_tile x tile + slot, and tile = rows x column + row. Further chips join to the east."""

    columns: Tiles
    rows: Tiles
    cores_per_tile: Annotated[Constant, in_unit("cores", whole_up_to=256)]

    @property
    def tiles(self) -> int:
        return int(self.columns) * int(self.rows)

    @property
    def cores(self) -> int:
        return self.tiles * int(self.cores_per_tile)


class CoreLimits(Settings):
    """What one neuron core can hold."""

    neurons: Annotated[Constant, in_unit("neurons", whole_up_to=10**12)]
    synapse_words: Annotated[Constant, in_unit("words", whole_up_to=10**12)]
    input_axons: Axons  # one for each neuron or input that has a target on the core
    output_axons: Axons  # one for each pair of a neuron on the core and a core that it sends to
    conv_packing: WeightsPerWord
    dense_packing: WeightsPerWord


class Formats(Settings):
    """The widths of the numbers that a core stores."""

    weight: Bits  # a mantissa, with its sign if a projection has weights of both signs
    weight_exponent: Bits  # signed, and shared by a projection
    bias: Bits  # a signed mantissa
    bias_exponent: Bits
    threshold: Bits
    delay: Annotated[Constant, in_unit("steps")]


class EventEnergy(Settings):
    synop: Picojoules
    active_update: Picojoules  # a neuron's update in a step in which it fires
    idle_update: Picojoules
    message: Picojoules  # every message pays this, and then its hops
    hop_east_west: Picojoules
    hop_north_south: Picojoules
    hop_between_chips: Picojoules


class EventTime(Settings):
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


class Power(Settings):
    static_per_core: Annotated[Constant, in_unit("mW")]  # for each core in use
    uncertainty: Annotated[Constant, in_unit("factor")]  # of an energy estimate for this chip, either way


class Chip(Profile):
    kind: str = "chip"
    mesh: Mesh
    core: CoreLimits
    formats: Formats
    energy: EventEnergy
    time: EventTime
    power: Power


def load_chip(name_or_file: str | Path) -> Chip:
    return load_profile(Chip, name_or_file)
