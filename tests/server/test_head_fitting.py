"""The warm start and the refit: a head from summed statistics alone."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from hyperderm.settings import Recipe
from hyperderm.wire.faults import Fault
from hyperderm.wire.fixed_point import UpdateScale
from hyperderm.wire.requests import Refit
from hyperderm_client.moments import feature_moments
from hyperderm_server.head_fitting.discriminant import Gaussians, discriminant
from hyperderm_server.stages import refit

TRAINING = {"rounds": 4, "backbone_lr": 0.0001, "warm_start_steps": 60}


def gaussians_of(features, labels):
    counts = labels.bincount().double()
    means = torch.stack([features[labels == label].mean(0) for label in range(len(counts))])
    return Gaussians(counts, means, (features - means[labels]).T.cov(correction=0))


def test_a_rare_class_is_expected_where_its_new_images_fall():
    torch.manual_seed(0)
    true_means = 0.2 * torch.randn(3, 200).double()
    labels = torch.tensor([0] * 400 + [1] * 100 + [2] * 15)
    seen = gaussians_of(true_means[labels] + torch.randn(len(labels), 200), labels)
    overall, _ = seen.overall_mean_and_spread()
    directions, centres = discriminant(seen.standardized(overall, torch.ones(200)))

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


@pytest.fixture(scope="module")
def refitted(begin):
    return begin(**TRAINING).train()


def test_the_last_round_fits_the_head_and_leaves_the_backbone(refitted):
    *_, trained, last = refitted.folder.rounds()
    assert (last.round, last.steps, len(last.sites)) == (4, 0, 4)
    assert trained.steps > 0 and last.val.balanced_accuracy > 0.7

    network, flat = refitted.coordinator._network, refitted.coordinator._flat
    states = []
    for weights in (refitted.traffic("refit")[0][2]["weights"], refitted.weights):
        flat.write(weights)
        states.append({name: each.clone() for name, each in network.state_dict().items()})
    changed = {name for name, each in states[0].items() if not torch.equal(each, states[1][name])}
    assert {name.split(".")[0] for name in changed} == {"head", "feature_mean", "feature_scale"}


def test_the_refit_sees_the_pooled_features_and_ignores_any_out_of_range():
    random, labels = np.random.default_rng(0), np.repeat([0, 1], [90, 10])
    features = (random.normal(size=(100, 4)) + labels[:, None]) * [1, 2, 9, 0.01]
    scale = UpdateScale(bits=16, bound=16, total_weight=100)
    request = Refit.model_construct(recipe=Recipe(), class_counts={"a": 90, "b": 10}, scale=scale)
    weights, wire = request.class_weights, np.zeros(10, np.int16)
    for site in np.split(np.arange(100), [50, 98]):  # the last has two large images
        moments = feature_moments([features[site]], labels[site], weights, 4)
        wire += scale.encode_term(moments["second_moment"])
    sums = {
        "train_counts": np.array([90.0, 10.0]),
        "class_sums": np.stack([features[:90].sum(0), features[90:].sum(0)]),
        "squares": weights[labels] @ features**2,
    }
    total = SimpleNamespace(statistics=lambda: sums, vectors={"second_moment": wire})
    network = SimpleNamespace(feature_mean=torch.zeros(4), feature_scale=torch.ones(4))
    _, means, covariance = refit._gaussians(request, total, network)

    within = features - (sums["class_sums"] / sums["train_counts"][:, None])[labels]
    expected = np.cov(within.T, aweights=weights[labels], bias=True)
    assert weights[1] == pytest.approx(3 * weights[0])
    np.testing.assert_allclose(covariance[:2, :2], expected[:2, :2], atol=2e-3)
    assert covariance[2:].tolist() == np.eye(4)[2:].tolist() and not means[:, 2:].any()


def test_a_refit_that_lacks_a_class_keeps_the_trained_head(begin):
    def hide_a_class(site, request, answer):
        if request["kind"] == "refit":
            answer.arrays["statistics"][-1] = 0  # the last class's count
        return answer

    run = begin(tamper=hide_a_class, **TRAINING).train()
    np.testing.assert_array_equal(run.weights, run.traffic("refit")[0][2]["weights"])


def test_a_site_may_miss_the_refit(begin):
    def lose_west(site, request, answer):
        return Fault.LATE if (site, request["kind"]) == ("west", "refit") else answer

    last = begin(tamper=lose_west, **TRAINING).train().folder.rounds()[-1]
    assert "west" in last.left_out and len(last.sites) == 3


@pytest.mark.parametrize("change", [{"refit": False}, {"backbone_lr": 0}, {"rounds": 3}])
def test_other_runs_train_to_the_end(begin, change):
    assert begin(**TRAINING | change).train().folder.rounds()[-1].steps > 0
