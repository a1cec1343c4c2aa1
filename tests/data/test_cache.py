"""Samples that are held in memory are the same samples."""

import numpy as np
import pytest

from toolchain.data import Samples, cache


@pytest.mark.parametrize(("levels", "is_held"), [(255, True), (4095, False)])
def test_images_that_are_too_many_for_floats_are_held_only_if_bytes_lose_nothing(
    levels, is_held, monkeypatch
):
    images = np.random.default_rng(0).integers(0, levels + 1, (9, 3, 4, 4)).astype(np.float32) / levels
    monkeypatch.setattr(cache, "CACHED_BYTES", images.size)
    samples = Samples([""] * 9, (3, 4, 4), images.__getitem__, are_images=True)
    held = cache.cached(samples)
    assert (held is not samples) == is_held
    np.testing.assert_array_equal(held.read(np.arange(9)), images, strict=True)
