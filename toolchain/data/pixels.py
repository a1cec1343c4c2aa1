"""One image file as (channels, height, width) in [0, 1]."""

import math
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from toolchain.data.darkness import LUMA
from toolchain.network import Shape
from toolchain.support.errors import InputError, refusing
from toolchain.support.limits import LIMITS, check_limit

FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "WEBP", "PPM", "GIF")
ASPECT_TOLERANCE = 0.02
PHOTOMETRIC, WHITE_IS_ZERO, ORIENTATION = 262, 0, 274  # TIFF's tags
# For each layout of a 16-bit PNG, Pillow's raw modes that between them give every byte, high before low.
PNG_16_BIT_MODES = {
    "RGB;16B": ("RGB;16B", "RGB;16L"),
    "RGBA;16B": ("RGBA;16B", "RGBA;16L"),
    "LA;16B": ("RGBA",),
}

# Our own limit is lower than the one that Pillow warns at.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def decode(path: Path, channels: int | None = None) -> np.ndarray:
    """The pixels as stored, (height, width, bands), upright and without alpha, for a model of `channels`."""
    # On a damaged file, decoders raise errors of nearly any type.
    with refusing(f"{path} is not a readable image", Exception):
        if path.suffix.lower() in (".tif", ".tiff") and (bands := _multispectral(path, channels)) is not None:
            return bands
        try:
            return _picture(path)
        except Image.DecompressionBombError:
            raise InputError(f"{path} is too large; the limit is {LIMITS['pixels']:,} pixels") from None


def _picture(path: Path) -> np.ndarray:
    with Image.open(path, formats=FORMATS) as file:
        check_limit(str(path), file.width * file.height, "pixels")
        if file.format not in ("MPO", "TIFF") and getattr(file, "is_animated", False):
            raise InputError(f"{path} holds several frames: save each as an image of its own")
        if (pixels := _sixteen_bit_colour(path, file)) is not None:
            return pixels
        ImageOps.exif_transpose(file, in_place=True)
        if file.mode.startswith("I"):
            grey = np.atleast_3d(np.asarray(file, np.uint16))
            # Pillow inverts such a file only if it has 8 bits or fewer.
            return ~grey if file.getexif().get(PHOTOMETRIC) == WHITE_IS_ZERO else grey
        mode = "L" if file.mode in ("1", "L", "LA") else "RGB"
        if file.has_transparency_data:
            return _without_alpha(np.asarray(file.convert(f"{mode}A")), path)
        return np.atleast_3d(np.asarray(file if file.mode == mode else file.convert(mode)))


def _sixteen_bit_colour(path: Path, file: Any) -> np.ndarray | None:
    """A PNG or PPM of 16 bits a band, of which Pillow would keep 8, or None for any other picture."""
    if file.format == "PPM" and file.mode == "RGB" and file.tile[0].args[-1] == 2**16 - 1:
        start, count = file.tile[0].offset, 3 * file.width * file.height
        is_text = file.tile[0].codec_name == "ppm_plain"
        values = np.fromfile(path, np.uint16 if is_text else ">u2", count, " " * is_text, offset=start)
        return values.astype(np.uint16).reshape(file.height, file.width, 3)
    if file.format != "PNG" or (layout := file.tile[0].args) not in PNG_16_BIT_MODES:
        return None
    passes = []
    for raw_mode in PNG_16_BIT_MODES[layout]:
        with Image.open(path) as again:
            again.tile = [again.tile[0]._replace(args=raw_mode)]
            passes.append(np.asarray(ImageOps.exif_transpose(again)))
    pixels = np.stack(passes, axis=-1).reshape(*passes[0].shape[:2], -1).view(">u2").astype(np.uint16)
    if (clear := file.info.get("transparency")) and (pixels == clear).all(axis=-1).any():
        raise _transparent(path)
    return _without_alpha(pixels, path) if "A" in layout else pixels


def _check_pages(path: Path, file: Any, channels: int | None) -> None:
    """Several pages are one image only if they are its bands. Three grey ones need not be colours."""
    pages = [page for page in file.pages if not (page.is_reduced or page.is_mask)]
    series = file.series[0]
    if len(pages) <= 1 or series.axes == "CYX":
        return
    is_stack = series.axes in ("QYX", "IYX") and series.shape[0] == len(pages) != 3
    if not (is_stack and (len(pages) == channels or (channels is None and file.is_shaped))):
        raise InputError(
            f"{path} holds {len(pages):,} pages: save each as an image of its own, or as a band of one page"
        )


def _multispectral(path: Path, channels: int | None) -> np.ndarray | None:
    """The bands of a TIFF that Pillow would refuse or cut to 8 bits, or None for a plain picture."""
    import tifffile

    with tifffile.TiffFile(path) as file:
        series, page = file.series[0], file.pages.first
        check_limit(str(path), page.imagewidth * page.imagelength, "pixels")
        check_limit(str(path), math.prod(series.shape) * series.dtype.itemsize, "unpacked bytes")
        if series.dtype.kind not in "bf" and series.dtype not in (np.uint8, np.uint16):
            raise InputError(
                f"{path} holds {series.dtype} pixels, whose white is unknown: save uint8 or uint16"
            )
        _check_pages(path, file, channels)
        has_alpha = page.samplesperpixel in (2, 4) and any(page.extrasamples)
        is_grey = series.ndim == 2 and series.dtype.kind != "f"
        is_picture = has_alpha or not page.extrasamples
        if len(series.pages) == 1 and (is_grey or (is_picture and series.dtype == np.uint8)):
            return None
        bands = np.moveaxis(series.asarray(), [series.axes.index(axis) for axis in "YX"], [0, 1])
        bands = _upright(bands.reshape(*bands.shape[:2], -1), page.tags.valueof(ORIENTATION, 1))
    return _without_alpha(bands, path) if has_alpha else bands


def _upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    mirrored = {2: (1,), 3: (0, 1), 4: (0,), 6: (1,), 7: (0, 1), 8: (0,)}.get(orientation, ())
    return np.flip(pixels.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else pixels, mirrored)


def _without_alpha(pixels: np.ndarray, path: Path) -> np.ndarray:
    if pixels[..., -1].min() < (np.iinfo(pixels.dtype).max if pixels.dtype.kind == "u" else 1):
        raise _transparent(path)
    return pixels[..., :-1]


def _transparent(path: Path) -> InputError:
    return InputError(f"{path} has transparent pixels, which have no one value: give it a background")


def fitted(pixels: np.ndarray, white: int, shape: Shape, path: Path) -> np.ndarray:
    """Float32 of that shape: grey and RGB are turned into each other, and the size is changed to fit."""
    (height, width, bands), channels = pixels.shape, shape[0]
    if bands != channels and {bands, channels} != {1, 3}:
        raise InputError(f"{path} has {bands} channels, where {channels} are needed")
    if abs(width * shape[1] / (height * shape[2]) - 1) > ASPECT_TOLERANCE:
        raise InputError(
            f"{path} is {width}x{height} pixels, and resizing it to {shape[2]}x{shape[1]} would distort it: "
            "crop it to those proportions"
        )
    if pixels.dtype.kind == "f" and not 0 <= pixels.min() <= pixels.max() <= 1:
        raise InputError(f"{path} holds {pixels.min():g} to {pixels.max():g}; a float image runs from 0 to 1")
    planes = np.array([_resized(pixels[..., band], *shape[1:]) for band in range(bands)])
    if bands > channels:
        red, green, blue = planes  # luma, written so that grey stored as RGB keeps its exact value
        planes = (green + LUMA[0] * (red - green) + LUMA[2] * (blue - green))[None]
    planes /= white
    return np.broadcast_to(planes, shape)


def _resized(band: np.ndarray, height: int, width: int) -> np.ndarray:
    """One band at a time, since a photograph in floats is large."""
    plane = band.astype(np.float32)
    if plane.shape == (height, width):
        return plane
    method = Image.Resampling.BOX if plane.shape[1] > width else Image.Resampling.BILINEAR
    return np.asarray(Image.fromarray(plane).resize((width, height), method))
