"""Adaptation on features with a known truth: Gaussian classes, and their best linear head."""

from pathlib import Path

import numpy as np
import pytest
import torch

from hyperderm.adaptation.fitting import adapt
from hyperderm.adaptation.site_images import SiteImages
from hyperderm.adaptation.thresholds import Targets
from hyperderm.calibration import Adviser, Calibration
from hyperderm.calibration.parameters import Threshold
from hyperderm.data import Sample
from hyperderm.network import Backbone, Network
from hyperderm.plugins import HEADS
from hyperderm.settings import Architecture
from hyperderm.storage.model_file import ModelCard
from hyperderm.taxonomy import Taxonomy
from support import tiny

TREE = Taxonomy.from_paths([("benign", "nv"), ("benign", "df"), ("malignant", "mel")])
AIMS, EVEN = Targets(sensitivity=0.95, coverage=0.9), (100, 100, 100)
MEANS = 2 * (torch.eye(3) - 1 / 3)


def federation(method="linear"):
    architecture = tiny(method=method, directions=0, hidden_units=0, features="last")
    network = Network(Backbone(architecture := architecture.only(Architecture)), TREE)
    if method == "linear":
        network.head.linear.weight.data.zero_()[:, :3] = MEANS
        network.head.linear.bias.data.zero_()
    referral = Threshold(value=0.1, target=0.95, lesions=200)
    calibration = Calibration(offsets=np.log([1 / 3] * 3).tolist(), referral=referral)
    card = ModelCard(
        architecture=architecture, taxonomy=TREE, class_counts=EVEN, calibration=calibration
    )
    return card, network


def site(network, counts, seed=0, camera=(0, 0, 0)):
    labels = np.repeat(range(3), counts)
    generator = torch.Generator().manual_seed(seed)
    features = torch.randn(len(labels), len(network.feature_mean), generator=generator)
    features[:, :3] += MEANS[labels] + torch.tensor(camera)
    samples = [
        Sample(Path(), TREE.classes[label], f"l{n}", f"g{n}", "", "val", f"{n}")
        for n, label in enumerate(labels)
    ]
    return SiteImages(network, samples, labels, features, np.zeros(len(labels)), labels[:0])


def rates(model, images):
    """Each class's recall, and the share of each that is referred."""
    card, network = model
    logits = images.logits_under(network)
    referred = Adviser(card.calibration, TREE).refer(card.calibration.probabilities(logits))
    of_class = [images.labels == number for number in range(3)]
    right = logits.argmax(axis=1) == images.labels
    return [right[rows].mean() for rows in of_class], [referred[rows].mean() for rows in of_class]


def test_a_camera_that_hides_melanomas_is_taken_away():
    card, network = given = federation()
    camera = (1.0, 0, -1.0)
    later = site(network, (1000,) * 3, seed=1, camera=camera)
    own = adapt(card, site(network, (100, 60, 60), camera=camera), AIMS)
    (recalls, referred), (own_recalls, own_referred) = rates(given, later), rates(own, later)
    assert referred[2] < 0.8 < 0.92 < own_referred[2]
    assert np.mean(own_recalls) > np.mean(recalls) + 0.08
    assert own.network.correction.offset[0] > 0.3
    assert network.correction is None


@pytest.mark.parametrize("cancers", [0, 1, 5, 20])
def test_a_screening_site_with_few_cancers_keeps_its_sensitivity(cancers):
    card, network = federation()
    own = adapt(card, site(network, (600, 30, cancers)), AIMS)
    _, referred = rates(own, site(network, (1000,) * 3, seed=1))
    assert referred[2] > 0.88
    assert referred[0] < 0.45
    assert own.card.class_shares[2] < 0.05


def test_images_that_the_model_knows_by_heart_do_not_raise_the_threshold():
    card, network = federation()
    images = site(network, (300, 300, 400))
    is_trained = np.arange(1000) % 4 > 0
    images.projected[is_trained, :3] += MEANS[images.labels[is_trained]]
    for row in np.flatnonzero(is_trained):
        images.samples[row] = images.samples[row]._replace(split="train")
    _, referred = rates(adapt(card, images, AIMS), site(network, (1000,) * 3, seed=1))
    assert referred[2] > 0.9


def test_a_class_that_the_site_never_saw_is_still_named():
    card, network = given = federation()
    own, later = adapt(card, site(network, (300, 0, 100)), AIMS), site(network, (500,) * 3, seed=1)
    assert own.card.adaptation.class_counts == (300, 0, 100)
    assert rates(own, later)[0][1] > 0.8 * rates(given, later)[0][1]


def test_with_no_image_the_model_stays_the_federations():
    card, network = federation()
    own, later = adapt(card, site(network, (0, 0, 0)), AIMS), site(network, EVEN)
    np.testing.assert_array_equal(later.logits_under(own.network), later.logits_under(network))
    assert own.card.calibration.referral.value == pytest.approx(0.1)
    assert own.card.calibration.offsets == pytest.approx(card.calibration.offsets)


@pytest.mark.parametrize("cancers", [3, 200])
def test_a_higher_aim_lowers_the_threshold(cancers):
    card, network = federation()
    images = site(network, (100, 100, cancers))
    usual, strict = (adapt(card, images, Targets(aim, 0.9)).card for aim in (0.9, 0.99))
    assert strict.calibration.referral.value < 0.7 * usual.calibration.referral.value
    assert strict.calibration.referral.target == 0.99


@pytest.mark.parametrize("method", HEADS.names())
def test_any_head_learns_from_the_site_and_no_random_number_is_drawn(method):
    torch.manual_seed(0)
    card, network = federation(method)
    images, before = site(network, (300,) * 3), torch.get_rng_state()
    own = adapt(card, images, AIMS)
    assert torch.equal(torch.get_rng_state(), before)
    later = site(network, EVEN, seed=1)
    assert np.mean(rates(own, later)[0]) > np.mean(rates((card, network), later)[0]) - 0.02
    assert np.mean(rates(own, later)[0]) > 0.5


def test_folds_keep_a_patient_whole_and_share_out_a_rare_class():
    images = site(federation()[1], (95, 0, 10))
    pairs = [s._replace(group=f"{s.label}{n // 2}") for n, s in enumerate(images.samples[1:])]
    images = images.only(np.arange(105) > 0)._replace(samples=pairs)
    folds = list(images.folds())
    assert np.sum(folds, axis=0).tolist() == [1] * 104
    assert all((held[::2] == held[1::2]).all() for held in folds)
    assert [(images.labels[held] == 2).sum() for held in folds] == [2] * 5
