"""A source's values as an image. Bytes count up from the least value, as their dot product has no sign."""

import numpy as np

from toolchain.engine.operation import Buffer, Operation, Turn
from toolchain.engine.packing import aligned
from toolchain.engine.synapses.bundle import Source, View
from toolchain.engine.synapses.staging import Digit, Line, Reader, Staged, by_step, staged
from toolchain.engine.tiles import Sent
from toolchain.support.lanes import LANES, Number, counting, loop, smaller, where


def stage(source: Source, view: View, digit: Digit, span: int, threads: int) -> Staged:
    (rows, columns), bounds = map(Line.of, view.axes), source.bounds.times(view.members)
    channels = len(view.channels)
    is_plain = rows.is_source and columns.is_source and view.members == 1 and channels == view.pixel
    if is_plain and bounds.is_small and bounds.least == 0:
        return staged(source.sent, view, view.axes[1].sources * channels, channels)
    reader, pitch = Reader.of(source, view, digit, threads), len(columns.sources) * channels + LANES
    image = by_step(reader, span, pitch, np.int8 if bounds.is_small else np.int16)
    if zero := -bounds.least * bounds.is_small:
        image.events[:] = zero
    pieces = _pieces(columns.sources, view)
    copying = Operation(copy_image, reader, pieces, len(pieces), image, pitch, zero, gate=digit.gate)
    return staged(image, view, pitch, channels, copying, reader.parts)


def _pieces(sources: np.ndarray, view: View) -> np.ndarray:
    """The stretches that a row is copied in: where each lies in the source and the image, and its length."""
    pixels, channels = np.flatnonzero(sources >= 0), len(view.channels)
    starts, places = sources[pixels] * view.pixel, pixels * channels
    goes_on = (np.diff(starts, prepend=-channels - 1) == channels) & (np.diff(places, prepend=0) == channels)
    firsts = np.flatnonzero(~goes_on)
    lengths = np.diff(firsts, append=len(pixels)) * channels
    return aligned(np.stack([starts[firsts], places[firsts], lengths], axis=1), np.int32)


def copy_image(
    turn: Turn, reader: Reader, pieces: Buffer, piece_count: Number, image: Sent, pitch: Number, zero: Number
) -> None:
    bits = image.events.bits
    for step, row, source in reader.own_rows(turn):
        for piece in loop(0, piece_count):
            start, place, length = (pieces[3 * piece + field] for field in range(3))
            target = image.at(turn, step) + (row * pitch + place)
            for index in loop(0, length, LANES):
                is_inside = counting(bits, LANES) < smaller(length - index, LANES)
                target[index] = where(is_inside, reader.read(source + (start + index)).to(bits), 0) + zero
