import json

from data.builders import load, picture, pictures, table
from support import hyperderm


def test_it_reports_with_status_zero_where_a_run_would_stop(tmp_path):
    picture(tmp_path / "copy.png", like="a")
    rows = "a.png,nv,x copy.png,nv,x b.png,mel,y c.png,melanomma,y gone,nv,x lost,nv,x"
    table(tmp_path, f"image,label,site {rows}")
    done = hyperderm("inspect", ".", "--json", cwd=tmp_path)
    inventory = json.loads(done.stdout)
    assert inventory["images"] == 3
    assert (inventory["classes"], inventory["sites"]) == ({"nv": 2, "mel": 1}, {"x": 2, "y": 1})
    assert inventory["classes_by_site"] == {"x": {"nv": 2}, "y": {"mel": 1}}
    assert inventory["taxonomy"]["mel"] == ["malignant", "melanocytic", "mel"]
    assert inventory["duplicates"] == [[str(tmp_path / "a.png"), str(tmp_path / "copy.png")]]
    assert inventory["left_out"][1] == {"path": str(tmp_path / "gone"), "reason": "missing"}
    assert len(inventory["problems"]) == done.stderr.count("A run would stop") == 2


def test_it_shows_names_as_text_and_writes_a_starter_that_works(tmp_path):
    pictures(tmp_path / "data", "[red]acne/a.png [red]acne/b.png eczema/c.png eczema/d.png")
    (tmp_path / "data/eczema/\x1b[2J.png").touch()
    (tmp_path / "taxonomy.yaml").write_text("mine")
    shown = hyperderm("inspect", "data", "--set", "clients=2", cwd=tmp_path).stdout
    assert all(text in shown for text in ["[red]acne", "site-2", "Left out, not a JPEG"])
    assert "\x1b" not in shown
    assert (tmp_path / "taxonomy.yaml").read_text() == "mine"
    dataset = load(tmp_path / "data", taxonomy=tmp_path / "taxonomy-2.yaml")
    assert dataset.taxonomy.classes == ("[red]acne", "eczema")


def test_it_reports_when_no_image_is_usable(tmp_path):
    done = hyperderm("inspect", table(tmp_path, "image,label gone,nv"), cwd=tmp_path)
    assert "Left out, missing: 1" in done.stdout
