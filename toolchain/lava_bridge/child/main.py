"""The child interpreter: it guards against being left behind, builds the graph, and runs steps."""

import mmap
import os
import resource
import shutil
import signal
import sys
import threading
import time
import traceback
from multiprocessing import active_children
from multiprocessing.connection import Connection, wait
from types import SimpleNamespace
from typing import Any

from toolchain.lava_bridge.compat import adapt_runtime, import_netx, stand_in
from toolchain.lava_bridge.request import CpuRequest, Loading, has_resonators


def main(connection: Connection, folder: str) -> None:
    _start_guard(connection, folder)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)  # a layer takes some twenty descriptors
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files if most_files > 0 else 10_240, most_files))
    sys.setrecursionlimit(20_000)  # Lava's compiler recurses along the graph
    request = connection.recv()  # None for a head start, which is for Lava's CPU backend with our sums
    if request is None or (isinstance(request, CpuRequest) and not request.stock):
        stand_in("scipy.signal")  # half of the start-up, and only the stock conv uses it
    adapt_runtime()
    _make_runtime_safe()
    request = request or connection.recv()
    if isinstance(request, CpuRequest):
        _serve(request, connection)
    else:
        from toolchain.lava_bridge.child.chip import run_on_chip

        connection.send(run_on_chip(request))


def _serve(request: CpuRequest, connection: Connection) -> None:
    import_netx(with_torch=request.loading is not Loading.WITHOUT_NETX and has_resonators(request.network))
    from lava.magma.core.run_conditions import RunSteps

    from toolchain.lava_bridge.child.processes import start

    root = start(request)
    threading.Thread(target=_fail_if_a_process_dies, daemon=True).start()
    connection.send(None)
    while True:
        steps, began = connection.recv(), time.perf_counter()
        root.run(RunSteps(steps))
        connection.send(time.perf_counter() - began)


def _start_guard(connection: Connection, folder: str) -> None:
    """A process that only waits for the parent to die, and so works whatever state Lava is in."""
    if os.fork() == 0:
        connection.close()
        os.read(sys.stdin.fileno(), 1)
        shutil.rmtree(folder, ignore_errors=True)
        os.killpg(0, signal.SIGKILL)


def _make_runtime_safe() -> None:
    from lava.magma.runtime import runtime
    from lava.magma.runtime.message_infrastructure import multiprocessing

    # Lava forks, so its channels need no named memory, and memory without a name cannot be left behind.
    multiprocessing.SharedMemoryManager = lambda: SimpleNamespace(
        start=lambda: None,
        shutdown=lambda: None,
        create_shared_memory=lambda size: SimpleNamespace(buf=memoryview(mmap.mmap(-1, size))),
    )
    run_process = runtime.target_fn

    def run_or_fail(**arguments: Any) -> None:
        """Lava would swallow the error, and the other processes would wait for ever."""
        try:
            run_process(**arguments)
        except Exception:
            _fail(traceback.format_exc())

    runtime.target_fn = run_or_fail


def _fail_if_a_process_dies() -> None:
    wait([process.sentinel for process in active_children()])
    time.sleep(1)  # after an error Lava stops the other processes, and the error is the better message
    _fail("one of its processes was killed, perhaps for lack of memory")


def _fail(last_words: str) -> None:
    """Kill the interpreter. The parent, or else the guard, then ends the rest and tidies up."""
    try:
        os.write(sys.stderr.fileno(), last_words.encode())
    finally:
        os.kill(os.getpgrp(), signal.SIGKILL)


if __name__ == "__main__":
    try:
        main(Connection(int(sys.argv[1])), sys.argv[2])
    except Exception:
        _fail(traceback.format_exc())
