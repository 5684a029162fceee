"""No answer goes into two sums over different sites, and the server has a way forward."""

import pytest

from hyperderm.calibration import Calibration
from hyperderm.errors import RunError
from hyperderm.settings import Recipe
from hyperderm.wire.faults import Fault
from hyperderm_client.policy import Policy
from secure_aggregation.rig import Toys, assert_sum_over

DISGUISE = {"run": "f" * 16, "sites": 5, "recipe": Recipe(lr=0.5)}


def shares_given(toys):
    return sum(bool(sent.answer.header["masking"]["shares"]) for sent in toys.sent)


@pytest.mark.parametrize("kind", ["survey", "train", "score"])
def test_the_very_same_group_may_repeat_a_sum(toys, kind):
    toys.sum(kind, weights=1)
    toys.new_run()
    assert_sum_over(toys.sum(kind, weights=1, fields=DISGUISE), "abcd")
    assert toys.last("a", "mask").request["recipe"]["seed"] == 0


@pytest.mark.parametrize("step", ["offer", "mask"])
def test_scores_are_forgone_rather_than_summed_again_without_a_site(toys, step):
    toys.sum(weights=1)
    toys.new_run()
    toys.lose("d", step, for_good=True)
    fields = DISGUISE | {"round": 5, "calibration": Calibration(offsets=[1])}
    total = toys.sum(weights=1, fields=fields)
    assert not total.contributors
    assert not any(vector.any() for vector in total.vectors.values())
    assert total.faults == dict.fromkeys("abc", Fault.OTHER_GROUP) | {"d": Fault.LATE}
    assert shares_given(toys) == 4
    assert_sum_over(toys.sum(), "abc")


def test_a_refusal_of_another_group_holds_no_answer(toys):
    toys.sum(weights=1)
    toys.sum(weights=1, sites="abc")
    assert not toys.last("a", "mask").answer.arrays


@pytest.mark.parametrize("kind", ["survey", "score"])
def test_a_site_that_was_not_in_the_earlier_sum_stands_by(toys, kind):
    toys.lose("d", "mask")
    toys.sum(kind, weights=1)
    toys.new_run()
    total = toys.sum(kind, weights=1)
    assert_sum_over(total, "abc")
    assert total.faults == {"d": Fault.OTHER_GROUP}
    assert total.bystanders["d"].size == 7


@pytest.mark.parametrize("step", ["offer", "mask"])
def test_an_update_is_drawn_anew_for_another_group(toys, step):
    toys.sum("train", weights=1)
    toys.new_run()
    toys.lose("d", step, for_good=True)
    assert_sum_over(toys.sum("train", weights=1, fields=DISGUISE | {"lr_factor": 0.5}), "abc")
    opened = [s for s in toys.sent if s.site == "a" and s.answer.header["masking"]["shares"]]
    assert len({sent.request["recipe"]["seed"] for sent in opened}) == len(opened) == 2


@pytest.mark.parametrize("step", ["offer", "mask"])
def test_no_survey_of_any_kind_goes_to_a_smaller_group(toys, step):
    toys.sum("survey")
    toys.new_run()
    toys.lose("d", step, for_good=True)
    with pytest.raises(RunError, match=r"sum over a, b, c, d.*a, b, c set allow_repeated_survey"):
        toys.sum("survey", fields=DISGUISE | {"recipe": Recipe(seed=3, backbone="resnet18")})
    assert shares_given(toys) == 4


@pytest.mark.parametrize(
    ("kind", "waiver"), [("survey", "allow_repeated_survey"), ("score", "allow_repeated_exchange")]
)
def test_sites_can_waive_each_rule(tmp_path, kind, waiver):
    toys = Toys(tmp_path, **dict.fromkeys("abcd", Policy(**{waiver: True})))
    toys.sum(kind, weights=1)
    toys.new_run()
    assert_sum_over(toys.sum(kind, weights=1, sites="abc"), "abc")


def test_one_waiver_does_not_lift_the_other_rule(tmp_path):
    toys = Toys(tmp_path, **dict.fromkeys("abcd", Policy(allow_repeated_exchange=True)))
    toys.sum("survey")
    toys.new_run()
    with pytest.raises(RunError, match="allow_repeated_survey"):
        toys.sum("survey", sites="abc")


def test_an_answer_that_was_never_opened_binds_nobody(toys):
    toys.lose("cd", "mask")
    with pytest.raises(RunError):
        toys.sum("survey")
    toys.restart_server()
    toys.offline = {"d"}
    assert_sum_over(toys.sum("survey"), "abc")


def test_a_kept_survey_waits_for_enough_sites_to_open_it(toys):
    toys.lose("cd", "unmask", for_good=True)
    for _ in range(2):
        with pytest.raises(RunError, match="bring more sites online"):
            toys.sum("survey")
        toys.restart_server()
    toys.offline = {"d"}
    assert_sum_over(toys.sum("survey"), "abcd")
