"""A real site's images over several runs."""

import os

import pytest
import yaml
from PIL import Image

from data.builders import FRAME, table
from deployment.harness import Federation
from hyperderm.data.manifest import read_manifest, write_manifest
from hyperderm.data.synthetic import write_synthetic
from hyperderm.settings import load_settings
from hyperderm.storage.model_file import read_card
from hyperderm.taxonomy import dermoscopy
from hyperderm_client.deployment.archive import Archive
from hyperderm_client.deployment.holdings import Holdings
from hyperderm_client.deployment.site_file import SiteSettings
from hyperderm_server.deployment.jobs.submission import submit_run
from support import tiny


@pytest.fixture
def join(tmp_path):
    """Take part in a run with the images of these numbers, and give each one's split in it."""

    def join(run, numbers, **changes):
        rows = " ".join(f"{n}.png,nv" for n in numbers)
        settings = SiteSettings(data=table(tmp_path / "data", f"image,label {rows}"), **changes)
        (folder := tmp_path / "runs" / run).mkdir(parents=True, exist_ok=True)
        samples = Holdings(tmp_path, settings).for_run(folder, dermoscopy(), FRAME)
        return {int(sample.path.stem): sample.split for sample in samples}

    return join


def training(splits):
    return {n for n, split in splits.items() if split == "train"}


def test_images_keep_their_split_even_under_another_seed_and_after_an_absence(join):
    first = join("1", range(60))
    join("2", range(30, 80), split_seed=1)
    assert first.items() <= join("3", range(100), split_seed=2).items()


def test_small_additions_wait_and_the_site_is_told_which(join, tmp_path, caplog):
    only_training = {"split_shares": (1, 0, 0)}
    join("1", range(20), **only_training)
    assert training(join("2", range(24), **only_training)) == set(range(20))
    assert "4 training images wait or are withdrawn (4 nv)" in caplog.text
    waiting = read_manifest(tmp_path / "runs/2/withheld.csv")
    assert {int(sample.path.stem) for sample in waiting} == set(range(20, 24))
    assert training(join("3", range(25), **only_training)) == set(range(25))
    assert training(join("2", range(25), **only_training)) == set(range(20))  # resumed
    assert training(join("4", range(26), **only_training, fewest_patients=1)) == set(range(26))


def test_a_site_too_small_to_give_still_validates(tmp_path):
    path = table(tmp_path, "image,label,split a.png,nv,train b.png,mel,val c.png,nv,test")
    samples = Holdings(tmp_path, SiteSettings(data=path)).for_run(tmp_path, dermoscopy(), FRAME)
    assert sorted(sample.split for sample in samples) == ["test", "val"]


@pytest.mark.parametrize(
    ("cache", "export"),
    [
        ("kept", "in place"),
        ("cleared", "in place"),
        ("cleared", "beside the old files"),
        ("cleared", "under new names"),
    ],
)
def test_an_export_that_rewrites_every_file_lets_no_newcomer_in(
    tmp_path, monkeypatch, cache, export
):
    write_synthetic(tmp_path, 20)
    files = sorted(tmp_path.glob("images/*"))
    settings = SiteSettings(data=tmp_path / "own.csv", split_shares=(4, 0, 1))
    has_ids = export == "under new names"  # Nothing else is left to know those by.

    def given(run, files):
        rows = (f"{file},nv,{f'L{n}' if has_ids else ''}" for n, file in enumerate(files))
        settings.data.write_text("\n".join(["image,label,lesion_id", *rows]))
        (folder := tmp_path / "runs" / run).mkdir(parents=True)
        samples = Holdings(tmp_path, settings).for_run(folder, dermoscopy(), FRAME)
        return {files.index(sample.path) for sample in samples if sample.split == "train"}

    monkeypatch.setenv("HYPERDERM_CACHE", str(tmp_path / "kept"))
    before = given("1", files[:17])
    monkeypatch.setenv("HYPERDERM_CACHE", str(tmp_path / cache))
    saved = files if export == "in place" else [f.with_stem(f"new_{f.stem}") for f in files]
    for old, new in zip(files, saved, strict=True):
        Image.open(old).copy().save(new, compress_level=2)
        if export == "under new names":
            old.unlink()
    assert 10 <= len(before) < 17
    assert given("2", saved) == before


def test_a_state_of_format_1_keeps_its_splits_and_what_it_gave(join, tmp_path):
    """It has only each run's images.csv and alone.yaml, and its runs reshuffled the images."""
    join("older", range(30), split_shares=(1, 0, 0))
    runs = tmp_path / "runs"
    samples = sorted(read_manifest(runs / "older/images.csv"), key=lambda s: int(s.path.stem))
    for file in [*tmp_path.glob("memory/*"), *runs.glob("*/*")]:
        file.unlink()
    for age, (run, trained) in enumerate({"older": range(5, 25), "newer": range(20)}.items()):
        (runs / run).mkdir(exist_ok=True)
        listed = [
            s._replace(split="train" if n in trained else "test") for n, s in enumerate(samples)
        ]
        write_manifest(runs / run / "images.csv", listed)
        os.utime(runs / run / "images.csv", (age, age))
    alone = runs / "newer/alone.yaml"
    alone.write_text(yaml.safe_dump({"data": "/data", "rename_labels": {"a": "nv"}, "lr": 0.5}))

    splits = join("next", [*range(21), *range(25, 30)])
    assert splits == dict.fromkeys(range(20), "train") | dict.fromkeys(range(25, 30), "test")
    Archive(tmp_path, SiteSettings(), None)
    migrated = load_settings(alone)
    assert (migrated.data, migrated.lr) == (runs / "newer/images.csv", 0.5)
    assert not migrated.rename_labels


@pytest.mark.long
def test_a_site_too_small_to_give_still_validates_and_gets_the_model(tmp_path):
    with Federation(tmp_path, ["a", "b", "c", "d"]) as federation:
        header, *rows = (table := federation.data / "d.csv").read_text().splitlines()
        table.write_text("\n".join([header, *rows[:5]]))
        federation.start_all()
        run = submit_run(federation.control, tiny(), tmp_path / "run", wait_s=120)
        assert "3 training images wait" in federation.output("d")
    last = run.rounds()[-1]
    assert (last.sites, sorted(last.val_sites)) == (["a", "b", "c"], ["a", "b", "c", "d"])
    kept = federation.site_kit("d") / "state" / "runs" / run.job.name
    assert read_card(kept / "model.safetensors").class_counts == read_card(run.model).class_counts
