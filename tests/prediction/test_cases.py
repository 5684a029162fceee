"""Age, sex and body site on their way to an answer."""

import csv
import io

import pytest
from PIL import Image

from hyperderm.data import Details
from hyperderm.errors import InputError
from hyperderm.prediction import Case, Predictor
from hyperderm.settings import Machine, load_settings
from hyperderm.storage.model_file import write_model
from prediction.models import random_pictures, untrained
from support import hyperderm


@pytest.fixture(scope="module")
def model():
    return untrained(details=["age", "body_site"])


@pytest.fixture
def predictor(model):
    return Predictor(model, Machine(device="cpu"))


@pytest.fixture
def photos(tmp_path):
    (folder := tmp_path / "photos").mkdir()
    for name, pixels in zip("ab", random_pictures(2), strict=True):
        Image.fromarray(pixels).save(folder / f"{name}.png")
    return folder


@pytest.mark.parametrize("typed", ["[sex, age]", "age,sex", "Sex, Age, age"])
def test_the_setting_has_one_order(typed):
    assert load_settings(overrides=[f"details={typed}"]).details == ("age", "sex")


def test_a_table_and_cases_give_the_same_answers(predictor, photos):
    table = photos.parent / "today.csv"
    table.write_text("Image;Age;Sex;Body site\nphotos/a.png;71 years;F;Scalp\nb;;m;?\n;3;;\nc;;;\n")
    first, second, unnamed, lost = predictor.predict(table)
    assert first.details == Details(age=71, body_site="head/neck")  # The model takes no sex.
    assert (unnamed.error, lost.error) == ("the row names no image", "missing")
    cases = [Case(photos / "a.png", age=71, body_site="head/neck"), photos / "b.png"]
    for listed, given in zip((first, second), predictor.predict(cases), strict=True):
        assert (listed.image, listed.details) == (given.image, given.details)
        assert listed.probabilities == pytest.approx(given.probabilities, abs=1e-5)


def test_a_table_among_other_files_is_not_read(predictor, photos):
    (photos / "answers.csv").touch()
    answers = predictor.predict(sorted(photos.iterdir()))
    assert [each.error for each in answers] == [None, "a table; give it by itself", None]


def test_a_case_that_cannot_be_read_is_refused(predictor, photos):
    with pytest.raises(InputError, match="'elbw' as the body site; give one of head/neck"):
        predictor.predict(Case(photos, body_site="elbw"))


def test_the_command_takes_a_table_with_its_own_headings(model, photos, tmp_path):
    write_model(tmp_path / "model.safetensors", model)
    (table := tmp_path / "lists/today.csv").parent.mkdir()
    table.write_text("Foto,Jahre\na.png,71\nb.png,alt\n")
    named = ["columns.image=Foto", "columns.age=Jahre", f"images={photos}"]
    options = [word for each in named for word in ("--set", each)]
    done = hyperderm("predict", tmp_path / "model.safetensors", table, *options)
    assert [row["error"] for row in csv.DictReader(io.StringIO(done.stdout))] == ["", ""]
    assert "The age cannot be read in 1 of the rows" in done.stderr
    assert "without the age, which this model can use: 1 of 2" in done.stderr
