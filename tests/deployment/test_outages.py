"""Processes really killed and links really cut, each in the middle of a round."""

import time
from collections import Counter
from contextlib import contextmanager

import pytest

from deployment.harness import Federation, wait_for
from deployment.namespaces import Network, needs_namespaces
from hyperderm.run.folder import RunFolder
from support import tiny_options

pytestmark = pytest.mark.long
ROUNDS = 3


@contextmanager
def in_round_two(federation):
    """Submit a run. In the block, site c has been asked to train and has yet to answer."""
    hold = federation.hold("c")
    federation.start_all()
    run = RunFolder(federation.folder / "run")
    options = tiny_options(rounds=ROUNDS)
    federation.start("submit", "submit", federation.kit.folder, "--out", run.path, *options)
    wait_for(lambda: "Training round 2" in federation.output("c"))
    assert len(run.rounds()) == 2
    yield run
    hold.unlink()


def assert_finished_with_at_most_one_round_redone(federation, run):
    federation.ended("submit")
    assert run.is_finished()
    assert [record.round for record in run.rounds()] == list(range(ROUNDS + 1))
    trained = Counter(
        entry["round"] for entry in federation.audit("a") if entry.get("kind") == "train"
    )
    assert {number for number, times in trained.items() if times > 1} <= {2}


def test_a_site_killed_for_good_is_left_out(tmp_path):
    with Federation(tmp_path, ["a", "b", "c", "d"]) as federation:
        with in_round_two(federation) as run:
            federation.kill("c")
        assert_finished_with_at_most_one_round_redone(federation, run)
        assert [record.sites for record in run.rounds()[2:]] == [["a", "b", "d"]] * (ROUNDS - 1)
        assert "Site c is left out" in federation.output("submit")
        assert list(run.result().left_out) == ["c"]


def test_a_killed_site_that_the_sum_needs_is_waited_for(tmp_path):
    with Federation(tmp_path, ["a", "b", "c"]) as federation:
        with in_round_two(federation) as run:
            federation.kill("c")
        federation.start_site("c")
        assert_finished_with_at_most_one_round_redone(federation, run)
        federation.assert_same_as_simulation(run)


def test_a_restarted_server_takes_its_run_up_again(tmp_path):
    with Federation(tmp_path, ["a", "b", "c"]) as federation:
        with in_round_two(federation) as run:
            federation.kill("server")
        federation.start_server()
        assert_finished_with_at_most_one_round_redone(federation, run)
        assert "Going on from round 2" in federation.output("submit")
        federation.assert_same_as_simulation(run)


@needs_namespaces
@pytest.mark.parametrize("host", ["c", "server"])
def test_a_cut_link_is_outlasted(tmp_path, host):
    """A site's is cut for a moment, and the server's until it has given up on every site."""
    with Network() as network, Federation(tmp_path, ["a", "b", "c"], network) as federation:
        with in_round_two(federation) as run:
            network.cut(host)
        time.sleep(8)
        if host == "server":
            wait_for(lambda: "starts again" in federation.output("submit"))
        assert len(run.rounds()) == 2
        network.mend(host)
        assert_finished_with_at_most_one_round_redone(federation, run)
        federation.assert_same_as_simulation(run)


def test_submit_gives_up_on_sites_that_never_come_and_resume_goes_on(tmp_path):
    with Federation(tmp_path, ["a", "b", "c"]) as federation:
        federation.start_server()
        wait_for(federation.control.server_runs)
        options = ("--out", tmp_path / "run", "--wait", 1, *tiny_options())
        federation.start("submit", "submit", federation.kit.folder, *options)
        assert "0 of 3 sites are online" in federation.ended("submit", status=1)
        for name in federation.names:
            federation.start_site(name)
        wait_for(lambda: len(federation.control.online()) == 3)
        federation.start("resume", "resume", tmp_path / "run")
        assert "Round 2: " in federation.ended("resume")
