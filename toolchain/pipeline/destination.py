"""An output folder that one command at a time may write, and whose other files are never harmed."""

import os
import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from toolchain.errors import InputError


@contextmanager
def claim(folder: Path) -> Iterator[None]:
    """Hold `folder`, which need not exist yet, or refuse. The system frees the lock of a killed holder."""
    if os.path.lexists(folder) and not folder.is_dir():
        raise InputError(f"--out takes a folder, and {folder} is a file")
    folder.parent.mkdir(parents=True, exist_ok=True)
    path = _hidden(folder, "lock")
    try:
        lock = FileLock(path).acquire(timeout=0)
    except Timeout:
        raise InputError(
            f"another run is writing to {folder}: wait for it, or choose another --out"
        ) from None
    try:
        with lock:
            yield
    finally:
        with suppress(OSError):
            path.unlink()


@contextmanager
def staged(folder: Path, names: Sequence[str]) -> Iterator[Path]:
    """Yield a scratch folder in which to write `names`, which reach `folder` only when all are complete.

    A new folder appears in one step. In an existing one, the last name is absent while the files are a mix.
    """
    scratch = _hidden(folder, f"partial-{secrets.token_hex(4)}")
    scratch.mkdir()
    try:
        yield scratch
        if not folder.exists():
            scratch.rename(folder)
            return
        (folder / names[-1]).unlink(missing_ok=True)
        for name in names:
            (scratch / name).replace(folder / name)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _hidden(folder: Path, ending: str) -> Path:
    """Beside a new folder, and inside an existing one, which may be a mount with a read-only parent."""
    return folder / f".{ending}" if folder.exists() else folder.with_name(f".{folder.name}.{ending}")
