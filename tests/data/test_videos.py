import av
import numpy as np
import pytest
from PIL import Image

from toolchain.data import open_data
from toolchain.support.errors import InputError

LOSSY = [("a.mp4", "libx264"), ("a.avi", "mpeg4"), ("a.webm", "libvpx"), ("a.mpg", "mpeg2video")]


def film(path, frames, codec="ffv1", rotation=0):
    path.parent.mkdir(exist_ok=True)
    with av.open(str(path), "w") as container:
        container.metadata["title"] = "caf\udce9"  # in Latin-1, as old cameras write it
        video = container.add_stream(codec, 25)
        video.height, video.width = frames.shape[1:3]
        video.pix_fmt = {"ffv1": "bgr0", "png": "rgb24"}.get(codec, "yuv420p")
        if rotation:
            video.set_display_rotation(rotation)
        for frame in frames:
            container.mux(video.encode(av.VideoFrame.from_ndarray(frame)))
        container.mux(video.encode())
    return path


def noise(count, height=4, width=6):
    return np.random.default_rng(count).integers(256, size=(count, height, width, 3), dtype=np.uint8)


def as_array(frames):
    return np.moveaxis(frames, 3, 1) / np.float32(255)


def test_a_video_streams_as_its_frames(tmp_path, runs_as):
    runs_as(film(tmp_path / "a.mkv", noise(9)), as_array(noise(9)), (3, 4, 6), "rate", steps=4, stream=True)


@pytest.mark.parametrize("shape", [(1, 2, 3), (72,)])
def test_frames_are_fitted_as_image_files_are(tmp_path, everything, shape):
    for index, frame in enumerate(noise(3)):
        Image.fromarray(frame).save(tmp_path / f"{index}.png")
    images, video = (open_data(path, shape=shape) for path in (tmp_path, film(tmp_path / "a.mkv", noise(3))))
    assert np.array_equal(everything(video), everything(images)) and video.note == images.note


@pytest.mark.parametrize(("name", "codec"), LOSSY)
def test_usual_codecs_give_every_frame_in_order(tmp_path, everything, name, codec):
    levels = np.arange(20, 220, 10, dtype=np.uint8)
    path = film(tmp_path / name, np.tile(levels[:, None, None, None], (1, 16, 16, 3)), codec)
    assert np.allclose(everything(open_data(path)).mean(axis=(1, 2, 3)) * 255, levels, atol=4)
    assert len(open_data(path, most=3)) == 3


def test_a_phones_rotation_is_applied(tmp_path, everything):
    path = film(tmp_path / "a.mov", noise(2), "png", rotation=90)  # counter-clockwise
    upright = [Image.fromarray(frame).transpose(Image.Transpose.ROTATE_90) for frame in noise(2)]
    assert np.array_equal(everything(open_data(path)), as_array(np.array(upright)))


def test_frames_take_their_videos_label_and_stay_together(tmp_path, everything):
    film(tmp_path / "cat/a.mkv", noise(2))
    film(tmp_path / "dog/b.mkv", noise(3))
    samples = open_data(tmp_path)
    assert np.array_equal(everything(samples), as_array(np.concatenate([noise(2), noise(3)])))
    assert samples.labels.tolist() == [0, 0, 1, 1, 1]
    (tmp_path / "labels.csv").write_text("file,label\na.mkv,1\nb.mkv,0")
    samples = open_data(tmp_path)
    assert samples.labels.tolist() == [1, 1, 0, 0, 0]
    assert samples.groups.tolist() == ["cat/a.mkv"] * 2 + ["dog/b.mkv"] * 3


@pytest.mark.parametrize(("name", "codec"), LOSSY[:3])
def test_a_file_that_is_cut_or_foreign_is_refused(tmp_path, name, codec):
    whole = (path := film(tmp_path / name, noise(20, 32, 32), codec)).read_bytes()
    for content in whole[: len(whole) * 2 // 3], b"", b"no video" * 99:
        path.write_bytes(content)
        with pytest.raises(InputError, match="cut short"):
            open_data(path)


def test_a_playlist_is_not_followed(tmp_path):
    film(tmp_path / "other.mkv", noise(2))
    (tmp_path / "a.mp4").write_text("ffconcat version 1.0\nfile other.mkv\n")
    with pytest.raises(InputError, match="no video"):
        open_data(tmp_path / "a.mp4")


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4"])
def test_longer_sound_and_uneven_frames_are_no_sign_of_a_cut(tmp_path, name):
    with av.open(str(tmp_path / name), "w") as container:
        video, sound = container.add_stream("libx264", 25), container.add_stream("aac", 8000, layout="mono")
        video.height = video.width = 16
        for time, pixels in zip((0, 1, 2, 9, 20), noise(5, 16, 16), strict=True):
            frame = av.VideoFrame.from_ndarray(pixels)
            frame.pts = time
            container.mux(video.encode(frame))
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 16_000), np.float32), "fltp", "mono")
        silence.sample_rate, silence.pts = 8000, 0
        container.mux([*video.encode(), *sound.encode(silence), *sound.encode()])
    assert len(open_data(tmp_path / name)) == 5
