"""Runs that start from earlier ones, on data that has grown."""

import shutil

import pytest
from PIL import Image

from hyperderm.calibration.notice import NOT_HELD_OUT
from hyperderm.data.manifest import read_manifest
from hyperderm.data.splits.history import HISTORY_FILE_NAME, history_of
from hyperderm.errors import InputError
from hyperderm.metrics.evaluation import evaluate_file
from hyperderm.run.folder import RunFolder
from hyperderm.settings import Settings
from hyperderm_cli.score_table import show_result
from hyperderm_simulation.preparation import partition_data, prepare
from hyperderm_simulation.runs import start_run
from support import tiny


def splits_in(run):
    return {sample.path: sample.split for sample in read_manifest(run.manifest)}


def table_of(folder, samples, split=""):
    rows = (f"{sample.path},{sample.label},{split}" for sample in samples)
    (folder / "labels.csv").write_text("\n".join(["image,label,split", *rows]))
    return folder / "labels.csv"


def prepared(folder, **settings):
    prepare(run := RunFolder(folder), tiny(**settings), "local")
    shutil.copy(settings["start_from"] / "model.safetensors", run.model)
    return run


def test_a_grandchild_keeps_the_splits_of_images_that_its_parent_lacked(
    finished_run, synthetic_table, tmp_path
):
    half = table_of(tmp_path, read_manifest(finished_run.manifest)[::2])
    child = prepared(tmp_path / "child", data=half, start_from=finished_run.path, split_seed=1)
    grandchild = prepared(tmp_path / "2", data=synthetic_table, start_from=child.path, split_seed=2)
    assert splits_in(grandchild) == splits_in(finished_run)
    assert grandchild.job.held_out

    for run in (child, grandchild):  # as format 1 left them
        (run.path / HISTORY_FILE_NAME).unlink()
    remembered = history_of([child.model])
    assert remembered.complete
    assert {s.digest: s.split for s in read_manifest(finished_run.manifest)} == {
        digest: record.split for digest, record in remembered.records.items()
    }


def test_evaluate_scores_nothing_that_shaped_the_model(
    finished_run, synthetic_table, tmp_path, monkeypatch
):
    found, own = (
        evaluate_file(finished_run.model, Settings(data=synthetic_table)),
        finished_run.result(),
    )
    assert (found.n, found.seen_left_out) == (own.test.n, 400 - own.test.n)
    assert found.accuracy == own.test.accuracy and found.trust.held_out

    trained = [s for s in read_manifest(finished_run.manifest) if s.split == "train"][:5]
    copies = [sample._replace(path=tmp_path / f"{n}.png") for n, sample in enumerate(trained)]
    for sample, copy in zip(trained, copies, strict=True):
        Image.open(sample.path).transpose(Image.Transpose.ROTATE_90).save(copy.path)
    monkeypatch.setenv("HYPERDERM_CACHE", str(tmp_path / "cache"))  # as after an upgrade
    with pytest.raises(InputError, match="trained or validated on all of these"):
        evaluate_file(finished_run.path, Settings(data=table_of(tmp_path, copies, "test")))


def test_the_scores_of_a_bare_model_and_of_its_heirs_say_that_it_cannot_tell(
    finished_run, synthetic_table, tmp_path, capsys
):
    bare = shutil.copy(finished_run.model, tmp_path)
    found = evaluate_file(tmp_path / "model.safetensors", Settings(data=synthetic_table))
    assert found.n == 400 and not found.trust.held_out

    heir = start_run(tiny(data=synthetic_table, start_from=bare, rounds=0), tmp_path / "heir")
    assert finished_run.result().trust.held_out and not heir.result().trust.held_out
    assert NOT_HELD_OUT[:40] in heir.report.read_text()
    assert NOT_HELD_OUT[:40] not in finished_run.report.read_text()
    show_result(heir)
    assert NOT_HELD_OUT[:40] in capsys.readouterr().err
    assert not prepared(tmp_path / "next", data=synthetic_table, start_from=heir.path).job.held_out


def test_training_alone_invents_no_site(finished_run, tmp_path):
    data = table_of(tmp_path, read_manifest(finished_run.manifest))
    assert {s.site for s in partition_data(tiny(data=data), centralized=True).samples} == {"all"}
