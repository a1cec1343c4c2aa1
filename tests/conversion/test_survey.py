import numpy as np
import pytest
import torch
from cnns import Residual, chain, stripes, unsettled

from toolchain.conversion import convert, evaluate, survey
from toolchain.conversion.tracing import trace
from toolchain.data import Samples, open_data
from toolchain.network import INPUT


def test_batches_give_what_all_samples_at_once_do(monkeypatch):
    monkeypatch.setattr(survey, "BATCH_VALUES", 3000)
    torch.manual_seed(0)
    images = stripes(23)[0]
    graph, _ = trace(unsettled(Residual()), torch.tensor(images))
    values = {INPUT: graph.normalised(images)}
    for index, layer in enumerate(graph.layers):
        values[index] = layer.activation(layer(values))
    found = survey.Calibration(open_data(images, timed=False)).survey(graph, with_moments=True)
    for layer, seen in zip(graph.layers, found, strict=True):
        sums = layer(values)
        np.testing.assert_allclose(
            [seen.least, seen.most], [sums.min((0, 2, 3)), sums.max((0, 2, 3))], atol=1e-4
        )
    (head,), (moments,) = graph.layers[-1].projections, found[-1].moments
    read = head.pooled(values[head.source]).reshape(len(images), -1)
    ((_, covariance),) = moments.covariances()
    np.testing.assert_allclose(covariance[0], np.cov(read.T, bias=True), atol=1e-4 * np.square(read).max())


@pytest.mark.parametrize("target", ["graded", "sigma-delta", "signed"])
def test_few_samples_are_held_at_once_and_all_count_toward_the_ranges(target, monkeypatch):
    monkeypatch.setattr(survey, "BATCH_VALUES", 4096)
    monkeypatch.setattr(survey, "HELD_BYTES", 200_000)
    images, sizes = stripes(200)[0] / 40, []
    images[7] *= 40

    def read(chosen):
        sizes.append(len(chosen))
        return images[chosen]

    torch.manual_seed(0)
    model = chain()
    model[1].weight.data *= 100
    conversion = convert(model, Samples([*map(str, range(200))], (3, 8, 8), read), target=target)
    assert len(conversion.calibrated_on) == 200 and max(sizes) <= 32
    assert 7 not in conversion.calibrated_on[:32]
    assert not any(evaluate(conversion, images).simulation.activity.overflows)
