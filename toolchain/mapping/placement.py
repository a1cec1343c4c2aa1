"""Placing cores on the mesh so that those that talk most lie closest, by seeded annealing."""

import numpy as np

from toolchain.hardware import Chip
from toolchain.mapping.wiring import Routes

WINDOW = 256  # neighbouring places that are rearranged together: the work then grows only with the cores
MOVES = 4000  # tried in all, unless that leaves a core fewer than `LEAST_ROUNDS`
LEAST_ROUNDS, MOST_ROUNDS = 3, 80
HOT, COLD = 0.3, 0.01


def place(routes: Routes, cores: int, slots: int, chip: Chip) -> np.ndarray:
    """A place for each core, among the first `slots`, that costs no more hop energy than its own number."""
    ends = np.concatenate([routes.source, routes.target]), np.concatenate([routes.target, routes.source])
    apart = ends[0] != ends[1]
    this, other, traffic = ends[0][apart], ends[1][apart], np.tile(routes.messages, 2)[apart]
    places, rng = np.arange(cores), np.random.default_rng(0)
    if cores <= int(chip.mesh.cores_per_tile):
        return places
    rounds = int(np.clip(MOVES // cores, LEAST_ROUNDS, MOST_ROUNDS))
    for first in range(0, min(cores, max(slots - WINDOW // 2, 1)), WINDOW // 2):
        window = np.arange(first, min(first + WINDOW, slots))
        inside = (places[this] >= first) & (places[this] <= window[-1])
        pairs = (places[this[inside]] - first) * slots + places[other[inside]]
        talk = np.bincount(pairs, traffic[inside], len(window) * slots).reshape(len(window), slots)
        moved = np.arange(slots)
        moved[window] = first + _anneal(talk, window, chip, rounds, rng)
        places = moved[places]
    return places


def _anneal(
    talk: np.ndarray, window: np.ndarray, chip: Chip, rounds: int, rng: np.random.Generator
) -> np.ndarray:
    """Where in the window the holder of each of its places should go. `talk` is (window, every place)."""
    mesh, per_tile = chip.mesh, int(chip.mesh.cores_per_tile)
    tiles, tile = np.unique(window // per_tile, return_inverse=True)
    here = mesh.locate(tiles[:, None] * per_tile)
    distance = chip.energy.of_hops(*mesh.hops(here, mesh.locate(np.arange(talk.shape[1]))))
    cost = distance @ talk.T  # [tile, holder]: what the holder's traffic would cost from that tile
    talk, distance = talk[:, window], distance[:, tiles * per_tile]
    holders = np.arange(len(window))
    at, talkers = holders.copy(), np.flatnonzero(cost.any(axis=0))
    if not len(talkers):
        return at
    best, change, least = at.copy(), 0.0, 0.0
    hot = (
        HOT
        * talk.sum()
        / len(talkers)
        * distance[distance > 0].min(initial=distance.max())
        * rounds
        / MOST_ROUNDS
    )
    for heat in hot * np.geomspace(1, COLD, rounds):
        for mover, noise in zip(talkers, heat * rng.gumbel(size=(len(talkers), len(window))), strict=True):
            home = tile[mover]
            swap = cost[tile, mover] - cost[home, mover] + cost[home] - cost[tile, holders]
            swap += 2 * talk[mover] * distance[home, tile]
            partner = (swap - noise).argmin()
            away = tile[partner]
            if away != home:
                cost += np.outer(distance[away] - distance[home], talk[mover] - talk[partner])
                tile[mover], tile[partner] = away, home
                at[mover], at[partner] = at[partner], at[mover]
                change += swap[partner]
                if change < least:
                    best, least = at.copy(), change
    return best
