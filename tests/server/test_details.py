"""Age, sex and body site as inputs, from the survey to the exported file."""

import csv
import json
import re

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image

import hyperderm
from hyperderm.data.details import Details
from hyperderm.data.manifest import read_manifest
from hyperderm.metrics.evaluation import evaluate_file
from hyperderm.network.details import DetailEvidence, as_numbers, class_counts_in_bins
from hyperderm.prediction import Case
from hyperderm.prediction.export import to_onnx
from hyperderm.storage.model_file import read_model
from hyperderm_simulation.runs import start_run
from inline import InlineRun
from support import CHECKOUT, tiny

ALL = ("age", "body_site", "sex")
QUICK = {"rounds": 1, "processes": 1}


@pytest.fixture(scope="module")
def table(synthetic_table, tmp_path_factory):
    """Only the age tells two classes apart. One site records no detail."""
    with synthetic_table.open() as file:
        rows = list(csv.DictReader(file))
    for number, row in enumerate(rows):
        row["image"] = synthetic_table.parent / row["image"]
        if row["label"] == "nv":
            row["label"], row["age"] = (("nv", 25), ("sk", 80))[number % 2]
        if row["site"] == "west":
            row.update(age="", sex="", body_site="")
    path = tmp_path_factory.mktemp("details") / "table.csv"
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return path


@pytest.fixture(scope="module")
def run(table):
    settings = tiny(data=table, details=ALL, masking=True, **QUICK)
    return start_run(settings, table.parent / "run")


def fitted(details, labels, names=ALL):
    evidence = DetailEvidence(names, 2)
    lacking = evidence.fit(class_counts_in_bins(details, np.array(labels), 2, names))
    return (lambda each: evidence(as_numbers([each]))[0].numpy()), lacking


def test_what_is_missing_or_was_never_seen_adds_nothing():
    """Only the second class often lacks an age, which must not speak for it."""
    details = [Details(30, "male")] * 100 + [Details(70, "male")] * 50 + [Details()] * 500
    evidence, lacking = fitted(details, [0] * 100 + [1] * 550)
    assert lacking == ["body_site"]
    for silent in (Details(), Details(sex="female"), Details(sex="male", body_site="trunk")):
        assert evidence(silent) == pytest.approx([0, 0], abs=1e-7)
    assert (evidence(Details(30)).argmax(), evidence(Details(70)).argmax()) == (0, 1)


def test_a_few_images_say_little():
    def odds(images):
        details = [Details(sex="male")] * images + [Details(sex="female")] * images
        evidence, _ = fitted(details, [0] * images + [1] * images)
        return -np.diff(evidence(Details(sex="male")))[0]

    assert 0 < odds(2) < 0.1 and odds(200) > 1


def test_masked_counts_give_what_the_pooled_images_would(run):
    model = read_model(run.path)
    classes = model.card.taxonomy.classes
    train = [sample for sample in read_manifest(run.manifest) if sample.split == "train"]
    labels = np.array([classes.index(sample.label) for sample in train])
    pooled = DetailEvidence(ALL, len(classes))
    pooled.fit(class_counts_in_bins([s.details for s in train], labels, len(classes), ALL))
    torch.testing.assert_close(model.network.evidence.log_ratios, pooled.log_ratios)


def test_answers_gain_by_them_and_scores_are_of_those_answers(run, table):
    test = {str(s.path): s.label for s in read_manifest(run.manifest) if s.split == "test"}
    model = hyperderm.load(run.path)
    informed = [each for each in model.predict(table) if each.image in test]
    blind = model.predict([each.image for each in informed])

    def odds(answer):
        own, twin = ("nv", "sk") if test[answer.image] == "nv" else ("sk", "nv")
        return np.log(answer.probabilities[own] / answer.probabilities[twin])

    pairs = [(a, b) for a, b in zip(informed, blind, strict=True) if test[a.image] in ("nv", "sk")]
    gains = [odds(a) - odds(b) for a, b in pairs if a.details.age]
    assert len(gains) > 5 and min(gains) > 0
    for answers, off in ((informed, ()), (blind, ALL)):
        scores = evaluate_file(run.path, tiny(data=table, columns=dict.fromkeys(off, "")))
        loss = -np.mean([np.log(each.probabilities[test[each.image]]) for each in answers])
        assert scores.loss == pytest.approx(loss, abs=1e-3)
        assert (scores.loss == pytest.approx(run.result().test.loss)) == (answers is informed)


def test_the_pictures_part_is_that_of_a_model_without_details(table, tmp_path):
    plain, detailed = (
        InlineRun(tmp_path / str(len(names)), table, details=names, rounds=1).train()
        for names in ((), ALL)
    )
    assert plain.distance_moved > 0
    np.testing.assert_array_equal(plain.weights, detailed.weights)


def test_a_later_run_keeps_the_head_and_counts_anew(run, table, tmp_path, caplog):
    without_age = {"details": ["age", "sex"], "columns": {"age": ""}}
    settings = tiny(data=table, start_from=run.path, rounds=0, processes=1, **without_age)
    earlier, later = (read_model(r.path).network for r in (run, start_run(settings, tmp_path)))
    torch.testing.assert_close(later.head.state_dict(), earlier.head.state_dict())
    of_age, of_sex = later.evidence.log_ratios.split([5, 2])
    torch.testing.assert_close(of_sex, earlier.evidence.log_ratios[-2:])
    assert not of_age.any() and "No training image has the detail age" in caplog.text


def test_the_documented_example_runs(run, tmp_path, monkeypatch, capsys):
    for folder in ("runs", "photos"):
        (tmp_path / folder).mkdir()
    (tmp_path / "runs/ham").symlink_to(run.path)
    Image.open(read_manifest(run.manifest)[0].path).save(tmp_path / "photos/lesion.jpg")
    monkeypatch.chdir(tmp_path)
    [example] = re.findall(r"```python\n(.*?)```", (CHECKOUT / "docs/details.md").read_text(), re.S)
    exec(example, {})
    assert "age=71.0, sex='female', body_site='head/neck'" in capsys.readouterr().out


def test_the_exported_file_takes_them(run):
    session = onnxruntime.InferenceSession(to_onnx(read_model(run.path)))
    codes = json.loads(session.get_modelmeta().custom_metadata_map["details"])
    sample = next(s for s in read_manifest(run.manifest) if s.label == "nv")
    pixels = np.asarray(Image.open(sample.path).resize((32, 32)))
    inputs = {
        "pictures": np.stack([pixels] * 3),
        "age": np.array([83, np.nan, -1], np.float32),
        "sex": np.array([codes["sex"].index("male"), 0, -1]),
        "body_site": np.array([-1, codes["body_site"].index("hand/foot"), -1]),
    }
    [found] = session.run(["probabilities"], inputs)
    cases = [Case(pixels, 83, "m"), Case(pixels, None, "f", "sole"), pixels]
    expected = [list(a.probabilities.values()) for a in hyperderm.load(run.path).predict(cases)]
    np.testing.assert_allclose(found, expected, atol=1e-4)
    assert abs(found[0] - found[2]).max() > 0.05
