import numpy as np
import pytest

from hyperderm_simulation.comparison.joining import judge_site

LABELS = np.arange(40) % 2
LESIONS = [str(number) for number in range(40)]


def wrong_on(images):
    return (np.arange(40) >= images).astype(float)


@pytest.mark.parametrize(
    ("federated", "alone", "verdict"),
    [
        (2, 20, "yes"),
        (2, 3, "unclear, ahead"),
        (5, 5, "tie"),
        (3, 2, "unclear, behind"),
        (20, 2, "no"),
    ],
)
def test_the_verdict_follows_the_paired_interval(federated, alone, verdict):
    found = judge_site("a", LABELS, LESIONS, wrong_on(federated), wrong_on(alone))
    assert found.joining_helped == verdict
    assert found.difference.value == pytest.approx((alone - federated) / 40)


def test_classes_count_equally_whatever_their_size():
    labels = (np.arange(40) >= 4).astype(int)
    assert judge_site("a", labels, LESIONS, wrong_on(0), wrong_on(4)).alone == 0.5


def test_many_images_of_few_lesions_give_no_certainty():
    found = judge_site("a", LABELS, ["x", "y"] * 20, wrong_on(0), wrong_on(40))
    assert (found.difference.interval, found.joining_helped) == (None, "unclear, ahead")


def test_a_site_with_no_test_image_is_not_judged():
    none = np.empty(0)
    assert judge_site("a", LABELS[:0], [], none, none).joining_helped == "untested"
