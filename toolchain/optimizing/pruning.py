"""The cuts that do least harm for the energy that they save: of channels, of weights, and of small events."""

from dataclasses import dataclass, replace

import numpy as np

from toolchain.floating import Quantiser
from toolchain.network import INPUT, Graded, Network, Projection
from toolchain.optimizing.channels import ByLayer, bundles, spans, with_channels
from toolchain.optimizing.prices import Bill
from toolchain.optimizing.survey import Survey, by_weight
from toolchain.optimizing.weights import Draft, is_wiring, projections, with_kernels

MOST_AT_ONCE = 0.25  # of a layer's channels: two that stand in for each other each look harmless
SPREADS_FOR_ALL = 1.5  # a threshold of a small share of so many spreads holds back about that share of events


@dataclass(frozen=True)
class Pruner:
    """Each cut aims to save a `share` of the bill."""

    draft: Draft
    bill: Bill
    survey: Survey
    quantiser: Quantiser

    def fewer_channels(self, share: float) -> Draft:
        """The weights are refitted to the channels that remain."""
        kept, pairs = self._kept(share), zip(self._projections, self.draft.densities, strict=True)
        kernels = [self._refitted(p, kept) * (density == 1 or p.kernel != 0) for p, density in pairs]
        masks = [mask.tolist() for mask in kept.values()]
        return Draft(with_channels(self._with(kernels), kept), self.draft.densities, masks)

    def _kept(self, share: float) -> ByLayer:
        network, numbers = self.draft.network, bundles(self.draft.network)
        saved, harm = np.zeros((2, 1 + max(own.max() for own in numbers.values())))
        for index, own in numbers.items():
            np.add.at(saved, own, self.bill.channels[index])
            np.add.at(harm, own, self.survey.channels[index])
        for (index, p), pj in zip(projections(network), self.bill.weights, strict=True):
            np.add.at(saved, numbers[index][p.fed_channels], pj.sum(axis=(1, 2, 3)))
            if p.groups == 1 and p.source != INPUT:
                np.add.at(saved, numbers[p.source][p.read_channels], pj.sum(axis=(0, 2, 3)))
        # For each span of channels, how many each bundle has in it, and how many may go.
        runs = [numbers[index][span] for index, span in spans(network)]
        members = np.stack([np.bincount(run, minlength=len(saved)) for run in runs], axis=1)
        spare = np.array([min(len(run) - 1, np.ceil(len(run) * MOST_AT_ONCE)) for run in runs])
        stays, wanted = np.ones(len(saved), bool), share * self.bill.total
        for bundle in sorted(np.flatnonzero(saved[1:]) + 1, key=lambda each: harm[each] / saved[each]):
            if wanted > 0 and (members[bundle] <= spare).all():
                stays[bundle], wanted, spare = False, wanted - saved[bundle], spare - members[bundle]
        return {index: stays[own] for index, own in numbers.items()}

    def _refitted(self, p: Projection, kept: ByLayer) -> np.ndarray:
        """The kernel that reads, in place of each channel that goes, its best estimate from the others."""
        if p.groups > 1 or p.source == INPUT or (stays := kept[p.source][p.read_channels]).all():
            return p.kernel
        if (precision := self.survey.sent[p.source].precision(p.read_channels)) is None:
            return p.kernel * stays[:, None, None]
        rows = precision.cpu().double().numpy()[~stays]
        estimates = -np.linalg.solve(rows[:, ~stays], rows)  # and -1 for the channel itself
        return p.kernel + np.einsum("ocyx,cj->ojyx", p.kernel[:, ~stays], estimates, optimize=True)

    def fewer_weights(self, share: float) -> Draft:
        """Here the share is of the synops."""
        ratios = [*map(_ratios, self._projections, self.survey.weights, self.bill.weights)]
        every, pj = np.concatenate(ratios, axis=None), np.concatenate(self.bill.weights, axis=None)
        order = np.argsort(every)
        level = every[order[np.searchsorted(np.cumsum(pj[order], dtype=float), share * pj.sum())]]
        dropped = [ratio < level for ratio in ratios]
        kernels = [p.kernel * ~gone for p, gone in zip(self._projections, dropped, strict=True)]
        densities = np.subtract(self.draft.densities, [gone.mean() for gone in dropped]).tolist()
        return replace(self.draft, network=self._with(kernels), densities=densities)

    def higher_thresholds(self, share: float) -> Draft:
        """Stateless graded neurons hold back their smallest events, in the layers whose events cost much."""
        network, caused = self.draft.network, np.zeros(len(self.draft.network.layers) + 1)
        for p, pj in zip(self._projections, self.bill.weights, strict=True):
            caused[p.source] += 0 if is_wiring(p) else pj.sum()
        for index, layer in enumerate(network.layers):
            if type(layer.neuron) is Graded and caused[index] > self.bill.total / len(network.layers) / 4:
                rise = round(SPREADS_FOR_ALL * share * self.survey.sent[index].spread.median().item())
                network = network.with_neurons(index, threshold=layer.neuron.threshold + rise)
        return replace(self.draft, network=network)

    def narrowed(self) -> Draft:
        """With no weight wider than the chip's."""
        return replace(self.draft, network=self._with([p.kernel for p in self._projections]))

    @property
    def _projections(self) -> list[Projection]:
        return [p for _, p in projections(self.draft.network)]

    def _with(self, kernels: list[np.ndarray]) -> Network:
        means = [by_weight(p, self.survey.sent[p.source].mean).cpu().numpy() for p in self._projections]
        return with_kernels(self.draft.network, kernels, means, self.quantiser)


def _ratios(p: Projection, harm: np.ndarray, pj: np.ndarray) -> np.ndarray:
    """Harm over saving. Each neuron keeps the weight that matters most to it."""
    ratios = np.divide(harm, pj, out=np.full_like(harm, np.inf), where=(pj > 0) & (not is_wiring(p)))
    rows = ratios.reshape(len(ratios), -1)
    rows[range(len(rows)), harm.reshape(rows.shape).argmax(axis=1)] = np.inf
    return rows.reshape(harm.shape)
