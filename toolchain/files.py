"""Writing files so that a kill or a full disk harms nothing."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

NETWORK_FILE = "network.net"  # in the folder of a model, a training or a run


@contextmanager
def atomic(path: Path | str) -> Iterator[Path]:
    """Yield a scratch path, to be made a file or a folder, that takes the place of `path` on success."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    # The ending is kept because NumPy and Matplotlib go by it.
    scratch = path.with_name(f".partial-{secrets.token_hex(4)}{path.suffix}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        if scratch.is_dir():
            shutil.rmtree(scratch)
        scratch.unlink(missing_ok=True)
