"""Which neurons sent an event in which step, as bits. It covers as many steps as a fixed memory allows."""

import math
from dataclasses import dataclass

import numpy as np

from toolchain.network import INPUT, Network

MOST_BITS = 2**28
MOST_STEPS = 2**15
STRETCH = 64  # steps that are kept together, of a sample too long to keep whole
WORD_BITS = 32


def word_ranges(network: Network) -> dict[int, range]:
    """Where each source of events lies in a step's words."""
    sources = [INPUT] if network.layers[0].projections else []
    sources += [index for index, layer in enumerate(network.layers) if not layer.neuron.is_readout]
    ends = np.cumsum([0, *(-(-math.prod(network.shape_of(s)) // WORD_BITS) for s in sources)]).tolist()
    return dict(zip(sources, map(range, ends, ends[1:]), strict=False))


def step_words(network: Network) -> int:
    return sum(map(len, word_ranges(network).values()))


def bit_of(neurons: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Where neurons, given as flat indices, lie in their source's bits, which have channels innermost."""
    channel, position = np.divmod(neurons, math.prod(shape[1:]))
    return position * shape[0] + channel


def in_bit_order(values: np.ndarray) -> np.ndarray:
    """A value for each neuron of a source, flat and in the order of `bit_of`."""
    return np.moveaxis(values, 0, -1).ravel()


def in_shape(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The inverse of `in_bit_order`."""
    return values.reshape(-1, shape[0]).T.reshape(shape)


def spread_among(whole: int, most: int) -> np.ndarray:
    """All numbers below `whole`, or one from each of equal parts: a stride could fall in with the data."""
    count = min(most, whole)
    edges = np.arange(count + 1) * whole // count
    return np.random.default_rng(0).integers(edges[:-1], edges[1:])


def room(words: int) -> int:
    """How many steps of so many words a raster may keep."""
    return max(min(MOST_BITS // (WORD_BITS * max(words, 1)), MOST_STEPS), 1)


def steps_to_keep(samples: int, steps: int, most: int) -> np.ndarray:
    """All the steps or, if there are too many, those of samples or stretches from all over the run."""
    if samples * steps <= most:
        return np.arange(samples * steps)
    length = steps if steps <= most else min(STRETCH, most)
    drawn = spread_among(samples * steps // length, most // length)
    return (drawn[:, None] * length + np.arange(length)).ravel()


@dataclass(frozen=True, eq=False)
class Raster:
    numbers: np.ndarray  # of the steps that are kept, in order, counted on from sample to sample
    bits: np.ndarray  # uint32, as (steps kept, words); each layer's step is that of its own window

    @classmethod
    def silent(cls, network: Network, numbers: np.ndarray) -> "Raster":
        return cls(numbers, np.zeros((len(numbers), step_words(network)), np.uint32))

    @classmethod
    def of(cls, network: Network, sent: dict[int, np.ndarray], steps: int, numbers: np.ndarray) -> "Raster":
        """From each source's events, as (samples, *shape, steps or 1)."""
        raster, (sample, step) = cls.silent(network, numbers), np.divmod(numbers, steps)
        for source, words in word_ranges(network).items():
            events = np.moveaxis(sent[source][sample, ..., step % sent[source].shape[-1]] != 0, 1, -1)
            flat = events.reshape(len(numbers), math.prod(events.shape[1:]))
            packed = np.packbits(flat, axis=1, bitorder="little")
            raster.bits[:, words.start : words.stop].view(np.uint8)[:, : packed.shape[1]] = packed
        return raster

    def events(self, network: Network, source: int, neurons: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Whether these neurons of a source sent in these kept steps, as (neurons, steps)."""
        word, bit = np.divmod(bit_of(neurons, network.shape_of(source)), WORD_BITS)
        return (self.bits[np.ix_(rows, word_ranges(network)[source].start + word)] >> bit & 1 == 1).T

    def senders(self, network: Network, source: int, rows: np.ndarray) -> np.ndarray:
        """For each neuron of a source, whether it sent in any of these kept steps."""
        words, shape = word_ranges(network)[source], network.shape_of(source)
        in_any = np.bitwise_or.reduce(self.bits[rows, words.start : words.stop])
        bits = np.unpackbits(in_any.view(np.uint8), count=math.prod(shape), bitorder="little")
        return in_shape(bits, shape)

    def whole_samples(self, steps: int) -> np.ndarray:
        """The samples that it keeps, or none if it keeps only stretches."""
        samples = self.numbers[::steps] // steps
        is_whole = np.array_equal(self.numbers, (samples[:, None] * steps + np.arange(steps)).ravel())
        return samples if is_whole else samples[:0]

    def thinned(self, steps: int, most: int) -> "Raster":
        """With at most so many steps."""
        if len(self.numbers) <= most:
            return self
        samples = len(self.whole_samples(steps))
        rows = steps_to_keep(*((samples, steps) if samples else (1, len(self.numbers))), most)
        return Raster(self.numbers[rows], self.bits[rows])

    def joined(self, other: "Raster", offset: int, steps: int) -> "Raster":
        """Followed by one that starts `offset` steps after its own start."""
        if not len(other.numbers):
            return self
        numbers = np.concatenate([self.numbers, other.numbers + offset])
        both = Raster(numbers, np.concatenate([self.bits, other.bits]))
        return both.thinned(steps, room(self.bits.shape[1]))
