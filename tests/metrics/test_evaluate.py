import json
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import binomtest

from hyperderm.data import Sample
from hyperderm.errors import InputError
from hyperderm.metrics.evaluation import evaluate, evaluate_file
from hyperderm.settings import Settings
from hyperderm.storage.model_file import read_card, write_model
from hyperderm.taxonomy.tree import dermoscopy
from hyperderm_cli.evaluation_tables import show_evaluation
from prediction.models import untrained
from support import hyperderm


def flattened(value, path=""):
    if not isinstance(value, dict | list):
        return {path: value}
    parts = value.items() if isinstance(value, dict) else enumerate(value)
    return {k: v for key, part in parts for k, v in flattened(part, f"{path}/{key}").items()}


@pytest.fixture(scope="module")
def evaluation(calibrated_run, clinic_table):
    return evaluate_file(calibrated_run.model, Settings(data=clinic_table), by=["sex", "age"])


def test_the_command_gives_the_scores_that_the_run_reported(calibrated_run, clinic_table):
    printed = json.loads(hyperderm("evaluate", calibrated_run.path, clinic_table, "--json").stdout)
    result = json.loads(calibrated_run.result_file.read_text())
    reported = result["test"] | {"trust": result["trust"]}
    assert "ranked_hd@3" in reported
    found = flattened({key: printed[key] for key in reported})
    assert found == pytest.approx(flattened(reported), abs=1e-5)
    assert list(printed["by"]) == ["site", "sex", "age"]
    assert flattened(printed) == pytest.approx(
        flattened(json.loads(calibrated_run.evaluation_file.read_text())), abs=1e-3
    )


def test_every_figure_has_an_interval_around_it(evaluation):
    figures = evaluation.figures()
    assert {"hd@3", "calibration_error", "sensitivity", "specificity", "coverage"} < set(figures)
    assert set(evaluation.intervals) == set(figures)
    for name in ("accuracy", "hd@3", "calibration_error", "sensitivity", "coverage"):
        low, high = evaluation.intervals[name]
        assert low <= figures[name] <= high
    assert np.ptp(evaluation.intervals["hd@3"]) > 0


def test_a_rate_with_no_mistake_has_the_exact_binomial_interval():
    samples = [Sample(Path(), "mel", str(number // 2), "", "", "test", "") for number in range(10)]
    intervals = evaluate(
        untrained().card, samples, np.tile(np.float32([0, 0, 9, 0, 0]), (10, 1))
    ).intervals
    exact = binomtest(5, 5).proportion_ci()
    assert intervals["sensitivity"] == intervals["recall/mel"] == pytest.approx(tuple(exact))
    assert intervals["specificity"] is None


def test_scores_by_a_column_add_up_to_the_whole(evaluation):
    assert list(evaluation.by["sex"]) == ["Male", "female", "(empty)"]
    assert len(evaluation.by["age"]) == 4
    assert next(iter(evaluation.by["age"])).startswith("20 to ")
    for groups in evaluation.by.values():
        assert sum(group.n for group in groups.values()) == evaluation.n
        right = sum(group.n * group.accuracy for group in groups.values())
        assert right == pytest.approx(evaluation.n * evaluation.accuracy)


def test_the_tables_show_it_all(evaluation, capsys):
    show_evaluation(evaluation, dermoscopy())
    out, err = capsys.readouterr()
    for words in ("95% interval", "Calibration error", "Referral sensitivity", "By sex", "female"):
        assert words in out
    assert f"({evaluation.by['sex']['female'].trust.referral.urgent_lesions})" in out
    assert all(words in out for words in ("Melanoma", "PPV", "By site", "minus Male"))
    assert "HD@3" in out.partition("By sex")[2]
    assert "…" not in out
    assert "Research use only" in err and "On these images" in err


@pytest.mark.parametrize(("column", "said"), [("sax", "Sex"), ("image", "the limit is 100")])
def test_a_column_that_cannot_group_is_refused(calibrated_run, clinic_table, column, said):
    with pytest.raises(InputError, match=said):
        evaluate_file(calibrated_run.model, Settings(data=clinic_table), by=[column])


def test_no_images_give_no_scores(calibrated_run):
    evaluation = evaluate(read_card(calibrated_run.model), [], np.empty((0, 7), np.float32))
    assert evaluation.n == 0
    assert set(evaluation.figures().values()) == set(evaluation.intervals.values()) == {None}


@pytest.mark.parametrize("fitted", [False, True])
def test_a_model_without_a_flag_or_a_node_says_so(synthetic_table, tmp_path, caplog, fitted):
    write_model(tmp_path / "model.safetensors", untrained(fitted=fitted))
    trust = evaluate_file(tmp_path, Settings(data=synthetic_table)).trust
    assert (bool(trust.referral), bool(trust.node)) == (fitted, fitted)
    for lack in ("No referral flag: validation had too few malignant", "No node of the tree"):
        assert caplog.text.count(lack) == (not fitted)
