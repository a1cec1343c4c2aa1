"""Matching the columns of a time series to a model's channels, by their names."""

from dataclasses import replace

import numpy as np

from toolchain.data.names import listing
from toolchain.data.samples import Samples
from toolchain.support.errors import InputError


def match_channels(samples: Samples, wanted: tuple[str, ...]) -> Samples:
    """With its channels in that order. Where either side has no names, they stay as they are."""
    given = samples.channel_names
    if not given or not wanted or given == wanted:
        return samples
    if sorted(given) != sorted(wanted) or len(set(given)) < len(given):
        raise InputError(
            f"the data has the columns {listing(given)}, and the model's are {listing(wanted)}: "
            "name them as the model does"
        )
    order = [given.index(name) for name in wanted]

    def read(indices: np.ndarray) -> np.ndarray:
        values = samples.read(indices)
        return values.reshape(len(values), len(order), -1).take(order, axis=1).reshape(values.shape)

    matched = replace(samples, read=read, channel_names=wanted)
    return matched.noting(f"Its columns are put in the model's order: {listing(wanted)}.")
