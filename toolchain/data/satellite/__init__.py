"""Synthetic images of a satellite in orbit with its position, rendered on demand from a seed."""

from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field, model_validator

from toolchain.data.samples import Samples
from toolchain.data.satellite import earth, mesh, orbits
from toolchain.network.shapes import Shape, shape_text
from toolchain.support.errors import InputError
from toolchain.support.limits import check_limit
from toolchain.support.settings import Settings, validate

SHAPE = (3, 64, 64)
SPLITS = {"train": (2000, 30), "validation": (400, 5), "test": (40, 10)}
"""The sequences of each split, and the frames of each sequence, unless others are asked for."""
# Frames of one sequence are much alike, so many short ones teach more. No shipped model began on this seed.
MANY_SHORT: Any = {"sequences": 60_000, "frames": 5, "seed": 1}


class Scene(Settings):
    """What is rendered. The same settings always give the same frames."""

    sequences: int | None = Field(default=None, ge=1, le=100_000)
    frames: int | None = Field(default=None, ge=1, le=1_000)  # more follow the same path in finer steps
    seed: int = Field(default=0, ge=0)
    distance_m: tuple[float, float] = (15.0, 40.0)
    mesh: Path | None = None
    earth: Path | None = None

    @model_validator(mode="after")
    def _near_before_far(self) -> "Scene":
        if not 0 < self.distance_m[0] < self.distance_m[1]:
            raise ValueError("distance_m is the nearest and then the farthest distance, both above 0")
        return self


def samples(split: str = "test", shape: Shape | None = None, **settings: Any) -> Samples:
    """Frames labelled with x, y, z in metres. `settings` are the fields of `Scene`."""
    from toolchain.data.satellite.raster import render

    if split not in SPLITS:
        raise InputError(f"the satellite data has no split {split!r}: choose from {', '.join(SPLITS)}")
    shape = tuple(shape or SHAPE)
    if shape != (3, size := shape[-1], size) or size < 1:
        raise InputError(
            f"the satellite data has square RGB frames, such as 3x64x64, not {shape_text(shape)}"
        )
    check_limit("a frame", size * size, "pixels")
    scene = validate(Scene, settings, "the satellite data")
    sequences, frames = scene.sequences or SPLITS[split][0], scene.frames or SPLITS[split][1]
    body = mesh.read(scene.mesh) if scene.mesh else mesh.built_in()
    body.check_fits(scene.distance_m)
    texture = earth.read(scene.earth, size) if scene.earth else earth.procedural()
    paths = orbits.draw(sequences, seed=(scene.seed, list(SPLITS).index(split)))
    sequence, frame = np.divmod(np.arange(sequences * frames), frames)
    time = (frame + 0.5) / frames

    def read(indices: np.ndarray) -> np.ndarray:
        views = orbits.views(paths[sequence[indices]], time[indices], scene.distance_m)
        return render(body, texture, views, size)

    return Samples(
        names=[f"{split}-{s:04}-{f:03}" for s, f in zip(sequence.tolist(), frame.tolist(), strict=True)],
        shape=shape,
        read=read,
        labels=orbits.position_m(paths[sequence], time, scene.distance_m),
        label_names=("x", "y", "z"),
        are_images=True,
        groups=sequence,
        note="The images are synthetic, and positions are in metres.",
    )
