import numpy as np
import pytest
from scipy.special import softmax

from hyperderm.metrics.bootstrap import WeightedScores, interval, weight_blocks
from hyperderm.metrics.scores import score, tally
from hyperderm.taxonomy.tree import dermoscopy


def test_a_lesion_is_drawn_whole_and_the_draws_repeat():
    lesions = ["a", "b", "a", "c", "a"]
    weights = next(weight_blocks(lesions, 50))
    assert (weights[:, 0] == weights[:, 2]).all()
    assert (weights[:, [0, 1, 3]].sum(1) == 3).all()
    assert (weights == next(weight_blocks(lesions, 50))).all()
    assert (weights != next(weight_blocks(lesions, 50, seed=1))).any()


@pytest.mark.parametrize("ties", [1, 3])
def test_weights_score_as_repeated_images_do(ties):
    tree, random = dermoscopy(), np.random.default_rng(0)
    labels = random.integers(len(tree.classes), size=60)
    logits = random.normal(size=(60 // ties, len(tree.classes))).repeat(ties, axis=0)
    draws = next(weight_blocks([str(number // 2) for number in range(60)], 3))
    found = WeightedScores(labels, logits, softmax(logits, 1), tree)(draws)
    for number, weights in enumerate(draws):
        rows = np.repeat(np.arange(60), weights.astype(int))
        expected = score(tally(labels[rows], logits[rows], softmax(logits[rows], 1), tree), tree)
        figures = expected.model_dump(exclude={"n", "recall"})
        figures |= {f"recall/{name}": recall for name, recall in expected.recall.items()}
        wanted = np.array([*figures.values()], float)
        assert [found[key][number] for key in figures] == pytest.approx(wanted, nan_ok=True)


def test_many_images_are_drawn_in_blocks_that_add_up_to_the_replicates():
    blocks = list(weight_blocks([str(number) for number in range(5000)]))
    assert len(blocks) > 1
    assert np.concatenate(blocks).sum(1).tolist() == [5000] * 1000


def test_copies_of_a_picture_do_not_narrow_the_interval():
    right = np.arange(100) % 2

    def width(copies):
        lesions = np.repeat(np.arange(100), copies).astype(str)
        hits = np.repeat(right, copies)
        low, high = interval([w @ hits / w.sum() for w in next(weight_blocks(lesions))])
        return high - low

    assert width(10) == pytest.approx(width(1))
    assert width(1) == pytest.approx(2 * 1.96 * 0.05, abs=0.02)


def test_a_figure_that_is_mostly_undefined_has_no_interval():
    assert interval([None, None, 1.0]) is None
    assert interval([]) is None
    assert interval([None, 1.0, 1.0]) == (1.0, 1.0)
    assert next(weight_blocks([])).size == 0
