"""Each class's figures, the intervals from counts, and the gaps between subgroups."""

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.metrics import precision_score, recall_score, roc_auc_score

from hyperderm.metrics.assessment import Evaluation
from hyperderm.metrics.counted import Estimate, exact_interval, gap
from hyperderm.metrics.evaluation import evaluate
from hyperderm.metrics.scores import Scores
from prediction.models import TREE, untrained
from report.fabricated import random_answers, sample

SURE = np.float32(np.eye(5) * 20)


@pytest.fixture(scope="module")
def card():
    return untrained().card


def test_each_classes_figures_are_scikit_learns(card):
    samples, logits = random_answers(TREE, ["a"], 300)
    found, chances = evaluate(card, samples, logits), card.calibration.probabilities(logits)
    figures = found.figures()
    for number, name in enumerate(TREE.classes):
        truth, said = [each.label == name for each in samples], logits.argmax(1) == number
        expected = {
            "auc": roc_auc_score(truth, chances[:, number]),
            "recall": recall_score(truth, said),
            "specificity": recall_score(truth, said, pos_label=False),
            "ppv": precision_score(truth, said),
            "npv": precision_score(truth, said, pos_label=False),
        }
        for key, value in expected.items():
            low, high = found.intervals[f"{key}/{name}"]
            assert low < figures[f"{key}/{name}"] == pytest.approx(value, abs=1e-3)
            assert value < high


def test_intervals_from_sums_are_as_wide_as_those_from_resampling_or_somewhat_wider(card):
    found = evaluate(card, *random_answers(TREE, ["a"], 1000))
    scores = Scores(**{key: getattr(found, key) for key in Scores.model_fields})
    summed = Evaluation.from_sums(scores, found.trust, found.confusion).intervals
    for key in ("accuracy", "balanced_accuracy", "coverage", "auc/mel", "recall/mel", "ppv/nv"):
        assert 0.9 < np.ptp(summed[key]) / np.ptp(found.intervals[key]) < 2, key


@pytest.mark.parametrize("hits", [0, 14, 26])
def test_a_rate_has_the_exact_binomial_interval(hits):
    assert exact_interval(hits / 26, 26) == pytest.approx(
        tuple(binomtest(hits, 26).proportion_ci())
    )


def test_a_gaps_interval_is_newcombes():
    """His first example: 56 of 70 against 48 of 80, from Wilson's intervals."""
    sides = [
        Estimate(k / n, tuple(binomtest(k, n).proportion_ci(method="wilson")))
        for k, n in ((56, 70), (48, 80))
    ]
    assert gap(*sides).interval == pytest.approx((0.0524, 0.3339), abs=1e-4)


def test_a_class_of_one_lesion_leaves_balanced_accuracy_in_doubt(card):
    samples = [sample("mel" if n == 0 else "nv", n) for n in range(200)]
    found = evaluate(card, samples, SURE[[2] + [0] * 199])
    assert found.balanced_accuracy == 1
    assert found.intervals["balanced_accuracy"][0] < 0.55
    assert found.intervals["auc/mel"][0] < 0.6


def test_a_gap_is_measured_from_the_largest_group_or_is_too_few_to_tell(card):
    caught = {"II": (40, 40), "V": (10, 20), "VI": (0, 2), None: (60, 60)}
    cases = [
        (tone, label, answer)
        for tone, (hits, lesions) in caught.items()
        for n in range(lesions)
        for label, answer in (("mel", 2 * (n < hits)), ("nv", 0))
    ]
    samples = [sample(label, n, skin_tone=tone) for n, (tone, label, _) in enumerate(cases)]
    found = evaluate(card, samples, SURE[[answer for *_, answer in cases]])
    assert found.references == {"skin_tone": "II"}
    gaps = {tone: group.gaps for tone, group in found.by["skin_tone"].items()}
    assert gaps["V"]["sensitivity"].value == -0.5 and gaps["V"]["sensitivity"].is_clear
    assert gaps["V"]["balanced_accuracy"].value == -0.25
    assert not gaps["V"]["specificity"].is_clear
    assert set(gaps["VI"].values()) == {None}
    assert gaps["II"] == gaps["(empty)"] == {}
