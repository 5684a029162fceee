import csv
import json
import shutil
import subprocess
import sys

import psutil
import pytest
import yaml

from hyperderm.errors import InputError
from hyperderm.run.folder import RunFolder, out_folder
from hyperderm.settings import Settings, load_settings
from hyperderm_simulation.runs import start_run
from hyperderm_simulation.sites import SimulatedSites
from processes import rounds_in
from support import TINY, hyperderm, tiny

SITES = ["east", "north", "south", "west"]
SCORES = {"n", "accuracy", "balanced_accuracy", "macro_f1", "macro_auc", "mistake_severity"}
SCORES |= {"hd@1", "hd@3", "hd@5", "recall"}


def test_a_run_learns_and_leaves_the_promised_files(undisturbed):
    run, printed = undisturbed
    result, rounds = json.loads((run / "result.json").read_text()), rounds_in(run)
    assert result["test"]["balanced_accuracy"] > 0.7
    assert list(result["sites"]) == SITES
    assert sum(site["n"] for site in result["sites"].values()) == result["test"]["n"]
    assert all(scores.keys() >= SCORES for scores in (result["test"], *result["sites"].values()))
    assert [line["round"] for line in rounds] == [0, 1, 2, 3, 4]
    assert rounds[1].keys() >= {"unix_time", "sites", "bytes_up_per_site", "steps", "train", "val"}
    assert f"round {result['best_round']}" in printed.stdout.lower()
    assert (
        yaml.safe_load((run / "config.yaml").read_text()).keys()
        == Settings().settled().model_dump().keys()
    )
    assert (run / "report.html").exists()
    assert all(site in printed.stdout for site in SITES)
    assert "Round 4" in printed.stderr


def test_the_saved_settings_repeat_the_run_bit_for_bit_on_other_processes(undisturbed, tmp_path):
    run, _ = undisturbed
    settings = load_settings(run / "config.yaml", ["processes=3"])
    again = start_run(settings, tmp_path / "again")
    assert again.model.read_bytes() == (run / "model.safetensors").read_bytes()


def test_the_saved_file_gives_the_reported_scores(undisturbed, synthetic_table):
    run, _ = undisturbed
    reported = json.loads((run / "result.json").read_text())["test"]
    with (run / "predictions.csv").open(encoding="utf-8-sig") as file:
        truth = {row["image"]: row["truth"] for row in csv.DictReader(file)}
    rows = list(csv.DictReader(hyperderm("predict", run, *truth).stdout.splitlines()))
    assert sum(row["label"] == truth[row["image"]] for row in rows) / len(truth) == pytest.approx(
        reported["accuracy"]
    )


def test_a_script_with_no_main_guard_can_train_centrally(synthetic_table, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import hyperderm_simulation\n"
        "print('started')\n"
        f"hyperderm_simulation.train({str(synthetic_table)!r}, out='run', **{TINY!r})\n"
    )
    assert subprocess.check_output([sys.executable, script], cwd=tmp_path) == b"started\n"
    result = RunFolder(tmp_path / "run").result()
    assert result.test.balanced_accuracy > 0.7
    assert list(result.sites) == SITES


def test_a_hundred_clients_share_four_processes(synthetic_table, tmp_path):
    settings = tiny(data=synthetic_table, partition="equal", clients=100, rounds=1)
    run = start_run(settings, tmp_path / "run")
    sites = SimulatedSites(run)
    assert len(run.rounds()[1].sites) == 100
    assert sites.processes == 4
    assert sites.working_at_once * sites.threads_each <= len(psutil.Process().cpu_affinity())


def test_a_run_is_never_overwritten(undisturbed, stateful):
    run, _ = undisturbed
    before = {path: path.read_bytes() for path in run.iterdir() if path.is_file()}
    assert "already holds a run" in hyperderm(*stateful, "--out", run, status=2).stderr
    assert "already finished" in hyperderm("resume", run).stderr
    assert before == {path: path.read_bytes() for path in run.iterdir() if path.is_file()}


def test_nor_is_a_users_own_file(tmp_path, synthetic_table):
    shutil.copy(synthetic_table, tmp_path / "images.csv")
    with pytest.raises(InputError, match=r"images\.csv would be overwritten"):
        start_run(tiny(data=synthetic_table), tmp_path)


@pytest.mark.parametrize("mistake", [{"backbone": "resnot"}, {"data": "/no/such/folder"}])
def test_a_mistake_leaves_no_run_folder(tmp_path, mistake):
    with pytest.raises(InputError):
        start_run(tiny(**mistake), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_commands_that_start_together_get_a_folder_each(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with out_folder(None, "train") as first, out_folder(None, "train") as second:
        assert (first.name, second.name) == ("train-1", "train-2")
        (second / "config.yaml").touch()
    with pytest.raises(InputError):
        start_run(tiny(backbone="resnot"))
    assert [each.name for each in (tmp_path / "runs").iterdir()] == ["train-2"]
