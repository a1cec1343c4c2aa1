"""Finding, naming, reading and writing files. A kill or a full disk harms nothing that `atomic` writes."""

import os
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from toolchain.support.errors import InputError

NETWORK_FILE = "network.net"  # in the folder of a model, a training or a run

# HDF5 and ZIP files. Their readers ignore bytes after the end, which is where a signature goes.
SIGNED_ENDINGS = ".net", ".nir", ".npz", ".pt"

# While this names a command, `atomic` ends each file of those kinds with that name.
signer: ContextVar[str | None] = ContextVar("signer", default=None)


def shipped(name: str) -> Path:
    """The folder `models` or `hw_profiles`: inside the package once installed, and beside it in a clone."""
    package = Path(__file__).parents[1]
    return package / name if (package / name).is_dir() else package.parent / name


def public_names(given: Sequence[str | os.PathLike]) -> list[str]:
    """Names for results that users pass on: an absolute path keeps only the end that sets it apart."""
    paths = [Path(path) for path in given]

    def end_of(path: Path) -> str:
        ends = (path.parts[-count:] for count in range(1, len(path.parts) + 1))
        others = set(paths) - {path}
        return Path(*next(end for end in ends if all(o.parts[-len(end) :] != end for o in others))).as_posix()

    return [
        end_of(path) if path.is_absolute() else str(text) for text, path in zip(given, paths, strict=True)
    ]


def read_text(path: Path) -> str:
    return "".join(read_lines(path))


def read_lines(path: Path) -> Iterator[str]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield from file
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8") from None


@contextmanager
def atomic(path: Path | str) -> Iterator[Path]:
    """Yield a scratch path for a file that takes the place of `path` on success."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    # The ending is kept because NumPy and Matplotlib go by it.
    scratch = path.with_name(f".partial-{secrets.token_hex(4)}{path.suffix}")
    try:
        yield scratch
        _sign(scratch)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_whole(path: Path | str, content: bytes | memoryview) -> None:
    with atomic(path) as scratch:
        scratch.write_bytes(content)


def is_signed(path: Path, command: str) -> bool:
    signature = _signature(command)
    if not path.is_file() or path.stat().st_size < len(signature):
        return False
    with path.open("rb") as file:
        file.seek(-len(signature), os.SEEK_END)
        return file.read() == signature


def _sign(path: Path) -> None:
    command = signer.get()
    if command and path.suffix.lower() in SIGNED_ENDINGS and not is_signed(path, command):
        with path.open("ab") as file:
            file.write(_signature(command))


def _signature(command: str) -> bytes:
    return f"\nwritten by snn-toolchain's bench {command}\n".encode()
