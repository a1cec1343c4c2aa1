"""Closed-form adjustments of weights to the values that a stage really receives."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from toolchain.conversion.graph import Link, Stage

PLACES = 8192  # over all the samples
MOST_FAN_IN = 2400  # the work grows with its cube, so a wider link keeps its weights
RIDGES = (0.01, 0.1, 1.0, 10.0)  # as shares of the inputs' mean variance
DAMPING = 0.01


class Places:
    """The same few places in each sample of a stage's grid: enough to fit on."""

    def __init__(self, samples: int, stage: Stage) -> None:
        chances = torch.rand(
            samples, stage.grid[1] * stage.grid[2], generator=torch.Generator().manual_seed(0)
        )
        self.picked = chances.topk(min(PLACES // samples + 1, chances.shape[1])).indices

    def of(self, values: Tensor) -> Tensor:
        """(channels, places)"""
        picked = self.picked[:, None].expand(-1, values.shape[1], -1)
        return values.flatten(2).gather(2, picked).transpose(0, 1).flatten(1)

    def patches(self, link: Link, values: Tensor, width: int) -> Tensor:
        """What the link's neurons see there, as (groups, places, fan-in). `width` is that of the stage."""
        pooled = link.pooled(values)
        if link.weight.ndim == 2:
            return pooled.flatten(1)[None]
        padded = functional.pad(pooled, (link.padding[1],) * 2 + (link.padding[0],) * 2)
        rows, columns = (
            (start * stride)[..., None] + torch.arange(taps) * gap
            for start, stride, taps, gap in zip(
                (self.picked // width, self.picked % width),
                link.stride,
                link.weight.shape[2:],
                link.dilation,
                strict=True,
            )
        )
        samples = torch.arange(len(padded))[:, None, None, None]
        seen = padded[samples, :, rows[..., :, None], columns[..., None, :]].movedim(-1, 2)
        return seen.reshape(self.picked.numel(), link.groups, -1).transpose(0, 1)


def refitted(
    stage: Stage, given: Mapping[int, Tensor], wanted: Tensor, places: Places
) -> tuple[Stage, Tensor]:
    """The stage whose sums come closest to `wanted` from the `given` values, and those sums, at the places.

    This undoes what is systematic in the errors of the stages before.
    """
    error, links = wanted - places.of(stage(given)), []
    for link in stage.links:
        if link.weight[0].numel() <= MOST_FAN_IN:
            patches = places.patches(link, given[link.source], stage.grid[2])
            change = _ridge(patches, error.unflatten(0, (link.groups, -1)).mT)
            error = error - (patches @ change).mT.flatten(0, 1)
            link = replace(link, weight=link.weight + change.mT.reshape(link.weight.shape))
        links.append(link)
    shift = error.mean(1, keepdim=True)
    return replace(stage, links=tuple(links), bias=stage.bias + shift[..., None]), wanted - error + shift


def _ridge(inputs: Tensor, targets: Tensor) -> Tensor:
    """Regression whose penalty is chosen on the last quarter of the samples. Zero if none helps there."""
    inputs, targets = inputs - inputs.mean(1, keepdim=True), targets - targets.mean(1, keepdim=True)
    cut = inputs.shape[1] * 3 // 4
    first, last = inputs[:, :cut], inputs[:, cut:]
    products = first.mT @ first
    variance = products.diagonal(dim1=1, dim2=2).mean(1)[:, None, None].clamp(min=1e-20)
    penalty = torch.eye(inputs.shape[2]) * variance

    def solved(products: Tensor, ridge: float, moments: Tensor) -> Tensor:
        return torch.cholesky_solve(moments, torch.linalg.cholesky(products + ridge * penalty))

    moments = first.mT @ targets[:, :cut]
    errors = {ridge: (last @ solved(products, ridge, moments) - targets[:, cut:]).norm() for ridge in RIDGES}
    best = min(RIDGES, key=lambda ridge: errors[ridge])
    if errors[best] >= targets[:, cut:].norm():
        return torch.zeros_like(moments)
    return solved(products + last.mT @ last, best, inputs.mT @ targets)


def rounded(link: Link, patches: Tensor, rounding: Callable[[Tensor], Tensor], lost: Tensor) -> Link:
    """Round weights one by one, offsetting each error with those still to come (GPTQ: Frantar et al. 2022).

    They also make up, as far as they can, for what each channel's bias has `lost`.
    """
    # The first column is a constant input, whose weight is that loss and rounds to nothing.
    constant = patches.square().mean().sqrt().item() * 4 or 1.0
    patches = functional.pad(patches, (1, 0), value=constant)
    weight = torch.cat([lost[:, None] / constant, link.weight.flatten(1)], dim=1).unflatten(
        0, (link.groups, -1)
    )
    products = (patches.mT @ patches).double()
    products += torch.eye(products.shape[1]) * DAMPING * products.diagonal(dim1=1, dim2=2).mean()
    spread = torch.linalg.cholesky(torch.cholesky_inverse(torch.linalg.cholesky(products)), upper=True)
    spread = (spread / spread.diagonal(dim1=1, dim2=2)[..., None]).float()
    for column in range(weight.shape[2]):
        kept = rounding(weight[..., column]) * (column > 0)
        weight[..., column:] -= (weight[..., column] - kept)[..., None] * spread[:, None, column, column:]
        weight[..., column] = kept
    return replace(link, weight=weight[..., 1:].reshape(link.weight.shape))
