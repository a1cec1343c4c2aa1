"""Samples from a folder's files, labelled by their sub-folders or by a label file."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from toolchain.data.arrays import with_labels
from toolchain.data.classes import with_named_classes
from toolchain.data.columns import Labels, labels_in
from toolchain.data.events import PACKED
from toolchain.data.joining import file_of
from toolchain.data.kinds import commonest, commonest_but_eeg, sample_files
from toolchain.data.names import natural, plain
from toolchain.data.readers import from_files
from toolchain.data.request import Request
from toolchain.data.samples import Samples
from toolchain.data.splits import parts_named
from toolchain.data.tables import TABLES, FileIndex, Row, read_rows
from toolchain.support.errors import InputError

STRAYS = (".", "~$", "__MACOSX", "@eaDir")  # how the names of files that systems leave behind begin


def list_files(root: Path) -> list[str]:
    """Paths below `root`, with numbers in their natural order, so that frame 10 follows frame 9."""
    names, visited = [], set()
    for folder, children, files in os.walk(root, followlinks=True, onerror=_raise):
        visited.add(Path(folder).resolve())
        own = [child for child in children if not child.startswith(STRAYS)]
        children[:] = [child for child in own if Path(folder, child).resolve() not in visited]
        prefix = "".join(f"{part}/" for part in Path(folder).relative_to(root).parts)
        names += [prefix + name for name in files if not name.startswith(STRAYS)]
    return sorted(names, key=natural)


def _raise(error: OSError) -> None:
    raise error


def wrapper_in(root: Path, files: list[str], classes: tuple[str, ...]) -> Path | None:
    """The lone sub-folder that only wraps the data: it is no class, and holds the folders or the labels."""
    names = commonest(files)
    outer = {name.partition("/")[0] for name in names}
    if len(outer) != 1 or not (inner := root / outer.pop()).is_dir():
        return None
    if plain(inner.name) in map(plain, classes):
        return None
    within = [name.partition("/")[2] for name in files if name.startswith(f"{inner.name}/")]
    names_within = commonest(within)
    has_folders = any("/" in name for name in names_within)
    if not (has_folders or _rows(_tables(inner, within, names_within), names_within)):
        return None
    return None if _rows(_tables(root, files, names), names) else inner


def _tables(root: Path, files: list[str], names: list[str]) -> list[Path]:
    # Text files label N-MNIST's recordings. Beside images, they are notes.
    endings = TABLES if names[0].lower().endswith(PACKED) else tuple(set(TABLES) - {".txt"})
    tables = {name for name in files if "/" not in name and name.lower().endswith(endings)} - set(names)
    return [root / name for name in sorted(tables, key=natural) if "readme" not in name.lower()]


def _rows(tables: list[Path], names: list[str]) -> list[Row]:
    index = FileIndex(names if tables else ())
    return [row for table in tables for row in read_rows(table, index)]


def from_folder(root: Path, files: list[str], request: Request) -> Samples:
    names = sample_files(root, files)
    tables = _tables(root, files, names)
    if rows := _rows(tables, names):
        if missing := set(range(len(names))) - {row.file for row in rows}:
            raise InputError(
                f"{root / names[min(missing)]} has no label. To use only the files that a label file lists, "
                "give that file as the data"
            )
        labels = labels_in(rows, request.model.output_names)
        _check_guess(root, names, labels)
        return _labelled(root, names, labels, request)
    samples = _with_folder_classes(from_files(root, names, request), root, request)
    if samples.labels is None and (unused := [table for table in tables if table.suffix.lower() == ".csv"]):
        raise no_rows(unused[0])
    return samples


def from_table(table: Path, request: Request) -> Samples | None:
    """The files that a label file lists, which lie beside it or below, or None if it lists none."""
    files = [name for name in list_files(table.parent) if name != table.name]
    if not (rows := read_rows(table, FileIndex(commonest_but_eeg(files)))):
        return None
    names = sample_files(table.parent, files)
    return _labelled(table.parent, names, labels_in(rows, request.model.output_names), request)


def no_rows(table: Path) -> InputError:
    return InputError(f"{table} labels no file of its folder: each row needs a file's name and its labels")


def _check_guess(root: Path, names: list[str], labels: Labels) -> None:
    """A table beside class folders may only describe the files. Fractions are no classes, and so no rival."""
    folders, values = [name.rpartition("/")[0] for name in names], labels.values.ravel().tolist()
    if not labels.guessed_column or any(isinstance(value, float) and value % 1 for value in values):
        return
    pairs = set(zip(folders, values, strict=True))
    if len(set(folders)) > 1 and not len(pairs) == len(set(folders)) == len(set(values)):
        raise InputError(
            f"{root} could be labelled by its sub-folders, or by column {labels.guessed_column} of its "
            "table: move the table away, or give it as the data"
        )


def _check_numbering(root: Path, samples: Samples, classes: tuple[str, ...]) -> None:
    """Files that lie in the folders of the model's classes show whether a table numbers them as it does."""
    if np.asarray(samples.labels).ndim != 1 or samples.label_names:
        return
    numbers = {plain(name): number for number, name in enumerate(classes)}
    for name, label in zip(samples.names, np.asarray(samples.labels).tolist(), strict=True):
        folder = name.rpartition("/")[0].rpartition("/")[2]
        if (number := numbers.get(plain(folder), label)) != label:
            raise InputError(
                f"{root / name} is labelled {label}, and {folder} is the model's class {number}: "
                "write class names as the labels"
            )


def _labelled(root: Path, names: list[str], labels: Labels, request: Request) -> Samples:
    names = [names[file] for file in labels.files]
    samples, places = from_files(root, names, request), {name: place for place, name in enumerate(names)}
    rows = np.array([file_of(name, places) for name in samples.names])  # a file may hold several samples
    groups = samples.groups if labels.groups is None else labels.groups[rows]
    samples = replace(samples, label_names=labels.names, groups=groups, classes_are_unnumbered=False)
    samples = with_labels(samples, labels.values[rows], str(root))
    _check_numbering(root, samples, request.model.output_names)
    parts = _parts_by_folder(samples.names) if labels.parts is None else labels.parts[rows]
    samples = replace(samples, parts=parts)
    folders = np.array([name.rpartition("/")[0] for name in samples.names])
    if labels.groups is None and np.asarray(samples.labels).ndim == 2 and len(set(folders)) > 1:
        return replace(samples, groups=folders)  # the sub-folders of a regression are its sequences
    return samples


def _with_folder_classes(samples: Samples, root: Path, request: Request) -> Samples:
    if samples.labels is not None:  # the files' own
        _check_numbering(root, samples, request.model.output_names)
        return replace(samples, parts=_parts_by_folder(samples.names))
    loose = [name for name in samples.names if "/" not in name]
    if len(loose) == len(samples):
        return samples
    if loose:
        raise InputError(f"{root / loose[0]} lies beside the class folders: move it into one, or away")
    folders = [name.partition("/")[0] for name in samples.names]
    samples = replace(samples, parts=_parts_by_folder(samples.names))
    if len(set(folders)) == 1 and folders[0].lower() in ("images", "frames"):
        return samples
    return with_named_classes(samples, folders)


def _parts_by_folder(names: Sequence[str]) -> np.ndarray | None:
    return parts_named(name.split("/")[:-1] for name in names)
