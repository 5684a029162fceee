"""The fit, on logits drawn from a known distribution and dealt to sites."""

from pathlib import Path

import numpy as np
import pytest
from scipy.special import softmax

from hyperderm.calibration import Adviser, Calibration
from hyperderm.calibration import fitting as fit
from hyperderm.calibration.counting import THRESHOLDS, lesion_shares, reaching
from hyperderm.calibration.trust import Outcomes, measure_trust, trust_tally
from hyperderm.data import Sample
from hyperderm.metrics.scores import tally
from hyperderm.taxonomy import Taxonomy
from prediction.models import TREE, threshold

PRIOR = np.log([0.55, 0.15, 0.15, 0.05, 0.1])
EVEN = Calibration(offsets=[0] * 5)


def draw(count, random):
    """Logits that are twice too sure, and labels that follow them."""
    logits = 2 * random.normal(size=(count, 5))
    chances = softmax(logits + PRIOR, axis=1)
    return 2 * logits, (chances.cumsum(1) < random.random((count, 1))).sum(1)


def samples_of(labels, lesions):
    pairs = zip(labels, lesions, strict=True)
    return [Sample(Path(), TREE.classes[c], str(name), "", "", "val", "") for c, name in pairs]


def fit_thresholds(calibration, logits, labels, shares):
    probabilities, adviser = calibration.probabilities(logits), Adviser(calibration, TREE)
    urgency = reaching(THRESHOLDS, adviser.urgency(probabilities), shares * adviser.urgent[labels])
    calibration = calibration.changed(referral=fit.fit_referral({"urgency": urgency}, 0.95))
    wrong = Adviser(calibration, TREE).wrong_support(probabilities, logits.argmax(1), labels)
    misses = [reaching(THRESHOLDS, wrong, each) for each in (shares, np.ones(len(shares)))]
    sums = {"misses": misses, "lesions": shares.sum(), "images": len(shares)}
    return calibration.changed(node=fit.fit_node(sums, 0.9))


def trust_of(calibration, probabilities, labels, lesions):
    adviser, labels = Adviser(calibration, TREE), np.array(labels)
    logits = np.log(np.add(probabilities, 1e-30))
    outcomes = Outcomes.of(adviser, logits, labels, samples_of(labels, lesions))
    counts = tally(labels, logits, calibration.probabilities(logits), TREE)
    return measure_trust(counts | trust_tally(outcomes, adviser), adviser)


def node_names(calibration, probabilities, in_clinic=None):
    decided = np.argmax(probabilities, axis=1)
    nodes = Adviser(calibration, TREE).nodes(np.array(probabilities), decided, in_clinic)
    return ["/".join(TREE.nodes[node]) for node in nodes]


def test_the_temperature_is_recovered():
    logits, labels = draw(5000, np.random.default_rng(0))
    losses = Calibration(offsets=PRIOR.tolist()).losses(logits, labels, fit.TEMPERATURES)
    assert fit.fit_temperature({"losses": losses}) == pytest.approx(2, rel=0.05)


def test_both_rates_hold_on_new_lesions_though_validation_repeats_its_images():
    random, sensitivities, coverages = np.random.default_rng(1), [], []
    new_logits, new_labels = draw(4000, random)
    for _ in range(60):
        logits, labels = draw(150, random)
        rows = np.repeat(np.arange(150), random.integers(1, 6, 150))
        calibration = Calibration(offsets=PRIOR.tolist())
        losses = calibration.losses(logits, labels, fit.TEMPERATURES[::4]).repeat(4)[:-3]
        calibration = calibration.changed(temperature=fit.fit_temperature({"losses": losses}))
        shares = lesion_shares(samples_of(labels[rows], rows))
        calibration = fit_thresholds(calibration, logits[rows], labels[rows], shares)
        adviser, new = Adviser(calibration, TREE), calibration.probabilities(new_logits)
        sensitivities.append(adviser.refer(new)[adviser.urgent[new_labels]].mean())
        coverages.append(adviser.holds[adviser.nodes(new, new_logits.argmax(1)), new_labels].mean())
    assert 0.95 <= np.mean(sensitivities) < 0.98
    assert 0.9 <= np.mean(coverages) < 0.93


@pytest.mark.parametrize(("lesions", "is_enough"), [(18, False), (19, True)])
def test_a_threshold_for_95_percent_needs_19_lesions_however_many_images(lesions, is_enough):
    labels, logits = np.full(5 * lesions, 2), np.zeros((5 * lesions, 5))
    shares = lesion_shares(samples_of(labels, np.arange(5 * lesions) // 5))
    calibration = fit_thresholds(EVEN, logits, labels, shares)
    assert bool(calibration.referral) == is_enough
    assert ("too few malignant lesions" in str(Adviser(calibration, TREE).lacks())) != is_enough


def test_what_is_likelier_urgent_than_not_is_always_referred():
    logits = np.tile([0, 0, 12.0, 0, 0], (100, 1))
    assert fit_thresholds(EVEN, logits, np.full(100, 2), np.ones(100)).referral.value <= 0.5


def test_the_node_is_as_deep_as_the_evidence_supports():
    rows = [[0.9, 0, 0.1, 0, 0], [0.1, 0, 0, 0.5, 0.4], [0, 0, 0.5, 0.4, 0.1], [0.6, 0, 0.4, 0, 0]]
    wanted = ["benign/melanocytic/nv", "malignant/keratinocytic", "malignant", ""]
    assert node_names(EVEN.changed(node=threshold(0.8)), rows) == wanted


def test_a_referred_image_never_gets_a_benign_node():
    calibration = EVEN.changed(node=threshold(0), referral=threshold(0.05))
    rows = np.random.default_rng(0).dirichlet([3, 1, 0.1, 0.1, 0.1], 500)
    is_benign = np.char.startswith(node_names(calibration, rows), "benign")
    np.testing.assert_array_equal(is_benign, rows[:, 2:].sum(1) < 0.05)


def test_a_clinics_frequencies_only_send_the_node_higher():
    calibration = EVEN.changed(node=threshold(0.8))
    sure, unsure = [0.9, 0.1, 0, 0, 0], [0.6, 0.4, 0, 0, 0]
    assert node_names(calibration, [sure, unsure], np.array([unsure, sure])) == ["benign"] * 2


def test_the_urgent_branch_is_a_setting_and_a_tree_without_it_has_no_flag():
    adviser = Adviser(EVEN.changed(urgent_branch="Malignant/Keratinocytic"), TREE)
    assert adviser.urgent.tolist() == [False, False, False, True, True]
    flat = Adviser(EVEN, Taxonomy.from_paths([name] for name in "abcde"))
    assert not flat.has_urgent_branch
    assert "no branch 'malignant'" in str(flat.lacks())


def test_trust_by_hand():
    calibration = EVEN.changed(node=threshold(0.65), referral=threshold(0.2))
    benign, doubtful, melanoma = [0.9, 0, 0.1, 0, 0], [0.7, 0, 0.3, 0, 0], [0.1, 0, 0.9, 0, 0]
    rows = [benign, melanoma, melanoma, benign, doubtful]
    trust = trust_of(calibration, rows, labels=[2, 2, 2, 0, 0], lesions="aabcd")
    referral, node = trust.referral, trust.node
    assert (referral.sensitivity, referral.urgent_lesions) == ((1 / 2 + 1) / 2, 2)
    assert (referral.specificity, referral.other_lesions) == (1 / 2, 2)
    assert (node.coverage, node.urgent_coverage) == (4 / 5, 2 / 3)
    assert (node.leaf_share, node.mean_depth) == (4 / 5, 12 / 5)
    assert trust.calibration_error == pytest.approx((abs(3.6 - 3) + abs(0.7 - 1)) / 5)
    assert [(each.images, each.accuracy) for each in trust.reliability] == [(1, 1), (4, 3 / 4)]
    curve = [(point.sensitivity, point.specificity) for point in trust.referral_curve]
    assert curve == [(1, 0), (0.75, 0.5), (0.75, 1), (0, 1)]
