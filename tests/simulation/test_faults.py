"""Real processes, really killed."""

import os
import shutil
import signal
import subprocess

import pytest

from hyperderm.data.synthetic import write_synthetic
from hyperderm.errors import InputError, RunError
from hyperderm.run.folder import RunFolder
from hyperderm.settings import load_settings
from hyperderm.wire.packet import from_content
from hyperderm_server.rounds.checkpoint import Checkpoint
from hyperderm_simulation.engines.local import site_process
from hyperderm_simulation.engines.local.site_process import SiteProcess
from hyperderm_simulation.preparation import prepare
from hyperderm_simulation.runs import resume_run, start_run
from processes import all_ended, rounds_in, running, unshared, wait_until
from support import SCRIPTS, hyperderm, tiny, tiny_options


def assert_same_run(run, expected):
    assert (run / "model.safetensors").read_bytes() == (expected / "model.safetensors").read_bytes()
    assert [(line["round"], line["sites"], line["val"]) for line in rounds_in(run)] == [
        (line["round"], line["sites"], line["val"]) for line in rounds_in(expected)
    ]


def test_ctrl_c_and_kill_9_change_no_bit_and_leave_no_process(undisturbed, stateful, tmp_path):
    run = tmp_path / "run"
    with running(*stateful, "--out", run) as first:
        wait_until(lambda: len(rounds_in(run)) >= 1)
        family = first.children(recursive=True)
        os.killpg(first.pid, signal.SIGINT)
        said = first.communicate()[1]
    assert first.returncode == 130
    assert "Traceback" not in said and "hyperderm resume" in said
    assert len(family) >= 4
    wait_until(lambda: all_ended(family), 20)

    with running("resume", run) as second:
        assert any("Going on from round" in line for line in second.stderr)  # it has the lock
        wait_until(lambda: len(rounds_in(run)) >= 3)
        second.suspend()
        family = second.children(recursive=True)
        with pytest.raises(InputError, match="another command is writing"):
            resume_run(RunFolder(run))
        second.kill()
    wait_until(lambda: all_ended(family), 20)

    assert not RunFolder(run).is_finished()
    resume_run(RunFolder(run))
    assert_same_run(run, undisturbed[0])


def test_dying_before_any_checkpoint_lands_changes_no_bit(undisturbed, tmp_path, monkeypatch):
    """Each attempt commits once. By the next write, sites and `rounds.jsonl` have moved on."""
    write, attempts = Checkpoint.write, []

    def every_other(self, path, seconds):
        attempts.append(path)
        if len(attempts) % 2:
            raise OSError(28, "No space left on device")
        write(self, path, seconds)

    monkeypatch.setattr(Checkpoint, "write", every_other)
    run = RunFolder(tmp_path / "run")
    prepare(run, load_settings(undisturbed[0] / "config.yaml", ["processes=2"]), "local")
    for _ in range(6):
        with pytest.raises(RunError, match=r"No space left on device.*hyperderm resume"):
            resume_run(run)
    resume_run(run)
    assert_same_run(run.path, undisturbed[0])


@pytest.mark.long
@pytest.mark.parametrize("megabytes", [1, 4, 8])
def test_a_disk_that_really_fills_up(undisturbed, stateful, tmp_path, megabytes):
    disk = tmp_path / "disk"
    disk.mkdir()
    small = unshared("--mount", setup=f"mount -t tmpfs -o size={megabytes}m tmpfs {disk}")
    script = f"""
        "$@" --out {disk}/run; echo "status $?"
        mount -o remount,size=500m {disk} && "$1" resume {disk}/run && cp -r {disk}/run {tmp_path}
    """
    arguments = [*small, "sh", "-c", script, "_", SCRIPTS / "hyperderm", *stateful]
    done = subprocess.run(arguments, capture_output=True, text=True, check=True)
    assert "status 1" in done.stdout
    assert "space" in done.stderr and "Traceback" not in done.stderr
    assert_same_run(tmp_path / "run", undisturbed[0])


def strike(monkeypatch, victims, number):
    """Signal the process of each (site, round) in `victims` as it is handed that round."""
    answer = SiteProcess.answer

    def struck(self, message, deadline_s, on_progress):
        header = from_content(message.content).header
        is_training = message.metadata.message_type == "train"
        if is_training and (header["site"], header["request"]["round"]) in victims:
            doomed[self._socket] = self._process.pid
            deadline_s = 0.5 if number == signal.SIGSTOP else deadline_s
        return answer(self, message, deadline_s, on_progress)

    def send_to_the_struck(connection, value):
        if connection in doomed:
            os.kill(doomed.pop(connection), number)
        send(connection, value)

    send, doomed = site_process._send, {}
    monkeypatch.setattr(SiteProcess, "answer", struck)
    monkeypatch.setattr(site_process, "_send", send_to_the_struck)


@pytest.mark.parametrize(
    ("number", "reason"),
    [(signal.SIGKILL, "it crashed"), (signal.SIGSTOP, "it did not answer before the deadline")],
)
def test_a_dead_or_hung_process_costs_its_site_one_round(
    synthetic_table, tmp_path, monkeypatch, caplog, number, reason
):
    strike(monkeypatch, {("north", 1)}, number)
    run = start_run(tiny(data=synthetic_table, processes=1), tmp_path / "run")
    assert [record.left_out for record in run.rounds()] == [{}, {"north": reason}, {}]
    assert [len(record.sites) for record in run.rounds()] == [4, 3, 4]
    assert f"Site north is left out of round 1: {reason}" in caplog.text


def test_below_the_quorum_the_command_fails_with_status_1(synthetic_table, tmp_path):
    options = tiny_options(optimizer="sgd", lr=10, backbone_lr=10, method="linear", batch_size=2)
    failed = hyperderm("simulate", synthetic_table, *options, "--out", tmp_path, status=1)
    assert "not finite" in failed.stderr
    assert "the quorum is 2" in failed.stderr and f"hyperderm resume {tmp_path}" in failed.stderr
    assert str(tmp_path / "sites.log") in failed.stderr


def test_a_run_that_passed_its_deadline_resumes_with_a_longer_one(synthetic_table, tmp_path):
    with pytest.raises(RunError, match=r"0 of 4 sites answered .* --set deadline_s"):
        start_run(tiny(data=synthetic_table, rounds=0, deadline_s=0.001), tmp_path)
    refused = hyperderm("resume", tmp_path, "--set", "lr=0.1", status=2)
    assert "only deadline_s and quorum, not lr" in refused.stderr
    hyperderm("resume", tmp_path, "--set", "deadline_s=600")
    assert RunFolder(tmp_path).is_finished()
    assert load_settings(tmp_path / "config.yaml").deadline_s == 600


def test_a_run_keeps_to_the_files_that_it_started_with(tmp_path):
    table = write_synthetic(tmp_path / "data", count=80)
    run = RunFolder(tmp_path / "run")
    prepare(run, tiny(data=table, rounds=0), "local")
    first, second = sorted((tmp_path / "data" / "images").iterdir())[:2]
    original = first.read_bytes()

    shutil.copy(second, first)
    with pytest.raises(InputError, match=first.name):
        resume_run(run)

    first.write_bytes(original)
    write_synthetic(tmp_path / "more", count=40, seed=1)
    shutil.copytree(tmp_path / "more" / "images", tmp_path / "data" / "new")
    shutil.copy(tmp_path / "more" / table.name, table)
    before = run.manifest.read_bytes()
    resume_run(run)
    assert run.manifest.read_bytes() == before
    assert run.result().test.n == before.count(b",test,")
