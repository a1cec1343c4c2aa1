"""A child interpreter for Lava, which hangs on any error and leaves its processes behind when it is ended.

The child leads a process group, which is killed on every way out. If we die first, the child's standard
input closes, and its guard kills the group (see `child.main`).
"""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any

from toolchain.lava_bridge.compat import require_lava
from toolchain.lava_bridge.request import NotRunnable
from toolchain.support.errors import CheckFailed

POLL_S = 0.1
FULL_DISK_BYTES = 2**16  # what a disk may have left after a write has failed
LOG, PULSE = "log", "pulse"  # in the child's folder: all that Lava prints, and the number of its last step


@dataclass
class Interpreter:
    folder: Path
    process: subprocess.Popen
    connection: Connection
    is_closed: bool = False

    def ask(self, request: Any, patience_s: float) -> Any:
        """The child's answer, unless it dies, or goes `patience_s` without finishing a step."""
        with suppress(ConnectionError, EOFError):
            self.connection.send(request)
            pulse, still_s = b"", 0.0  # counted in polls, so that time spent suspended does not count
            while self.process.poll() is None:
                if self.connection.poll(POLL_S):
                    return self.connection.recv()
                before, pulse = pulse, (self.folder / PULSE).read_bytes()
                still_s = still_s + POLL_S if pulse == before else 0.0
                if still_s > patience_s:
                    raise CheckFailed(f"Lava made no progress for {patience_s:.0f} s, and was stopped")
        last_words = (self.folder / LOG).read_text(errors="replace").strip().rpartition("\n")[2]
        raise CheckFailed(f"Lava failed: {last_words or 'its interpreter was killed'}")

    def close(self) -> None:
        if not self.is_closed:
            with suppress(ProcessLookupError, PermissionError):  # macOS says the latter of a dead group
                os.killpg(self.process.pid, signal.SIGKILL)
        self.is_closed = True


@contextmanager
def start_interpreter(started: Interpreter | None = None) -> Iterator[Interpreter]:
    """A new one, unless one has had a `head_start`."""
    with closing(started) if started else _launched() as lava:
        try:
            yield lava
        except (OSError, CheckFailed) as error:  # on a full disk, Lava cannot even log why it died
            if shutil.disk_usage(lava.folder).free >= FULL_DISK_BYTES:
                raise
            raise NotRunnable(
                f"the disk of {lava.folder.parent} is too full for Lava's scratch files: "
                "free some space, or set TMPDIR to another folder"
            ) from error


@contextmanager
def head_start() -> Iterator[Interpreter | None]:
    """An interpreter for a later `replay`, which imports Lava while we do other work."""
    with ExitStack() as stack:
        lava = None
        with suppress(NotRunnable, OSError):  # the replay will meet the same, and report it
            lava = stack.enter_context(_launched())
            lava.connection.send(None)
        yield lava


@contextmanager
def _launched() -> Iterator[Interpreter]:
    require_lava()
    if os.name != "posix":
        raise NotRunnable("the Lava bridge needs Linux or macOS")
    # Lava forks, and a thread pool does not survive that.
    one_thread = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
    search_path = os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)
    ours, theirs = Pipe()
    with ours, theirs, tempfile.TemporaryDirectory(prefix="snn-toolchain-lava-") as name:
        folder = Path(name)
        (folder / PULSE).touch()
        with (folder / LOG).open("ab") as log:
            process = subprocess.Popen(
                [sys.executable, "-Wignore", "-m", f"{__package__}.child.main", str(theirs.fileno()), name],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                cwd=folder,
                env={**os.environ, **one_thread, "PYTHONPATH": search_path, "HDF5_USE_FILE_LOCKING": "FALSE"},
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        with process, closing(Interpreter(folder, process, ours)) as lava:
            theirs.close()
            yield lava
