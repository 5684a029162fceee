import numpy as np
import pytest
from scipy.special import softmax

from hyperderm.metrics.bootstrap import WeightedScores, interval, lesion_weights
from hyperderm.metrics.scores import score, tally
from hyperderm.taxonomy.tree import dermoscopy


def test_a_lesion_is_drawn_whole_and_the_draws_repeat():
    lesions = ["a", "b", "a", "c", "a"]
    weights = np.array(list(lesion_weights(lesions, 50)))
    assert (weights[:, 0] == weights[:, 2]).all()
    assert (weights[:, [0, 1, 3]].sum(1) == 3).all()
    assert (weights == np.array(list(lesion_weights(lesions, 50)))).all()
    assert (weights != np.array(list(lesion_weights(lesions, 50, seed=1)))).any()


@pytest.mark.parametrize("ties", [1, 3])
def test_weights_score_as_repeated_images_do(ties):
    tree, random = dermoscopy(), np.random.default_rng(0)
    labels = random.integers(len(tree.classes), size=60)
    logits = random.normal(size=(60 // ties, len(tree.classes))).repeat(ties, axis=0)
    weights = next(lesion_weights([str(number // 2) for number in range(60)]))
    rows = np.repeat(np.arange(60), weights)
    expected = score(tally(labels[rows], logits[rows], softmax(logits[rows], 1), tree), tree)
    found = WeightedScores(labels, logits, softmax(logits, 1), tree)(weights)
    assert (found.recall, found.macro_auc) == (expected.recall, expected.macro_auc)
    figures = expected.model_dump(exclude={"recall"})
    assert found.model_dump(exclude={"recall"}) == pytest.approx(figures)


def test_copies_of_a_picture_do_not_narrow_the_interval():
    right = np.arange(100) % 2

    def width(copies):
        lesions = np.repeat(np.arange(100), copies).astype(str)
        hits = np.repeat(right, copies)
        low, high = interval([w @ hits / w.sum() for w in lesion_weights(lesions)])
        return high - low

    assert width(10) == pytest.approx(width(1))
    assert width(1) == pytest.approx(2 * 1.96 * 0.05, abs=0.02)


def test_a_figure_that_is_mostly_undefined_has_no_interval():
    assert interval([None, None, 1.0]) is None
    assert interval([]) is None
    assert interval([None, 1.0, 1.0]) == (1.0, 1.0)
    assert len(next(lesion_weights([]))) == 0
