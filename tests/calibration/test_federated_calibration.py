"""The three exchanges, between the real ServerApp and ClientApp."""

import numpy as np
import pytest

import hyperderm
from hyperderm.calibration.fitting import step_shapes
from hyperderm.plugins import HEADS
from hyperderm.storage.model_file import read_model
from hyperderm.wire.faults import Fault
from inline import InlineRun
from prediction.models import random_pictures

STEPS = ("fit_temperature", "fit_referral", "fit_node")


def finished(folder, table, **changes):
    run = InlineRun(folder, table, rounds=0, **changes).train()
    return run, run.coordinator.finish(), read_model(run.folder.model).card


def test_the_model_file_holds_what_was_fitted_and_measured(calibrated_run):
    card, trust = read_model(calibrated_run.model).card, calibrated_run.result().trust
    assert card.trust == trust
    assert card.calibration.temperature != 1
    assert (trust.referral.target, trust.node.target) == (0.95, 0.9)
    assert trust.referral.sensitivity > 0.8
    assert trust.node.coverage > 0.8


def test_answers_have_one_size_everywhere_and_a_repeat_gives_the_same_bits(tmp_path, clinic_table):
    run, _, card = finished(tmp_path / "run", clinic_table)
    for step in STEPS:
        lengths = [len(answer.arrays["statistics"]) for *_, answer in run.traffic(step)]
        shapes = step_shapes(step, len(card.calibration.channels.mean))
        assert lengths == [sum(map(np.prod, shapes.values()))] * 4
    first = run.folder.model.read_bytes()
    run.coordinator.finish()  # this time from the outputs that the sites kept
    assert run.folder.model.read_bytes() == first


def test_another_site_may_be_missing_from_each_step(tmp_path, clinic_table, caplog):
    absent = set(zip(("west", "south", "east"), STEPS, strict=True))

    def tamper(site, request, answer):
        return Fault.CRASHED if (site, request.get("kind")) in absent else answer

    _, result, card = finished(tmp_path / "run", clinic_table, tamper=tamper)
    assert caplog.text.count("is left out of the calibration") == 3
    assert card.calibration.referral
    assert result.trust.node.coverage > 0.8


@pytest.mark.long
@pytest.mark.parametrize("method", HEADS.names())
def test_every_head_is_calibrated_and_explains_itself(tmp_path, clinic_table, method):
    run, result, _ = finished(tmp_path / "run", clinic_table, method=method)
    assert result.trust.referral.sensitivity > 0.8
    assert result.trust.node.coverage > 0.8
    [answer] = hyperderm.load(run.folder.model).predict(random_pictures(1), explain=True)
    assert sum(answer.probabilities.values()) == pytest.approx(1)
    assert answer.heat_map.max() == 1


@pytest.mark.parametrize("val", [0, 0.2])
def test_with_too_little_validation_a_run_says_so_and_finishes(
    tmp_path, synthetic_table, caplog, val
):
    _, result, card = finished(tmp_path / "run", synthetic_table, split_shares=(7, val, 2))
    calibration = card.calibration
    assert calibration.temperature == 1
    assert calibration.referral is calibration.node is calibration.ood_threshold is None
    assert result.trust.referral is result.trust.node is None
    assert np.isfinite(result.trust.calibration_error)
    assert "too few malignant lesions" in caplog.text
    assert "No node of the tree" in caplog.text
