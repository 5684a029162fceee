import csv
import io
import json
import shutil
import sys

import pytest

from hyperderm.errors import InputError
from hyperderm.storage.model_file import write_model
from hyperderm_cli.commands.predict import Format, predict
from prediction.models import untrained
from support import hyperderm

ODD_NAME = "=<img src=x> [bold]é.png"


@pytest.fixture
def photos(tmp_path, synthetic_table, monkeypatch):
    """Two pictures with a damaged file between them, in the working directory."""
    folder = tmp_path / "photos"
    folder.mkdir()
    picture = next(p for p in synthetic_table.parent.rglob("*.*") if p.suffix != ".csv")
    for name in (ODD_NAME, "last.png", "._litter.png"):
        shutil.copy(picture, folder / name)
    (folder / "cut.png").write_bytes(picture.read_bytes()[:700])
    monkeypatch.chdir(folder)
    monkeypatch.setattr("hyperderm.system.compute.dedicate_process", lambda threads: None)
    return folder


def test_a_pipe_gets_csv_and_the_page_has_every_picture(calibrated_run, photos):
    done = hyperderm("predict", calibrated_run.path, ".", "gone.jpg", "--refer", "--html", "p.html")
    first, cut, last, gone = csv.DictReader(io.StringIO(done.stdout))
    assert first["image"] == f"'{ODD_NAME}"
    assert (cut["error"], cut["refer"], gone["error"]) == ("cut off or damaged", "", "missing")
    assert last["refer"] in ("true", "false")
    assert last["unfamiliar"] == "false"
    urgent = sum(float(last[f"p_{name}"]) for name in ("mel", "akiec", "bcc"))
    assert float(last["p_malignant"]) == pytest.approx(urgent)
    assert "Not read: 2 of 4" in done.stderr

    page, referral = (photos / "p.html").read_text(), calibrated_run.result().trust.referral
    assert page.count("data:image/jpeg") == 4
    assert page.count("<ol>") == 2
    assert "&lt;img src=x&gt;" in page
    assert "Research use only" in page
    assert (
        f"of {referral.urgent_lesions} malignant lesions (sensitivity {referral.sensitivity:.1%}"
        in page
    )
    assert (photos / "p.html").stat().st_mode & 0o077 == 0


def test_json_lines_with_a_clinics_frequencies(calibrated_run, photos, capsys):
    file = photos / "clinic.yaml"
    file.write_text("Nevus: 1\nbkl: 1\ndf: 1e30\nvasc: 1\nmel: 1\nakiec: 1\nbcc: 1\n")
    predict(calibrated_run.model, [photos], top=1, frequencies=file, form=Format.jsonl)
    first, cut, _ = map(json.loads, capsys.readouterr().out.splitlines())
    assert first["image"].endswith(ODD_NAME)
    assert (first["differential_1"], cut["label"]) == ("df", None)
    assert "p_malignant" in first
    assert not {"refer", "differential_4"} & set(first)


def test_a_terminal_gets_a_table(calibrated_run, photos, capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    predict(calibrated_run.model, [path.relative_to(photos) for path in photos.glob("[=c]*")])
    out = capsys.readouterr().out
    assert out.count("Differential") == 1
    assert "[bold]" in out
    assert "not read: cut off" in out


def test_the_page_replaces_only_an_earlier_page(calibrated_run, photos):
    for _ in range(2):
        predict(calibrated_run.model, [photos], html=photos / "page.html")
    before = (photos / "last.png").read_bytes()
    with pytest.raises(InputError, match="not a page of predictions"):
        predict(calibrated_run.model, [photos], html=photos / "last.png")
    assert (photos / "last.png").read_bytes() == before


def test_nothing_readable_is_the_users_mistake_and_costs_no_earlier_page(calibrated_run, photos):
    page = photos / "page.html"
    predict(calibrated_run.model, [photos], html=page)
    before = page.read_bytes(), set(photos.iterdir())
    with pytest.raises(InputError, match="no readable image"):
        predict(calibrated_run.model, [photos / "cut.png"], html=page)
    assert (page.read_bytes(), set(photos.iterdir())) == before


def test_the_page_says_why_it_has_no_referral_flag(photos):
    write_model(photos / "model", untrained(fitted=False))
    predict(photos / "model", [photos], refer=True, html=photos / "page.html")
    assert "No referral flag: validation had too few" in (photos / "page.html").read_text()


def test_csv_is_utf8_whatever_the_locale(calibrated_run, photos, monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written := io.BytesIO(), "ascii"))
    predict(calibrated_run.model, [photos])
    sys.stdout.flush()
    assert ODD_NAME.encode() in written.getvalue()
