import json
import os
import shutil

import pytest

from hyperderm import load
from hyperderm.errors import InputError
from hyperderm.storage.finding import find_model
from hyperderm_cli.commands.evaluate import evaluate


@pytest.fixture
def kit(tmp_path):
    (tmp_path / "site.yaml").touch()
    return tmp_path


def keep(kit, run, saved):
    model = kit / "state" / "runs" / run / "model.safetensors"
    model.parent.mkdir(parents=True)
    model.touch()
    os.utime(model, (saved, saved))
    return model


def test_a_kit_or_a_state_means_its_newest_model(kit, caplog):
    oldest, newest, _ = keep(kit, "a", 1e9), keep(kit, "b", 1.2e9), keep(kit, "c", 1.1e9)
    (kit / "state" / "runs" / "under-way").mkdir()
    with caplog.at_level("INFO", "hyperderm"):
        assert find_model(kit) == find_model(kit / "state") == newest
    assert f"newest model: {newest}, saved 2008-01-1" in caplog.text
    assert find_model(oldest) == find_model(oldest.parent) == oldest


def test_a_folder_with_no_model_says_why(kit):
    with pytest.raises(InputError, match="no model yet"):
        find_model(kit)
    (kit / "other").mkdir()
    with pytest.raises(InputError, match="there is no model file at"):
        find_model(kit / "other")


def test_evaluate_keeps_the_history_of_the_model_that_it_finds(
    kit, calibrated_run, clinic_table, capsys, monkeypatch
):
    monkeypatch.setattr("hyperderm.system.compute.dedicate_process", lambda threads: None)
    keep(kit, "older", 1e9)
    shutil.copytree(calibrated_run.path, kit / "state" / "runs" / "newer")
    assert "mel" in load(kit, device="cpu").classes
    evaluate(kit, clinic_table, as_json=True)
    assert json.loads(capsys.readouterr().out)["trust"]["held_out"]
