"""The Python interface, and the rows that are made of its answers."""

import csv
import io
import subprocess
import sys
from itertools import count, islice

import numpy as np
import pytest
import torch
from PIL import Image, ImageSequence

import hyperderm
from hyperderm.errors import InputError
from hyperderm.network import Batch
from hyperderm.network.backbone import Maps
from hyperderm.prediction import Predictor
from hyperderm.prediction.heat_maps import heat_maps
from hyperderm.prediction.writers import Columns, write_csv
from hyperderm.settings import Machine
from hyperderm.taxonomy import Taxonomy
from prediction.models import TREE, random_pictures, untrained
from prediction.strangers import strangers

CPU = Machine(device="cpu")
COUNTS = {"nv": 50, "bkl": 40, "mel": 30, "akiec": 20, "bcc": 10}


def chances(predictions):
    return np.array([list(each.probabilities.values()) for each in predictions])


def rows_of(model):
    predictor, out = Predictor(model, CPU), io.StringIO()
    write_csv(predictor.predict(random_pictures(1)), Columns(predictor, 3, refer=True), out)
    header, row = csv.reader(io.StringIO(out.getvalue()))
    assert len(set(header)) == len(header)
    return dict(zip(header, row, strict=True))


def test_importing_the_library_is_cheap():
    code = "import sys, hyperderm; hyperderm.load; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_predictions_are_those_that_the_run_scored(calibrated_run):
    with calibrated_run.predictions.open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    model = hyperderm.load(calibrated_run.path)
    predictions = model.predict(row["image"] for row in rows)
    assert [each.label for each in predictions] == [row["label"] for row in rows]
    scored = [[float(row[f"p_{name}"]) for name in model.classes] for row in rows]
    np.testing.assert_allclose(chances(predictions), scored, atol=1e-4)


def test_a_closed_folder_gets_a_row_and_the_rest_go_on(tmp_path, monkeypatch):
    (tmp_path / "closed").mkdir()
    Image.fromarray(random_pictures(1)[0]).save(tmp_path / "later.png")
    monkeypatch.setattr("os.access", lambda path, mode: path.name != "closed")  # root opens all
    closed, later = Predictor(untrained(), CPU).predict(tmp_path)
    assert (closed.image, closed.error) == (str(tmp_path / "closed"), "unreadable: a folder")
    assert later.label in TREE.classes


def test_paths_images_and_arrays_agree(tmp_path):
    [pixels], path = random_pictures(1, side=50), tmp_path / "a.png"
    Image.fromarray(pixels).save(path)
    forms = [path, str(path), tmp_path, Image.open(path), pixels, pixels / 255, pixels[None]]
    predictor = Predictor(untrained(), CPU)
    together = predictor.predict(forms)
    assert [each.image for each in together] == [str(path)] * 4 + ["4", "5", "6"]
    alone = [each for form in forms for each in predictor.predict(form)]
    np.testing.assert_allclose(chances(together + alone), chances(alone[:1] * 14), atol=1e-5)


def test_a_picture_that_the_caller_refills_is_read_as_it_was(tmp_path):
    pictures, predictor = random_pictures(12), Predictor(untrained(), CPU)
    first, *rest = map(Image.fromarray, pictures)
    first.save(tmp_path / "pages.tiff", save_all=True, append_images=rest)
    with Image.open(tmp_path / "pages.tiff") as pages:
        found = predictor.predict(ImageSequence.Iterator(pages))
    np.testing.assert_allclose(chances(found), chances(predictor.predict(pictures)), atol=1e-5)


def test_what_cannot_be_read_gets_an_answer_that_says_so_and_the_rest_go_on(tmp_path):
    [pixels], path = random_pictures(1), tmp_path / "cut.png"
    Image.fromarray(pixels).save(path)
    path.write_bytes(path.read_bytes()[:700])
    with Image.open(path) as cut:
        answers = Predictor(untrained(), CPU).predict([cut, "long" * 99, pixels])
    errors = ["cut off or damaged", "unreadable: File name too long", None]
    assert [each.error for each in answers] == errors


@pytest.mark.parametrize(
    "bad",
    [np.zeros((3, 32, 32), np.uint8), np.full((9, 9, 3), 200.0), torch.zeros(3, 9, 9), b"", 7],
)
def test_what_is_not_clearly_a_picture_is_refused(bad):
    with pytest.raises(InputError):
        Predictor(untrained(), CPU).predict(bad)


def test_an_endless_stream_is_read_only_a_little_ahead():
    taken, [picture] = count(), random_pictures(1)
    predictor = Predictor(untrained(image_size=256), Machine(device="cpu", cores=2))
    stream = predictor.stream(picture for _ in taken)
    assert len(list(islice(stream, 20))) == 20
    assert next(taken) < 70


def test_a_clinics_frequencies_move_the_probabilities_but_not_the_label_or_the_flag():
    pictures = random_pictures(30)
    before = Predictor(untrained(), CPU).predict(pictures)
    after = Predictor(untrained(), CPU, COUNTS | {"nv": 5000}).predict(pictures)
    by_bayes = chances(before) * [100, 1, 1, 1, 1]
    np.testing.assert_allclose(chances(after), by_bayes / by_bayes.sum(1, keepdims=True), atol=1e-6)
    assert [(each.label, each.refer) for each in after] == [(b.label, b.refer) for b in before]
    assert {each.refer for each in after} == {True, False}
    assert [each.p_malignant for each in after] == pytest.approx(chances(after)[:, 2:].sum(1))


def test_the_notice_restates_the_sensitivity_for_a_clinics_mix(calibrated_run):
    referred = calibrated_run.result().trust.referral.referred
    mix = dict.fromkeys(referred, 1) | {"akiec": 8}
    expected = (8 * referred["akiec"] + referred["bcc"] + referred["mel"]) / 10
    notice = hyperderm.load(calibrated_run.path, frequencies=mix).notice
    assert f"expect it to refer {expected:.1%} of malignant" in notice


@pytest.mark.parametrize(
    ("frequencies", "said"),
    [
        ({"nv": 1}, "lacks bkl, mel"),
        ({0: 1}, "no class '0'"),
        (COUNTS | {"mell": 1}, "did you mean 'mel'"),
        (COUNTS | {"Melanoma": 1}, "given twice"),
        (COUNTS | {"mel": 0}, "above 0"),
        (COUNTS | {"mel": "few"}, "above 0"),
    ],
)
def test_bad_frequencies_are_refused(frequencies, said):
    with pytest.raises(InputError, match=said):
        Predictor(untrained(), CPU, frequencies)


def test_strange_pictures_are_noticed_and_familiar_ones_are_not(calibrated_run, synthetic_table):
    model = hyperderm.load(calibrated_run.path)
    assert np.mean([each.unfamiliar for each in model.predict(synthetic_table.parent)]) < 0.03
    pictures = strangers()
    del pictures["blank #e0ac96"]  # to a random backbone, this is the synthetic set's skin
    del pictures["blank grey"]  # and this is near that skin under its dimmest camera
    del pictures["fine noise"]  # little of it is left at 32 pixels
    answers = zip(pictures, model.predict(pictures.values()), strict=True)
    assert [name for name, each in answers if not each.unfamiliar] == []


def test_the_heat_map_finds_the_evidence():
    network = untrained(method="linear", features="last", directions=0, hidden_units=0).network
    last = torch.zeros(1, network.backbone.width, 4, 4)
    weights = network.head.linear.weight.detach()
    last[0, :, 1, 2] = 1000 * (weights[3] - weights.mean(0)) * network.feature_scale
    assert heat_maps(network, Batch(torch.zeros(1, 3, 32, 32)), Maps([last], [last]))[
        0
    ].nonzero().tolist() == [[1, 2]]


def test_the_heat_map_of_an_even_picture_is_empty():
    network = untrained().network
    batch = Batch(torch.zeros(1, 3, 64, 64))
    maps = network(batch).maps
    even = [torch.randint(9, (1, each.shape[1], 1, 1)) + 0 * each.detach() for each in maps.pooled]
    assert not heat_maps(network, batch, Maps(maps.stages, even)).any()


def test_a_class_called_malignant_keeps_its_column():
    paths = [("benign",), ("malignant", "malignant"), ("malignant", "mel")]
    row = rows_of(untrained(Taxonomy.from_paths(paths)))
    branch = float(row["p_malignant"]) + float(row["p_mel"])
    assert float(row["p_malignant_branch"]) == pytest.approx(branch)
    two = rows_of(untrained(Taxonomy.from_paths([("benign",), ("malignant",)])))
    assert sorted(name for name in two if name[:2] == "p_") == ["p_benign", "p_malignant"]


def test_what_a_model_cannot_give_has_no_column_and_names_stay_text():
    row = rows_of(untrained(Taxonomy.from_paths([("=a",), ("@b",)]), fitted=False))
    assert not {"node", "refer", "p_malignant", "unfamiliar"} & set(row)
    assert {row["differential_1"], row["differential_2"]} == {"'=a", "'@b"}


@pytest.mark.parametrize("name", ["a\r=b.jpg", "a\nb.jpg", 'a,"b.jpg'])
def test_any_file_name_stays_in_its_cell(name):
    predictor, out = Predictor(untrained(), CPU), io.StringIO(newline="")
    write_csv(predictor.predict(name), Columns(predictor, 3, refer=False), out)
    out.seek(0)
    assert [row["image"] for row in csv.DictReader(out)] == [name]
