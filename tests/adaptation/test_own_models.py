"""Own models from end to end: those of a simulation, and `adapt` at a clinic that took no part."""

import csv
import json

import numpy as np
import onnxruntime
import pytest
import torch
from typer.testing import CliRunner

import hyperderm
from hyperderm.adaptation.site_images import SiteImages
from hyperderm.data.manifest import read_manifest
from hyperderm.data.synthetic import write_synthetic
from hyperderm.errors import InputError
from hyperderm.metrics.evaluation import evaluate_file
from hyperderm.network.inference import Scorer
from hyperderm.prediction.export import to_onnx
from hyperderm.run.own_models import read_own_models
from hyperderm.settings import Settings
from hyperderm.storage.model_file import TrainedModel, read_card, read_model, write_model
from hyperderm_cli.main import app
from hyperderm_simulation import own_models
from hyperderm_simulation.runs import start_run
from support import tiny


def rewritten(table, name, change):
    """`change` gives a row as it should be, or None to drop it."""
    with table.open() as file:
        rows = [*filter(None, (change(n, row) for n, row in enumerate(csv.DictReader(file))))]
    with table.with_name(name).open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return table.with_name(name)


@pytest.fixture(scope="module")
def clinic(tmp_path_factory):
    """Another camera and other pictures than the run's, and no dermatofibroma."""
    table = write_synthetic(tmp_path_factory.mktemp("new-clinic"), 160, seed=7, side=32, hard=True)
    return rewritten(table, "own.csv", lambda _, r: r["label"] != "df" and r | {"site": "here"})


@pytest.fixture(scope="module")
def adapted(calibrated_run, clinic):
    return hyperderm.adapt(calibrated_run.path, clinic, clinic.with_name("own.safetensors"))


def test_each_simulated_site_has_a_model_with_its_own_rates(calibrated_run, clinic_table):
    records, samples = read_own_models(calibrated_run), read_manifest(calibrated_run.manifest)
    assert records.keys() == calibrated_run.result().sites.keys()
    assert "Each site with its own model" in calibrated_run.report.read_text()
    for site, record in records.items():
        file = calibrated_run.path / "sites" / site / "model.safetensors"
        card = read_card(file)
        assert card.trust == record.test.trust
        assert card.trust.images == sum(s.site == site and s.split == "test" for s in samples)
        assert "adapted to one clinic" in file.with_name("model.safetensors.md").read_text()
    by_site = evaluate_file(file, Settings(data=clinic_table)).by["site"]
    assert by_site[site].trust.held_out
    assert by_site[site].trust.referral == card.trust.referral
    assert f"of {card.trust.referral.urgent_lesions} malignant" in hyperderm.load(file).notice
    assert "holds none for yours" in hyperderm.load(calibrated_run.path).notice


def test_training_images_are_moved_back_or_only_counted(calibrated_run):
    model, samples = read_model(calibrated_run.path), read_manifest(calibrated_run.manifest)[:60]
    scorer, is_seen = Scorer.of(model, tiny()), [s.split == "train" for s in samples]
    moved = SiteImages.of(model.card, scorer, samples).projected != scorer.projected(samples)
    assert moved.any(dim=1).tolist() == is_seen
    tuned = SiteImages.of(model.card.changed(trained_backbone=True), scorer, samples)
    assert (len(tuned.samples), len(tuned.other_labels)) == (60 - sum(is_seen), sum(is_seen))


def test_a_sites_name_cannot_leave_the_folder_or_take_anothers():
    sites = ["vienna", "São Paulo", "..", "../up", "a/b", "a_b", "Graz", "graz", "é" * 300, "."]
    names = own_models.folder_names(sites)
    assert (names["vienna"], names["São Paulo"]) == ("vienna", "São Paulo")
    assert len({name.casefold() for name in names.values()}) == len(sites)
    assert all("/" not in n and n[0] != "." and len(n.encode()) < 255 for n in names.values())


def test_a_failure_to_adapt_is_only_a_warning(calibrated_run, monkeypatch, caplog):
    monkeypatch.setattr(own_models, "own_model", lambda *_: 1 / 0)
    own_models.adapt_at_each_site(calibrated_run, {"a": []})
    assert "Not every site has its own model" in caplog.text


def test_adapt_scores_every_image_once_and_keeps_all_classes(adapted, calibrated_run, clinic):
    card, images = read_card(adapted.path), len(clinic.read_text().splitlines()) - 1
    assert adapted.own.n == adapted.given.n == card.trust.images == images
    assert card.taxonomy == read_card(calibrated_run.model).taxonomy
    assert adapted.own.loss < adapted.given.loss
    assert adapted.gain.first == pytest.approx(adapted.own.balanced_accuracy)
    assert "cross-validation" in adapted.notice and "95% interval" in adapted.notice
    with pytest.raises(InputError, match="trained or validated on all"):
        evaluate_file(adapted.path, Settings(data=clinic))


def test_labels_that_mean_nothing_score_as_chance(calibrated_run, clinic, monkeypatch):
    """With next to no prior, the correction learns these by heart. No score may show that."""
    monkeypatch.setattr("hyperderm.adaptation.head._WEIGHT_SPREAD", 1000)
    labels = np.random.default_rng(0).choice(["nv", "mel"], 200)
    table = rewritten(clinic, "noise.csv", lambda n, row: row | {"label": labels[n]})
    found = hyperderm.adapt(calibrated_run.path, table, clinic.with_name("noise.safetensors"))
    with table.open() as file:
        truths = [row["label"] for row in csv.DictReader(file)]
    said = [each.label for each in hyperderm.load(found.path).predict(table)]
    assert found.own.accuracy < 0.65 < 0.85 < np.mean(np.equal(said, truths))


def test_a_threshold_that_no_fold_can_set_has_no_measured_rate(calibrated_run, clinic, tmp_path):
    card, network = read_model(calibrated_run.path)
    card = card.changed(calibration=card.calibration.changed(referral=None))
    write_model(bare := tmp_path / "bare.safetensors", TrainedModel(card, network))
    table = rewritten(
        clinic, "few.csv", lambda n, r: n < 60 and r | {"label": ("nv", "mel")[n < 20]}
    )
    found = hyperderm.adapt(bare, table, tmp_path / "own.safetensors")
    assert read_card(found.path).calibration.referral
    assert "no measured referral sensitivity" in found.notice
    assert "may be too good" in found.notice


def test_the_command_fits_on_no_row_that_the_data_marks_as_test(calibrated_run, clinic):
    table = rewritten(clinic, "split.csv", lambda n, r: r | {"split": ("train", "test")[n < 40]})
    out = clinic.with_name("split.safetensors")
    done = CliRunner().invoke(app, ["adapt", str(calibrated_run.path), str(table), f"--out={out}"])
    assert done.exit_code == 0 and "As given" in done.output
    card, again = read_card(out), evaluate_file(out, Settings(data=table))
    assert (card.tested_on, card.trust.images, again.n) == ("site", 40, 40)
    assert again.trust.referral == card.trust.referral


def test_adapt_scores_no_image_that_the_run_has_seen(calibrated_run, clinic_table, tmp_path):
    table = rewritten(clinic_table, "unsplit.csv", lambda _, row: row.pop("split") and row)
    found = hyperderm.adapt(calibrated_run.path, table, tmp_path / "own.safetensors")
    assert found.own.n == calibrated_run.result().test.n


def test_an_own_model_exports_and_takes_frequencies(adapted, clinic):
    model = hyperderm.load(adapted.path)
    predictions = model.predict(sorted(clinic.with_name("images").iterdir())[:4], explain=True)
    session = onnxruntime.InferenceSession(to_onnx(read_model(adapted.path)))
    pixels = np.stack([each.pixels for each in predictions])
    [found] = session.run(["probabilities"], {"pictures": pixels})
    expected = [list(each.probabilities.values()) for each in predictions]
    np.testing.assert_allclose(found, expected, atol=1e-3)
    told = session.get_modelmeta().custom_metadata_map
    assert told["notice"] == adapted.notice
    assert json.loads(told["trust"])["images"] == adapted.own.n
    own_mix = dict(zip(model.classes, model.card.class_shares, strict=True))
    [same] = hyperderm.load(adapted.path, frequencies=own_mix).predict(pixels[0])
    assert list(same.probabilities.values()) == pytest.approx(expected[0], abs=1e-3)


def test_adapt_overwrites_only_an_earlier_own_model(adapted, calibrated_run, clinic):
    for model, out, words in [
        (calibrated_run.path, clinic, "would be overwritten"),
        (adapted.path, calibrated_run.model, "would be overwritten"),
        (adapted.path, adapted.path, "is the model to adapt"),
        (adapted.path, clinic.parent, "is a folder"),
    ]:
        with pytest.raises(InputError, match=words):
            hyperderm.adapt(model, clinic, out)


def test_start_from_keeps_the_classifier_when_a_class_is_missing(adapted, clinic, tmp_path):
    settings = tiny(data=clinic, start_from=adapted.path, rounds=1, lr=1e-6, processes=1)
    table = write_synthetic(tmp_path, 60, seed=8, side=32)
    two = rewritten(table, "two.csv", lambda _, row: row["label"] in ("nv", "mel") and row)
    run = start_run(settings.changed(data=two), tmp_path / "run", centralized=True)
    earlier, later = read_model(adapted.path), read_model(run.path)
    assert later.card.taxonomy == earlier.card.taxonomy
    assert np.count_nonzero(later.card.class_counts) == 2
    heads = (each.network.head.state_dict() for each in (later, earlier))
    torch.testing.assert_close(*heads, rtol=0, atol=1e-4)
