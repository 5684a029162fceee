"""The warm start: a head from summed statistics alone."""

import numpy as np
import pytest
import torch

from hyperderm.network.encoder import Encoder
from hyperderm.network.inference import Scorer, class_numbers
from hyperderm.training.sampling import draw_rates
from hyperderm.wire.faults import Fault
from hyperderm_client import moments
from hyperderm_server.head_fitting.discriminant import Gaussians, discriminant
from hyperderm_server.stages import warm_start
from hyperderm_simulation.sites import SimulatedSites


def gaussians_of(features, labels):
    counts = labels.bincount().double()
    means = torch.stack([features[labels == label].mean(0) for label in range(len(counts))])
    return Gaussians(counts, means, (features - means[labels]).T.cov(correction=0))


def test_a_rare_class_is_expected_where_its_new_images_fall():
    torch.manual_seed(0)
    true_means = 0.2 * torch.randn(3, 200).double()
    labels = torch.tensor([0] * 400 + [1] * 100 + [2] * 15)
    seen = gaussians_of(true_means[labels] + torch.randn(len(labels), 200), labels)
    overall = seen.counts @ seen.means / seen.counts.sum()
    directions, centres = discriminant(seen._replace(means=seen.means - overall))

    new, old = ((means[2] - overall) @ directions for means in (true_means, seen.means))
    assert directions.shape == (200, 2)
    assert (centres[2] - new).norm() < 0.5 * (old - new).norm()
    assert 0.5 < directions.norm(dim=0).min() <= directions.norm(dim=0).max() < 1.2


def test_classes_that_look_the_same_give_no_direction():
    same = Gaussians(torch.tensor([5.0, 5.0]), torch.zeros(2, 4), torch.zeros(4, 4))
    assert discriminant(Gaussians(*(each.double() for each in same))).directions.shape == (4, 0)


def test_a_covariance_spoilt_by_rounding_still_gives_directions():
    means, spoilt = torch.tensor([[1.0, 0], [-1, 0]]), torch.tensor([[1.0, 50], [50, 1]])
    found = discriminant(
        Gaussians(torch.tensor([9.0, 9]).double(), means.double(), spoilt.double())
    )
    assert (means.double() @ found.directions * found.centres).min() > 0


@pytest.mark.parametrize("partition", [{}, {"partition": "dirichlet", "dirichlet_alpha": 0.3}])
def test_the_summed_statistics_are_the_pooled_ones(begin, monkeypatch, partition):
    given = []
    monkeypatch.setattr(moments, "BLEMISHES", ())
    monkeypatch.setattr(warm_start, "fit_head", lambda *arguments: given.extend(arguments))
    run = begin(site_blind=False, **partition)
    network, found, settings = given
    held = SimulatedSites(run.folder).samples.values()
    samples = [sample for each in held for sample in each if sample.split == "train"]
    encoder = Encoder.frozen(network.backbone, settings, bfloat16=settings.mixed_precision)
    features = torch.cat(list(Scorer(network, encoder).features(samples))).double()
    labels = class_numbers(samples, network.head.taxonomy)

    assert features.mean(0).abs().max() < 1e-3 and 0.95 < features.std(0, correction=0).max() < 1
    pooled = gaussians_of(features, torch.from_numpy(labels))
    assert torch.equal(found.counts, pooled.counts)
    np.testing.assert_allclose(found.means, pooled.means, atol=1e-4)
    drawn = draw_rates(settings, np.bincount(labels))[labels]
    expected = np.cov((features - pooled.means[labels]).T, aweights=drawn, bias=True)
    np.testing.assert_allclose(found.covariance, expected, atol=1e-3)


def test_a_site_may_miss_the_scatter(begin):
    def lose_west(site, request, answer):
        return Fault.LATE if (site, request["kind"]) == ("west", "scatter") else answer

    warm, last = begin(tamper=lose_west, rounds=1, warm_start_steps=60).train().folder.rounds()
    assert warm.val.balanced_accuracy > 0.7 and len(last.sites) == 4
