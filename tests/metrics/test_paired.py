import numpy as np
import pytest

from hyperderm.metrics.paired import judge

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
    found = judge(LABELS, LESIONS, wrong_on(federated), wrong_on(alone))
    assert found.verdict == verdict
    assert found.difference.value == pytest.approx((alone - federated) / 40)


def test_classes_count_equally_whatever_their_size():
    labels = (np.arange(40) >= 4).astype(int)
    assert judge(labels, LESIONS, wrong_on(0), wrong_on(4)).second == 0.5


def test_many_images_of_few_lesions_give_no_certainty():
    found = judge(LABELS, ["x", "y"] * 20, wrong_on(0), wrong_on(40))
    assert (found.difference.interval, found.verdict) == (None, "too few to tell")


def test_a_site_with_no_test_image_is_not_judged():
    none = np.empty(0)
    assert judge(LABELS[:0], [], none, none).verdict == "untested"


@pytest.mark.parametrize("sign", [1, -1])
def test_a_clear_gap_that_rests_on_classes_of_one_lesion_is_too_few_to_tell(sign):
    labels = np.r_[np.arange(2, 10), LABELS[8:]]
    found = judge(labels, LESIONS, *[wrong_on(0), wrong_on(8)][::sign])
    assert found.difference.is_clear
    assert found.verdict == "too few to tell"


def test_small_classes_do_not_spoil_a_gap_that_is_clear_without_them():
    labels = np.r_[np.arange(2, 10), LABELS[8:]]
    assert judge(labels, LESIONS, wrong_on(0), wrong_on(24)).verdict == "yes"
