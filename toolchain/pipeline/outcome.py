"""What is kept of a simulation and its samples, in memory and as a .npz file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from toolchain.activity import Activity, Simulation
from toolchain.network import INPUT, Network
from toolchain.network.shapes import agree
from toolchain.raster import Raster, step_words
from toolchain.support.array_files import load_arrays
from toolchain.support.errors import InputError
from toolchain.support.files import atomic


@dataclass(frozen=True, eq=False)
class Outcome:
    """A simulation, and what is known of each of its samples. Adding two joins their samples."""

    simulation: Simulation
    names: np.ndarray
    labels: np.ndarray | None
    dark_pixel_ratios: np.ndarray  # NaN for a sample that is no image

    def __add__(self, other: "Outcome") -> "Outcome":
        return Outcome(
            self.simulation + other.simulation,
            np.concatenate([self.names, other.names]),
            None
            if self.labels is None or other.labels is None
            else np.concatenate([self.labels, other.labels]),
            np.concatenate([self.dark_pixel_ratios, other.dark_pixel_ratios]),
        )

    def save(self, path: Path) -> None:
        simulation, activity = self.simulation, self.simulation.activity
        arrays: dict[str, Any] = {
            "input": _narrowed(activity.input_events),
            **{f"layer{index}": _narrowed(events) for index, events in enumerate(activity.events)},
            "steps": activity.steps,
            "graded_input": activity.graded_input,
            "held_input": activity.held_input,
            "overflows": activity.overflows,
            "event_ranges": activity.event_ranges,
            "raster_steps": activity.raster and activity.raster.numbers,
            "raster_bits": activity.raster and activity.raster.bits,
            "outputs": simulation.outputs,
            "synops": simulation.synops,
            "seconds": simulation.seconds,
            "names": self.names,
            "labels": self.labels,
            "dark_pixel_ratios": self.dark_pixel_ratios,
        }
        with atomic(path) as scratch:
            np.savez(scratch, **{name: values for name, values in arrays.items() if values is not None})

    @classmethod
    def load(cls, path: Path, network: Network) -> "Outcome":
        arrays = {name: np.array(values) for name, values in load_arrays(path).items()}
        for index, layer in enumerate(network.layers):
            if (name := f"layer{index}") in arrays and agree(arrays[name].shape, layer.shape):
                arrays[name] = arrays[name].reshape(layer.shape)
        if fault := _fault(arrays, network):
            raise InputError(f"{path} does not hold this network's activity: {fault}")
        layers = (arrays[f"layer{index}"] for index in range(len(network.layers)))
        activity = Activity(
            len(arrays["names"]),
            int(arrays["steps"]),
            arrays["input"].astype(np.int64, copy=False),
            tuple(events.astype(np.int64, copy=False) for events in layers),
            bool(arrays["graded_input"]),
            bool(arrays["held_input"]),
            tuple(arrays["overflows"].tolist()) if "overflows" in arrays else None,
            event_ranges=arrays.get("event_ranges"),
            raster=Raster(arrays["raster_steps"], arrays["raster_bits"])
            if "raster_steps" in arrays
            else None,
        )
        simulation = Simulation(activity, arrays["outputs"], arrays["synops"], float(arrays["seconds"]))
        return cls(simulation, arrays["names"], arrays.get("labels"), arrays["dark_pixel_ratios"])


def _narrowed(counts: np.ndarray) -> np.ndarray:
    """To no fewer than 32 bits, lest sums overflow in a user's own script."""
    return counts.astype(np.int32, order="C") if counts.max() < 2**31 else counts


def _fault(arrays: dict[str, np.ndarray], network: Network) -> str | None:
    samples = max(np.size(arrays.get("names", ())), 1)
    events = {"input": network.shape_of(INPUT)}
    events |= {f"layer{index}": layer.shape for index, layer in enumerate(network.layers)}
    shapes = {
        **events,
        **dict.fromkeys(("steps", "graded_input", "held_input", "seconds"), ()),
        **dict.fromkeys(("names", "synops", "dark_pixel_ratios"), (samples,)),
        "outputs": (samples, network.outputs),
    }
    if "event_ranges" in arrays:
        shapes["event_ranges"] = len(network.layers) + 1, 2
    for name, shape in shapes.items():
        if name not in arrays or arrays[name].shape != shape:
            return f"it has no array {name} of shape {shape}"
    for name in *events, "steps":
        if arrays[name].dtype not in (np.int32, np.int64) or arrays[name].min() < (name == "steps"):
            return f"{name} does not hold counts"
    return _raster_fault(arrays, network, samples) if "raster_steps" in arrays else None


def _raster_fault(arrays: dict[str, np.ndarray], network: Network, samples: int) -> str | None:
    numbers, bits = arrays["raster_steps"], arrays.get("raster_bits")
    is_list = numbers.dtype == np.int64 and numbers.ndim == 1
    if not is_list or (np.diff(numbers, prepend=-1, append=samples * int(arrays["steps"])) < 1).any():
        return "raster_steps does not hold steps of the run in order"
    shape = len(numbers), step_words(network)
    if bits is None or (bits.shape, bits.dtype) != (shape, np.uint32):
        return f"it has no uint32 array raster_bits of shape {shape}"
    return None
