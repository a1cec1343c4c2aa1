"""Real weights as the integers that a chip stores. Each channel has a scale: its integer for 1.0.

Weights that are already whole multiples of a power of two, within the chip's bits, stay exact. In a NIR
graph, a route that would lose over 10% beside a layer's larger weights gets a lower exponent.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from toolchain.floating.dynamics import whole
from toolchain.floating.graph import FloatLayer, FloatProjection
from toolchain.floating.moments import Moments
from toolchain.hardware.chip import Formats
from toolchain.network import MESSAGE_BITS, STATE_BITS, STATE_SHIFT, Layer, Projection
from toolchain.network.projection import MOST_EXPONENT
from toolchain.support.errors import InputError

STATE_RANGE = 2 ** (STATE_BITS - 1 - STATE_SHIFT)  # of a current or a voltage, in a weight's units
HEADROOM = 8  # other samples may reach so many times the peak of those that calibration saw
_CANDIDATES = 32
_MOST_TRIED = 2**20  # weights per layer that judge a candidate scale
_DAMPING = 0.01


@dataclass(frozen=True)
class Quantiser:
    formats: Formats
    step: int = 1  # 2 gives even weights, as stock netx counts signed ones in twos

    def __post_init__(self) -> None:
        if min(int(self.formats.weight), int(self.formats.bias)) < 2:
            raise InputError("the profile's weights and biases need 2 bits or more, as one is for the sign")

    @property
    def most_weight(self) -> int:
        """The most negative weight is left out, as stock netx may clip it."""
        return self.step * (2 ** (int(self.formats.weight) - 1) - 1)

    @property
    def most_bias(self) -> int:
        beyond_exponent = max(STATE_SHIFT + 1 - 2 ** int(self.formats.bias_exponent), 0)
        return max((2 ** (int(self.formats.bias) - 1) - 1) >> beyond_exponent, 1)

    @property
    def most_threshold(self) -> int:
        return min(2 ** int(self.formats.threshold) - 1, STATE_RANGE // 8)

    @property
    def least_exponent(self) -> int:
        return max(self.formats.least_exponent, -MOST_EXPONENT)

    @property
    def most_exponent(self) -> int:
        return min(self.formats.most_exponent, MOST_EXPONENT)

    @property
    def peak_event(self) -> float:
        """What the largest graded event of the calibration samples may be."""
        return (
            min(self.formats.largest_event, 2 ** (MESSAGE_BITS - 1) - 1, self.peak_state * HEADROOM)
            / HEADROOM
        )

    @property
    def peak_state(self) -> float:
        return 2 ** (min(int(self.formats.state), STATE_BITS) - 1) / HEADROOM

    def exponent_for(self, factor: float) -> int:
        """The chip's least that makes weights count at least so many times, or else its greatest."""
        wanted = math.ceil(math.log2(factor) - 1e-4) if factor else 0
        return min(max(wanted, self.least_exponent), self.most_exponent)

    def rounded(self, weights: np.ndarray) -> np.ndarray:
        return np.clip(self.step * np.rint(weights / self.step), -self.most_weight, self.most_weight)

    def exponents(self, layer: FloatLayer, scales: np.ndarray) -> list[int]:
        """For each projection, the exponent at which a typical channel's weights fill their bits."""
        found = []
        for projection in layer.projections:
            alive = (projection.largest * scales)[projection.largest > 0]
            filling = math.floor(math.log2(np.median(alive) / self.most_weight)) if len(alive) else 0
            found.append(filling + (len(layer.projections) > 1))
        least = max(self.least_exponent, -STATE_SHIFT)  # a state drops any lower bits
        return np.clip(found, least, self.most_exponent).tolist()

    def largest_scales(self, layer: FloatLayer, exponents: Sequence[int], most: Any) -> np.ndarray:
        """Up to `most`, those at which the weights fit, and the biases and thresholds of its dynamics."""
        pairs = zip(layer.projections, exponents, strict=True)
        needs = [1 / most, *(p.largest / (self.most_weight * 2.0**exponent) for p, exponent in pairs)]
        if layer.dynamics:
            needs.append(np.abs(layer.dynamics.biases(layer.bias)).max(axis=(0, 2, 3)) / self.most_bias)
            needs.append(_thresholds(layer) / self.most_threshold)
        need = np.max(np.broadcast_arrays(*needs), axis=0)
        return 1 / np.where(need > 0, need, need.max() or 1)

    @np.errstate(divide="ignore", invalid="ignore")  # a channel may have no weights, or no threshold
    def closest_scales(self, layer: FloatLayer, exponents: Sequence[int]) -> np.ndarray:
        """Of the largest scales that fit and make the threshold whole, those with the least squared error.

        A power of two is among them, so that weights that were rounded already stay exact. A readout has one
        scale for all its channels.
        """
        assert layer.dynamics
        theta, is_readout = _thresholds(layer), layer.dynamics.threshold is None
        pairs = zip(layer.projections, exponents, strict=True)
        rows = np.hstack([p.weight.reshape(len(theta), -1) / 2.0**exponent for p, exponent in pairs])
        # With no data to go by, a state keeps room for 512 events through the largest weight.
        largest = self.largest_scales(layer, exponents, STATE_RANGE / 512 / np.abs(rows).max(axis=1))
        largest = np.full_like(largest, largest.min()) if is_readout else largest
        power_of_two = 2 ** np.floor(np.log2(largest) + 1e-6)
        candidates = np.vstack([largest * np.linspace(1, 0.75, _CANDIDATES)[:, None], power_of_two])
        thresholds = np.floor(candidates * theta + 1e-6)
        candidates = np.where(thresholds > 0, thresholds / theta, candidates)
        tried, biases = rows[:, :: -(-rows.size // _MOST_TRIED)], layer.dynamics.biases(layer.bias)

        def error(scales: np.ndarray) -> np.ndarray:
            weights, scaled = tried * scales[:, None], biases * scales[:, None, None]
            squares = np.square(self.rounded(weights) - weights).sum(axis=1)
            squares += np.square(np.rint(scaled) - scaled).mean(axis=(2, 3)).sum(axis=0)
            return (squares.sum() if is_readout else squares) / scales**2

        return candidates[np.argmin([error(scales) for scales in candidates], axis=0), np.arange(len(rows))]

    def compensated(
        self,
        scaled: FloatProjection,
        moments: Moments,
        exponent: int = 0,
        units: np.ndarray | None = None,
        owed: np.ndarray | None = None,
    ) -> tuple[Projection, np.ndarray]:
        """Round weight by weight, offsetting each error with those still to come (GPTQ: Frantar et al. 2022).

        The source sends the values of `moments` in these `units`. Also gives what each row's mean sum has
        lost, for the bias to make up. Where a bias is too coarse for that, the weights keep the mean
        themselves, and add to it what the row is `owed`.
        """
        ones = replace(scaled, weight=np.ones_like(scaled.weight))
        grouped = scaled.groups, -1, scaled.weight[0].size
        unit = (ones if units is None else ones.scaled_inputs(units)).weight.reshape(grouped)[:, :1]
        exact, means = scaled.weight.reshape(grouped) * unit / 2.0**exponent, moments.means[:, None] / unit
        kept = self.rounded(exact)
        for block, products in moments.covariances() if np.abs(kept - exact).max() > 1e-3 else ():
            wanted, mean = exact[..., block], means[..., block].swapaxes(1, 2)
            products /= unit[..., block] * unit[..., block].swapaxes(1, 2)
            products = _damped(products, moments.count, np.square(mean).mean())
            if owed is not None:
                products += mean * mean.swapaxes(1, 2)
                share = owed.reshape(scaled.groups, -1, 1) / len(moments.blocks) / 2.0**exponent
                wanted = wanted + share * np.linalg.solve(products, mean).swapaxes(1, 2) * (wanted != 0)
            kept[..., block] = self._fed_back(wanted, products)
        lost = ((exact - kept) * means).sum(axis=2).ravel() * 2.0**exponent
        rounded = replace(scaled, weight=kept.reshape(scaled.weight.shape) * 2.0**exponent)
        return self.projection(rounded, exponent), lost

    def compensated_layer(
        self, scaled: FloatLayer, moments: Sequence[Moments], exponents: Sequence[int]
    ) -> tuple[tuple[Projection, ...], np.ndarray]:
        """Its projections, and what its bias must gain, as (channels, 1, 1)."""
        projections, gains = [], np.zeros((scaled.grid[0], 1, 1))
        for projection, read, exponent in zip(scaled.projections, moments, exponents, strict=True):
            rounded, lost = self.compensated(projection, read, exponent)
            projections.append(rounded)
            gains[projection.fed_channels, 0, 0] += lost
        return tuple(projections), gains

    def _fed_back(self, exact: np.ndarray, products: np.ndarray) -> np.ndarray:
        """(groups, rows, inputs), from the last input to the first. A weight of zero stays zero."""
        lower = np.linalg.cholesky(products)
        shares = (lower / lower.diagonal(0, 1, 2)[:, None]).swapaxes(1, 2).astype(np.float32, order="C")
        columns = exact.swapaxes(1, 2).astype(np.float32, order="C")
        errors, is_used = np.zeros_like(columns), columns != 0
        for index in reversed(range(columns.shape[1])):
            wanted = columns[:, index] + (shares[:, index, None, index:] @ errors[:, index:])[:, 0]
            errors[:, index] = columns[:, index] - self.rounded(wanted) * is_used[:, index]
        return self.rounded(columns - errors).swapaxes(1, 2)

    def layer(self, layer: FloatLayer, scales: np.ndarray, exponents: Sequence[int]) -> Layer:
        assert layer.dynamics
        pairs = zip(layer.scaled(scales).projections, exponents, strict=True)
        projections = tuple(self.projection(*pair) for pair in pairs)
        return Layer(layer.shape, layer.dynamics.rounded(scales, layer.bias), projections, whole(layer.delay))

    def projection(self, scaled: FloatProjection, exponent: int = 0) -> Projection:
        fields: Any = vars(scaled) | {"weight": self.rounded(scaled.weight / 2.0**exponent)}
        return Projection(**fields, exponent=exponent)


def _thresholds(layer: FloatLayer) -> np.ndarray:
    """Each channel's largest, and zero in a readout."""
    threshold = layer.dynamics.threshold if layer.dynamics else None
    return np.broadcast_to(0.0 if threshold is None else threshold, layer.grid).max(axis=(1, 2))


def _damped(covariance: np.ndarray, count: int, mean_square: float) -> np.ndarray:
    """The fewer samples it comes from, the less it is trusted. Inputs that hardly vary leave only noise."""
    width, variance = covariance.shape[1], covariance.diagonal(0, 1, 2).mean(axis=1)
    least = 1e-3 * max(variance.max(), mean_square * width, 1)
    return covariance + np.eye(width) * (_DAMPING + 0.1 * width / count) * variance.clip(least)[:, None, None]


def exact_scales(layer: FloatLayer) -> np.ndarray | None:
    """For a layer that only adds and subtracts, as in max pooling, the scales that make its weights 1."""
    if any(projection.pool != (1, 1) for projection in layer.projections):
        return None
    largest = np.max([projection.largest for projection in layer.projections], axis=0)
    scales = 1 / np.where(largest > 0, largest, 1)
    for projection in layer.projections:
        sizes = np.abs(projection.scaled_outputs(scales).weight)
        if (np.abs(sizes[sizes > 0] - 1) > 1e-5).any():
            return None
    return scales
