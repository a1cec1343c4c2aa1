"""However a run ends, it does not hang, and leaves no process, shared memory or file."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

from toolchain import lava_bridge
from toolchain.activity import Inputs
from toolchain.lava_bridge.interpreter import Interpreter
from toolchain.lava_bridge.request import CpuRequest
from toolchain.network import INPUT, Cuba, Layer, Network, Projection
from toolchain.support.errors import CheckFailed, InputError

NETWORK = Network((2,), (Layer((2,), Cuba(1), (Projection(INPUT, (2,), 2 * np.eye(2)),)),))
ENDLESS = Inputs(10**9, 4, lambda *_: np.ones((1, 2, 4), int))
PARENT = f"""
import runpy
test = runpy.run_path({__file__!r})
test["lava_bridge"].simulate(test["NETWORK"], test["ENDLESS"], progress=lambda _: print(flush=True))
"""


def lava_processes(parent):
    """The child interpreter, its guard, and then Lava's own processes."""
    (child,) = (process for process in parent.children() if "child.main" in " ".join(process.cmdline()))
    return [child, *sorted(child.children(), key=lambda process: (process.create_time(), process.pid))]


def assert_gone(processes):
    def is_running(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE

    for _ in range(200):
        if not (left := [process for process in processes if is_running(process)]):
            break
        psutil.wait_procs(left, timeout=0.1)
    assert len(processes) > 4 and not left


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_lava_does_not_outlive_a_signalled_parent(tmp_path, number):
    environment = {**os.environ, "TMPDIR": str(tmp_path)}
    script = f"import signal; signal.signal(signal.SIGINT, signal.default_int_handler){PARENT}"
    with psutil.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, env=environment) as parent:
        try:
            assert parent.stdout.readline() and list(tmp_path.iterdir())
            processes = lava_processes(parent)
            if psutil.LINUX:  # semaphores lose their names at once
                mapped = (region.path for process in processes for region in process.memory_maps())
                assert not [path for path in mapped if path.startswith("/dev/shm") and "/sem." not in path]
            parent.send_signal(number)
            parent.wait(60)
        finally:
            if parent.poll() is None:
                parent.kill()
    assert_gone(processes)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda processes, folder: (folder / "layer0").unlink(), "Lava failed: FileNotFoundError"),
        (lambda processes, folder: processes[-2].kill(), "Lava failed: one of its processes was killed"),
        (lambda processes, folder: processes[0].kill(), "Lava failed: its interpreter was killed"),
        (lambda processes, folder: processes[-2].suspend(), "no progress"),
    ],
    ids=["error in a model", "process killed", "interpreter killed", "process stuck"],
)
def test_a_failure_inside_lava_is_one_message(tmp_path, monkeypatch, harm, message):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    processes, ask = [], Interpreter.ask

    def harm_once(_):
        if not processes:
            processes.extend(lava_processes(psutil.Process()))
            harm(processes, next(tmp_path.iterdir()))
            if message == "no progress":
                monkeypatch.setattr(Interpreter, "ask", lambda self, request, _: ask(self, request, 0.5))

    with pytest.raises(CheckFailed, match=message):
        lava_bridge.simulate(NETWORK, ENDLESS, progress=harm_once)
    assert_gone(processes)
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(not psutil.LINUX, reason="needs /dev/full")
def test_a_full_disk_is_named(monkeypatch):
    monkeypatch.setattr(Interpreter, "ask", lambda *_: None)
    monkeypatch.setattr(CpuRequest, "input_file", Path("/dev/full"))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
    with pytest.raises(lava_bridge.NotRunnable, match=r"too full .* set TMPDIR"):
        lava_bridge.simulate(NETWORK, ENDLESS)


def test_a_head_start_that_is_not_used_leaves_nothing_behind():
    with pytest.raises(InputError), lava_bridge.head_start() as lava:
        raise InputError("the job is refused")
    assert lava.process.returncode == -signal.SIGKILL and not lava.folder.exists()
