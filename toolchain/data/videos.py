"""Samples from a video, through PyAV: each frame is an image."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from toolchain.data.images import as_samples, grid_for
from toolchain.data.joining import joined
from toolchain.data.pixels import fitted
from toolchain.data.request import Request
from toolchain.data.samples import Samples, numbered
from toolchain.support.errors import InputError, refusing, require
from toolchain.support.limits import check_limit

# FFmpeg goes by a file's content, and would follow a playlist to other files and to the network.
CONTAINERS = {"format_whitelist": "mov,matroska,avi,mpeg"}
SLACK_FRAMES = 2  # by which a whole video may fall short of the length in its header


def from_video(path: Path, request: Request) -> Samples:
    most = None if request.split else request.most
    samples = joined(path.parent, [path.name], lambda *given: islice(frames(*given), most), request)
    return replace(samples, names=numbered(len(samples)), groups=None)


def frames(path: Path, request: Request) -> Iterator[Samples]:
    for pixels in _pictures(path):
        yield _sample(pixels, path, request)


def _sample(pixels: np.ndarray, path: Path, request: Request) -> Samples:
    stored = np.moveaxis(pixels, 2, 0).shape
    grid = grid_for(request.shape or stored, stored, path)
    image = fitted(pixels, 255, grid, path)
    sample = as_samples([path.name], lambda _: image[None], grid, [stored], request)
    return replace(sample, has_white=True)


def _pictures(path: Path) -> Iterator[np.ndarray]:
    """Upright, as (height, width, bands) of 8 bits."""
    require("av", extra="video")
    import av

    with (
        refusing(f"{path} is cut short, damaged or no video", av.FFmpegError),
        av.open(str(path.absolute()), container_options=CONTAINERS) as container,
    ):
        video: Any = container.streams.best("video")
        if video is None or video.codec_context is None:
            raise InputError(f"{path} holds no video that can be decoded")
        check_limit(f"a frame of {path}", video.codec_context.width * video.codec_context.height, "pixels")
        for packet in _whole_packets(container, video, path):
            for frame in packet.decode():
                if frame.is_corrupt or packet.is_corrupt:
                    raise InputError(f"{path} is cut short or damaged: a frame cannot be decoded in full")
                pixels = frame.to_ndarray(format="gray" if frame.format.name == "gray" else "rgb24")
                yield np.rot90(np.atleast_3d(pixels), round(frame.rotation / 90))


def _whole_packets(container: Any, video: Any, path: Path) -> Iterator[Any]:
    """FFmpeg ends without a word where a file is cut between packets, so their span is held to the header."""
    start_s = end_s = 0
    for packet in container.demux():
        if (time := packet.dts if packet.pts is None else packet.pts) is not None:
            start_s = min(start_s, time * packet.time_base)
            end_s = max(end_s, (time + (packet.duration or 0)) * packet.time_base)
        if packet.stream is video:
            yield packet
    rate = video.average_rate or video.guessed_rate or 1
    announced_s = max((container.duration or 0) / 1e6, video.frames / rate)
    if end_s - start_s < announced_s - SLACK_FRAMES / rate:
        raise InputError(f"{path} is cut short: it holds {float(end_s):g} s of {float(announced_s):g}")
