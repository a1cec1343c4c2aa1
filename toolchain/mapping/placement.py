"""Placing cores on the mesh so that those that exchange most lie closest, by seeded annealing."""

import numpy as np

from toolchain.hardware import Chip, Mesh
from toolchain.profiler.wiring import Routes
from toolchain.support.kernels import Tensor, kernel
from toolchain.support.lanes import Variable, loop, when
from toolchain.support.reals import RealVariable, log

WINDOW = 256  # neighbouring places that are rearranged together, so that work grows only with the cores
STRIP = 8  # rows of tiles that a window spans at most
MOVES = 8000  # tried in all, as far as `ROUNDS` allows
ROUNDS = 8, 120  # the fewest and the most moves that each core tries
HEAT = 0.4, 0.015  # first and last, in what it costs to take a typical core one hop from all its partners


def place(routes: Routes, cores: int, slots: int, chip: Chip) -> np.ndarray:
    """A core number below `slots` for each of `cores`, chosen to spend little energy on hops."""
    spots, rng = _spots(chip.mesh, slots), np.random.default_rng(0)
    holders, places = np.arange(slots), np.arange(slots)  # the core at each place, and its inverse
    # Unused places hold imaginary cores, numbered from `cores` on, which have no partners.
    partners, messages = _partners(routes, slots)
    rounds = int(np.clip(MOVES // cores, *ROUNDS))
    for first in range(0, min(cores, max(slots - WINDOW // 2, 1)), WINDOW // 2):
        window = np.arange(first, min(first + WINDOW, slots))
        inside = holders[window]
        partner_places = places[np.concatenate([partners[holder] for holder in inside])]
        others = np.concatenate([window, np.setdiff1d(partner_places, window)])
        column = np.zeros(slots, int)
        column[others] = np.arange(len(others))
        traffic = np.zeros((len(window), len(others)))
        for row, holder in enumerate(inside):
            np.add.at(traffic[row], column[places[partners[holder]]], messages[holder])
        places[inside] = window[_anneal(traffic, spots[others], chip, rounds, rng)]
        holders[places[inside]] = inside
    return spots[places[:cores]]


def _spots(mesh: Mesh, slots: int) -> np.ndarray:
    """Core numbers in an order in which any stretch is compact: chip by chip, in strips, to and fro."""
    numbers = np.arange(slots)
    column, row = mesh.locate(numbers)
    strip = row // STRIP
    return np.lexsort((np.where(strip % 2, -column, column), strip, numbers // mesh.cores))


def _partners(routes: Routes, slots: int) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """For each core, the other cores that it sends to or hears from, and how many messages."""
    apart = routes.source != routes.target
    source, target, messages = routes.source[apart], routes.target[apart], routes.messages[apart]
    this, other = np.concatenate([source, target]), np.concatenate([target, source])
    order = np.argsort(this, kind="stable")
    cuts = np.searchsorted(this[order], np.arange(1, slots))
    return np.split(other[order], cuts), np.split(np.tile(messages, 2)[order].astype(float), cuts)


def _anneal(
    traffic: np.ndarray, spots: np.ndarray, chip: Chip, rounds: int, rng: np.random.Generator
) -> np.ndarray:
    """A new order for the cores on the first spots. `traffic` is between those and all of `spots`."""
    size, mesh = len(traffic), chip.mesh
    _, corners, tile = np.unique(
        spots[:size] // int(mesh.cores_per_tile), return_index=True, return_inverse=True
    )
    distance = chip.energy.of_hops(*mesh.hops(mesh.locate(spots[corners, None]), mesh.locate(spots)))
    cost = distance @ traffic.T  # [tile, holder]: what the holder's traffic would cost from that tile
    holders, movers = np.arange(size), np.flatnonzero(cost.any(axis=0))
    if not (len(movers) and cost[tile, holders].any()):
        return holders
    # With few rounds, start cooler: there is no time to recover from shuffling the layers' order.
    typical = traffic.sum() / len(movers) * distance[distance > 0].min() * rounds / ROUNDS[1]
    heats = typical * np.geomspace(*HEAT, rounds)
    draws = rng.random((rounds, len(movers), size))
    best, between = holders.copy(), distance[:, corners].copy()
    _swap(traffic[:, :size].copy(), between, cost.T.copy(), tile, movers, heats, draws, holders, best)
    return best


@kernel
def _swap(
    traffic: Tensor,
    distance: Tensor,
    cost: Tensor,
    tile: Tensor,
    movers: Tensor,
    heats: Tensor,
    draws: Tensor,
    order: Tensor,
    best: Tensor,
) -> None:
    """`best` gets the best order met as each mover, in each round, takes its best swap under Gumbel noise."""
    size, change, least = tile.length, RealVariable(0), RealVariable(0)
    for lap in loop(0, heats.length):
        for turn in loop(0, movers.length):
            mover = movers[turn]
            home, partner = tile[mover], Variable(mover)
            chosen, lowest = RealVariable(0), RealVariable(np.inf)  # the swap's cost, and that with noise
            for other in loop(0, size):
                there = tile[other]
                swap = cost[mover, there] - cost[mover, home] + cost[other, home] - cost[other, there]
                swap += 2 * traffic[mover, other] * distance[home, there]
                heat, draw = heats[lap], draws[lap, turn, other]
                # The noise is less than heat / draw, which spares most swaps its logarithms.
                with when((swap - lowest) * draw < heat):
                    noisy = swap + heat * log(0 - log(1 - draw))
                    with when(noisy < lowest):
                        partner.set(other)
                        chosen.set(swap)
                        lowest.set(noisy)
            with when((away := tile[partner]) != home):
                for holder in loop(0, size):
                    moved = traffic[mover, holder] - traffic[partner, holder]
                    with when((moved < 0) | (moved > 0)):
                        for spot in loop(0, distance.length):
                            cost[holder, spot] += (distance[away, spot] - distance[home, spot]) * moved
                tile[mover], tile[partner] = away, home
                order[mover], order[partner] = order[partner], order[mover]
                change.set(change + chosen)
                with when(change < least):
                    least.set(change)
                    for holder in loop(0, size):
                        best[holder] = order[holder]
