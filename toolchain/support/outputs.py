"""The guard on every output: a command replaces only what it wrote itself, unless it is forced to."""

import json
import os
import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from toolchain.support.errors import InputError
from toolchain.support.files import SIGNED_ENDINGS, is_signed, signer


@contextmanager
def guard(
    command: str, paths: Sequence[Path], force: bool = False, records: Sequence[Path] = ()
) -> Iterator[None]:
    """Refuse now if writing `paths` would replace another's file, and sign what is then written.

    `records` are files beside them, such as result.json, that show an earlier output of this command. They
    vouch for text files and pictures, which carry no signature, and for a folder in which nothing has one.
    """
    unsigned = [path for path in paths if os.path.lexists(path) and not is_signed(path, command)]
    uses_signatures = any(is_signed(path, command) for path in (*paths, *records))
    for path in unsigned:
        if path.is_dir():
            raise InputError(f"{path} is a folder, and bench {command} would write a file there")
        if not force and (not records or (uses_signatures and path.suffix.lower() in SIGNED_ENDINGS)):
            raise InputError(
                f"{path} exists, and bench {command} did not write it: choose another name, or replace it "
                "with --force"
            )
    token = signer.set(command)
    try:
        yield
    finally:
        signer.reset(token)


def check_netx_name(out: Path) -> None:
    if out.is_dir() or out.suffix.lower() != ".net":
        raise InputError(f"--out names a NetX file, which ends in .net, and not {out}")


def json_record(path: Path, *keys: str) -> list[Path]:
    """For `guard`'s records: this file, if it is a JSON object with these keys."""
    with suppress(OSError, ValueError, AttributeError, RecursionError):
        if set(keys) <= json.loads(path.read_bytes()).keys():
            return [path]
    return []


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
def working_in(folder: Path) -> Iterator[None]:
    """Make and `claim` a folder for long work. If it was new and stays empty, it goes again."""
    if is_new := not os.path.lexists(folder):
        folder.mkdir(parents=True, exist_ok=True)
    try:
        with claim(folder):
            yield
    finally:
        if is_new:
            with suppress(OSError):
                folder.rmdir()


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
