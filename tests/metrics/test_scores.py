import numpy as np
import pytest
from scipy.special import softmax
from sklearn import metrics

from hyperderm.metrics.scores import score, tally
from hyperderm.taxonomy import Taxonomy

TREE = Taxonomy.from_paths([("x", "a"), ("x", "b"), ("y", "c"), ("y", "d")])


def counts_of(labels, logits):
    return tally(np.array(labels, np.intp), logits, softmax(logits, axis=1), TREE)


def test_the_worked_example():
    rankings = np.array([[3, 2, 1, 0], [2, 3, 1, 0], [1, 0, 3, 2]], float)  # abc, bac, cda
    scores = score(counts_of([0, 0, 0], rankings), TREE)
    assert (scores.mistake_severity, scores.hd1) == (1.5, 1.0)
    assert scores.hd3 == pytest.approx(10 / 9)
    assert scores.hd5 is None


@pytest.mark.parametrize("sharpness", [0.3, 1, 6])
def test_summed_tallies_give_scikit_learns_pooled_scores(sharpness):
    random = np.random.default_rng(0)
    labels = np.sort(random.choice(4, 600, p=[0.7, 0.2, 0.07, 0.03]))
    logits = sharpness * (random.normal(size=(600, 4)) + np.eye(4)[labels])
    sites = [counts_of(labels[part], logits[part]) for part in np.split(np.arange(600), [1, 400])]
    scores = score({name: sum(site[name] for site in sites) for name in sites[0]}, TREE)

    predicted, chances = logits.argmax(1), softmax(logits, axis=1)
    assert scores.n == 600
    assert scores.accuracy == pytest.approx(metrics.accuracy_score(labels, predicted))
    assert scores.balanced_accuracy == pytest.approx(
        metrics.balanced_accuracy_score(labels, predicted)
    )
    assert scores.macro_f1 == pytest.approx(metrics.f1_score(labels, predicted, average="macro"))
    assert list(scores.recall.values()) == pytest.approx(
        metrics.recall_score(labels, predicted, average=None)
    )
    assert scores.macro_auc == pytest.approx(
        metrics.roc_auc_score(labels, chances, multi_class="ovr"), abs=0.001
    )


def test_an_absent_class_is_null_and_stays_out_of_the_means():
    scores = score(counts_of([0, 1, 1], np.eye(4)[[0, 1, 0]]), TREE)
    assert scores.recall == {"a": 1, "b": 0.5, "c": None, "d": None}
    assert (scores.balanced_accuracy, scores.macro_auc) == (0.75, 0.75)


def test_no_images_give_no_scores():
    dumped = score(counts_of([], np.empty((0, 4))), TREE).model_dump(exclude={"recall"})
    assert {name: value for name, value in dumped.items() if value is not None} == {"n": 0}
