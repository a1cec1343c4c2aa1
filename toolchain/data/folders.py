"""The files of a data folder, and the classes that its sub-folders stand for."""

import os
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from toolchain.data.samples import Samples
from toolchain.errors import InputError

IMAGES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp", ".pgm", ".ppm", ".gif")
PART_FOLDERS = {
    "train": ("train", "training"),
    "validation": ("validation", "val", "valid"),
    "test": ("test",),
}


def _is_stray(name: str) -> bool:
    return name.startswith((".", "__MACOSX", "@eaDir"))


def list_files(root: Path) -> list[str]:
    """Paths below `root`, with numbers in their natural order, so that frame 10 follows frame 9."""
    names, visited = [], set()
    for folder, children, files in os.walk(root, followlinks=True, onerror=_raise):
        visited.add(Path(folder).resolve())
        children[:] = [c for c in children if not _is_stray(c) and Path(folder, c).resolve() not in visited]
        prefix = "".join(f"{part}/" for part in Path(folder).relative_to(root).parts)
        names += [prefix + name for name in files if not _is_stray(name)]
    return sorted(names, key=lambda name: (re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name))


def _raise(error: OSError) -> None:
    raise error


def part_folders(root: Path) -> dict[str, Path]:
    """The sub-folders of a data set that comes already split, by part."""
    children = {child.name.lower(): child for child in root.iterdir() if child.is_dir()}
    parts = {
        part: children[name] for part, names in PART_FOLDERS.items() for name in names if name in children
    }
    return parts if len(parts) > 1 else {}


def with_folder_classes(samples: Samples, root: Path) -> Samples:
    """Label each sample by the sub-folder that holds it. Classes are numbered in sorted order."""
    loose = [name for name in samples.names if "/" not in name]
    if len(loose) == len(samples):
        return samples
    if loose:
        raise InputError(f"{root / loose[0]} lies beside the class folders: move it into one, or away")
    classes, labels = np.unique([name.partition("/")[0] for name in samples.names], return_inverse=True)
    return replace(samples, labels=labels, label_names=tuple(classes.tolist()))
