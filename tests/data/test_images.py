import struct
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image

from toolchain.data import encode, open_data
from toolchain.errors import InputError

COLOURS = np.random.default_rng(0).integers(256, size=(6, 8, 3), dtype=np.uint8)
GREYS = COLOURS[..., 0]
OPAQUE = np.full_like(GREYS, 255)


def first(path, shape=(3, 6, 8)):
    return open_data(path, shape=shape).read(np.arange(1))[0]


def planes(pixels):
    return np.broadcast_to(np.atleast_3d(pixels).transpose(2, 0, 1) / np.float32(255), (3, 6, 8))


def paletted():
    image = Image.fromarray(np.arange(48, dtype=np.uint8).reshape(6, 8))
    image.putpalette(COLOURS.tobytes())
    return image


@pytest.mark.parametrize("name", ["a.png", "A.PNG", "a.tif", "a.TIFF"])
@pytest.mark.parametrize(
    ("image", "wanted"),
    [
        (Image.fromarray(COLOURS), COLOURS),
        (Image.fromarray(np.dstack([COLOURS, OPAQUE])), COLOURS),
        (paletted(), COLOURS),
        (Image.fromarray(COLOURS.repeat(2, 0).repeat(2, 1)), COLOURS),
        (Image.fromarray(GREYS), GREYS),
        (Image.fromarray(np.dstack([GREYS, OPAQUE])), GREYS),
        (Image.fromarray(GREYS.astype(np.uint16) * 257), GREYS),
        (Image.fromarray(GREYS > 99), (GREYS > 99) * np.uint8(255)),
    ],
    ids=["rgb", "alpha", "palette", "larger", "grey", "grey alpha", "16 bits", "1 bit"],
)
def test_each_form_gives_the_clean_pixels(tmp_path, name, image, wanted):
    image.save(tmp_path / name, compression="tiff_lzw")
    np.testing.assert_array_equal(first(tmp_path / name), planes(wanted))


@pytest.mark.parametrize(
    ("pixels", "options"),
    [
        (COLOURS.astype(np.uint16) * 257, {}),
        (COLOURS.astype(np.uint16) * 257, {"byteorder": ">", "compression": "zlib"}),
        (COLOURS.transpose(2, 0, 1), {"planarconfig": "separate"}),
        (np.dstack([COLOURS, OPAQUE]).astype(np.uint16) * 257, {}),
        (COLOURS / np.float32(255), {}),
    ],
)
def test_deep_tiffs(tmp_path, pixels, options):
    tifffile.imwrite(tmp_path / "a.tif", pixels, photometric="rgb", **options)
    np.testing.assert_array_equal(first(tmp_path / "a.tif"), planes(COLOURS))


@pytest.mark.parametrize("mode", ["RGB", "CMYK"])
def test_a_jpeg_is_turned_upright(tmp_path, mode):
    pixels = np.zeros((16, 32, 3), np.uint8)
    pixels[:, :16, 0] = 255
    exif = Image.Exif()
    exif[0x0112] = 6  # to be turned a quarter clockwise
    Image.fromarray(np.rot90(pixels)).convert(mode).save(
        tmp_path / "a.JPG", exif=exif, quality=100, subsampling=0
    )
    np.testing.assert_allclose(
        first(tmp_path / "a.JPG", (3, 16, 32)), pixels.transpose(2, 0, 1) / 255, atol=0.02
    )


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_deep_tiff_is_turned_as_pillow_turns_a_png(tmp_path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(COLOURS).save(tmp_path / "a.png", exif=exif)
    tags = [(0x0112, "H", 1, orientation)]
    tifffile.imwrite(tmp_path / "a.tif", COLOURS.astype(np.uint16) * 257, photometric="rgb", extratags=tags)
    np.testing.assert_array_equal(first(tmp_path / "a.tif", None), first(tmp_path / "a.png", None))


@pytest.mark.parametrize("stored", [~GREYS, ~GREYS * np.uint16(257)], ids=["8 bits", "16 bits"])
def test_a_tiff_in_which_zero_is_white(tmp_path, stored):
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric="miniswhite")
    np.testing.assert_array_equal(first(tmp_path), planes(GREYS))


def test_a_jpeg_as_windows_browsers_name_it_is_not_passed_over(pictures):
    assert list(open_data(pictures("a.jfif", "b.jpg")).names) == ["a.jfif", "b.jpg"]


@pytest.mark.parametrize("layout", ["contig", "separate", None])
def test_thirteen_bands(tmp_path, layout):
    bands = np.random.default_rng(0).integers(10_000, size=(13, 6, 8), dtype=np.uint16)
    stored = bands.transpose(1, 2, 0) if layout == "contig" else bands
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric="minisblack", planarconfig=layout)
    np.testing.assert_allclose(first(tmp_path, None), bands / 65535, rtol=1e-6)
    with pytest.raises(InputError, match="13 channels, where 3 are needed"):
        first(tmp_path)


def test_real_eurosat_tiles_fall_in_the_same_part_in_both_forms(public_data):
    bands = open_data(public_data / "eurosat_13band", split="test")
    assert bands.read(np.arange(len(bands))).shape[1:] == (13, 64, 64)
    trained_on = {name[:-4] for name in open_data(public_data / "eurosat", split="train").names}
    assert len(bands) > 10 and not trained_on & {name[:-4] for name in bands.names}


def test_colour_for_a_grey_or_a_flat_model(tmp_path):
    Image.fromarray(COLOURS).save(tmp_path / "a.png")
    grey = np.asarray(Image.fromarray(COLOURS).convert("L")) / 255
    np.testing.assert_allclose(first(tmp_path, (1, 6, 8)), grey[None], atol=0.6 / 255)
    np.testing.assert_array_equal(first(tmp_path, (144,)), planes(COLOURS).ravel())
    with pytest.raises(InputError, match="takes 100 features"):
        first(tmp_path, (100,))


@pytest.mark.parametrize(
    ("name", "pixels", "message"),
    [
        ("a.png", np.dstack([COLOURS, GREYS]), "transparent"),
        ("a.png", COLOURS[:, :3], "would distort"),
        ("a.tif", GREYS.astype(np.float32), "runs from 0 to 1"),
        ("a.tif", np.full((6, 8), np.nan, np.float32), "nan"),
        ("a.tif", GREYS.astype(np.int32), "int32 pixels"),
    ],
)
def test_ambiguous_images_are_refused(tmp_path, name, pixels, message):
    Image.fromarray(pixels).save(tmp_path / name)
    with pytest.raises(InputError, match=message):
        first(tmp_path / name)


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif"])
@pytest.mark.parametrize("share", [0, 0.6])
def test_a_cut_file_is_named(tmp_path, name, share):
    Image.fromarray(np.tile(COLOURS, (9, 9, 1))).save(path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match=f"{name} is not a readable image"):
        first(path)


@pytest.mark.filterwarnings("ignore:Image size")
@pytest.mark.parametrize("side", [8_000, 10_000, 1_000_000])
def test_a_huge_png_is_refused_from_its_header(tmp_path, side):
    Image.fromarray(COLOURS).save(path := tmp_path / "a.png")
    content = bytearray(path.read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    path.write_bytes(content)
    with pytest.raises(InputError, match="the limit is 50,000,000"):
        first(path)


def test_a_huge_tiff_is_refused_from_its_header(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", shape=(9_000, 9_000), dtype=np.uint8)
    with pytest.raises(InputError, match="81,000,000 pixels"):
        first(tmp_path)


def test_twelve_bits_in_sixteen_are_refused_and_dark_pictures_are_not(tmp_path, model, pictures):
    network = model((3, 4, 4), steps=1, kind="direct", sample_range=(0, 1))
    assert encode(open_data(pictures("a.png", "b.png"), network), network).samples == 2
    (deep := tmp_path / "deep").mkdir()
    for index in range(20):
        Image.fromarray(np.full((4, 4), 4095, np.uint16)).save(deep / f"{index}.png")
    with pytest.raises(InputError, match="another scale"):
        encode(open_data(deep, network), network)
