"""The engine against its peers, on one workload."""

from collections.abc import Sequence
from typing import Any

from bench.benchmarks import timing
from bench.benchmarks.peers import time_peers
from bench.benchmarks.workloads import Workload


def measure(workload: Workload, threads: Sequence[int], eager: bool, lava: bool) -> dict[str, Any]:
    by_threads = {}
    for count in threads:
        ours, peers = timing.time_engine(workload, count), time_peers(workload, count, eager)
        by_threads[count] = {
            "engine": vars(ours),
            "peers": {name: vars(peer) for name, peer in peers.items()},
            "lead": min(peer.seconds for peer in peers.values()) / ours.many_s,
        }
    if lava := lava and not workload.network.is_graded:
        timing.check_on_lava(workload)
    lava_s = timing.time_lava(workload) if lava else None
    return {"is_graded": workload.network.is_graded, "threads": by_threads, "lava_s": lava_s}
