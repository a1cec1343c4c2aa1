"""What the events of each source ask of each core and link, step by step."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from toolchain.network import INPUT
from toolchain.profiler.effect import Effect
from toolchain.profiler.reach import StoredProjection, stored_projections
from toolchain.profiler.traffic import Traffic, add_to_links
from toolchain.profiler.wiring import WiredMapping, parts_by_core
from toolchain.raster import Raster, word_ranges

SYNOPS, WORD_READS, SPIKES, MESSAGES = range(4)

Readers = dict[int, list[tuple[StoredProjection, np.ndarray]]]
"""By core, each projection from a source with the neurons that the core holds of its layer."""


@dataclass(frozen=True, eq=False)
class Load:
    """Of one source. The last axis of its counts has the raster's steps, and then the whole run's total."""

    source: int
    spikes: np.ndarray
    cores: np.ndarray
    work: np.ndarray  # [`SYNOPS` to `MESSAGES`, one of `cores`, step]
    links: np.ndarray  # a row for each: the column and row of the tile that it leaves, and of the next
    crossings: np.ndarray  # [one of `links`, step]


def loads(mapping: WiredMapping, raster: Raster) -> Iterator[Load]:
    network, activity, chip = mapping.wired_for
    stored = stored_projections(network, chip)
    readers: dict[int, Readers] = defaultdict(lambda: defaultdict(list))
    for core, parts in parts_by_core(mapping):
        for index, neurons in parts.items():
            for projection in stored[index]:
                readers[projection.source][core].append((projection, neurons))
    for source, words in word_ranges(network).items():
        in_all = activity.events_of(source)
        homes = np.zeros(in_all.shape, np.int32) if source == INPUT else mapping.layers[source]
        traffic = Traffic(in_all, homes, raster.bits[:, words.start : words.stop])
        yield _load(mapping, source, traffic, readers[source], len(raster.numbers) + 1)


def _load(mapping: WiredMapping, source: int, traffic: Traffic, readers: Readers, length: int) -> Load:
    mesh, is_on_chip, effect_of = mapping.wired_for[2].mesh, source in mapping.on_chip, cache(Effect)
    homes = mapping.layer_cores[source] if is_on_chip else np.arange(0)
    cores = np.union1d(np.array(list(readers), int), homes)
    work = np.zeros((4, len(cores), length), np.int64)
    links = np.zeros((mapping.chips * int(mesh.columns), int(mesh.rows), 2, 2, length), np.int64)
    columns, rows = mesh.locate(np.arange(mapping.slots))
    for core, parts in readers.items():
        for projection, neurons in parts:
            sources, synops, word_reads = effect_of(projection).on(neurons)
            work[:SPIKES, cores.searchsorted(core)] += traffic.hear(sources, synops, word_reads)
        senders, _, messages = traffic.next_receiver()
        if is_on_chip:
            work[MESSAGES, cores.searchsorted(senders)] += messages
            add_to_links((columns[senders], rows[senders]), (columns[core], rows[core]), messages, links)
    if source != INPUT:
        traffic.hear(np.arange(mapping.layers[source].size))
    senders, _, spikes = traffic.next_receiver()
    if is_on_chip:
        work[SPIKES, cores.searchsorted(senders)] = spikes
    used = column, row, axis, forward = np.nonzero(links[..., -1])
    onward = 2 * forward - 1
    return Load(
        source,
        spikes.sum(axis=0),
        cores,
        work,
        np.column_stack([column, row, column + onward * (1 - axis), row + onward * axis]),
        links[used],
    )
