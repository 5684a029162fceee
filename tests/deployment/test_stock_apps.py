"""The apps of `flwr run` in this process, with a node config for each node as SuperNodes have."""

import subprocess
import sys

import pytest
from flwr.app import Context, Error, Message, RecordDict

from deployment.harness import PLANTED, json_lines, write_site_tables
from hyperderm.deployment.handshake import IDENTIFY
from hyperderm.errors import InputError, RunError
from hyperderm.run.folder import RunFolder
from hyperderm.secure_aggregation.protocol import MakeOffer, to_header
from hyperderm.wire.faults import Fault
from hyperderm.wire.packet import bundle, from_content, to_content
from hyperderm_server.deployment.jobs.submission import resume_submitted
from hyperderm_server.deployment.stock.runtime import StockRun
from hyperderm_simulation import apps
from hyperderm_simulation.preparation import prepare
from inline import InlineGrid
from support import TINY, tiny

SITES = ["a", "b", "c"]


class SuperNodes(InlineGrid):
    def __init__(self, configs, out):
        super().__init__(0)
        self.configs, self.out, self.run_config = dict(enumerate(configs, 2)), out, {}
        self.after_reply = lambda node, request: None

    def get_node_ids(self):
        return list(self.configs)

    def pull_messages(self, message_ids):
        in_turn = sorted(message_ids, key=lambda each: self._asked[each].metadata.dst_node_id)
        return super().pull_messages(in_turn)

    def _answer(self, message):
        if (node := message.metadata.dst_node_id) not in self.configs:
            return Message(Error(Fault.OFFLINE), reply_to=message)
        context = Context(1, node, self.configs[node], RecordDict(), self.run_config)
        reply = apps.client_app(message, context)
        self.after_reply(node, from_content(message.content).header.get("request", {}))
        return reply

    def ask(self, node, message_type, **header):
        return self._answer(Message(to_content(header, bundle({})), node, message_type))

    def flwr_run(self, settings=None, **run_config):
        overrides = TINY | {"rounds": 1, "warm_start_steps": 20} | (settings or {})
        self.run_config = {"out": str(self.out), "wait": 0} | run_config
        self.run_config["set"] = " ".join(f"{key}={value}" for key, value in overrides.items())
        apps.server_app(self, Context(1, 1, {}, RecordDict(), self.run_config))
        return RunFolder.open(self.out)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    write_site_tables(folder := tmp_path_factory.mktemp("stock") / "data", SITES)
    return folder


@pytest.fixture
def nodes(data, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.setattr(apps, "_print_the_log", lambda: None)
    monkeypatch.setattr(StockRun, "poll_s", 0)
    monkeypatch.setattr("hyperderm.system.compute.keep_freed_memory", lambda: None)
    configs = [{"name": name, "data": str(data / f"{name}.csv"), "cores": 1} for name in SITES]
    return SuperNodes(configs, tmp_path / "run")


@pytest.mark.long
def test_a_run_outlasts_a_lost_site_and_finds_it_again_under_a_new_node_id(nodes):
    def lose_c(node, request):
        if request.get("kind") == "train":
            nodes.configs.pop(4, None)

    def restart_c(node, request):
        if (node, request.get("kind")) == (5, "train"):
            nodes.configs[6] = nodes.configs.pop(5)

    c, nodes.after_reply = nodes.configs[4], lose_c
    with pytest.raises(RunError):
        nodes.flwr_run()
    with pytest.raises(InputError, match="`flwr run` started this run"):
        resume_submitted(RunFolder.open(nodes.out))
    nodes.configs[5], nodes.after_reply = c, restart_c
    with pytest.raises(InputError, match="only deadline_s and quorum, not lr"):
        nodes.flwr_run({"lr": 0.5})
    run = nodes.flwr_run({"deadline_s": 900})
    assert 6 in nodes.configs
    assert run.job.settings.deadline_s == 900
    assert [record.sites for record in run.rounds()] == [SITES] * 2
    assert list(run.result().sites) == SITES


def test_a_site_answers_no_server_that_turns_masking_off(nodes, tmp_path):
    with pytest.raises(RunError, match="0 of 3 sites answered"):
        nodes.flwr_run({"masking": False})
    identified, refused = json_lines(tmp_path / "hyperderm" / "a" / "audit.jsonl")
    assert (identified["public"]["name"], refused["error"]) == ("a", "UNMASKED")


@pytest.mark.parametrize("where", ["node config", "file"])
def test_a_site_sets_its_own_policy(nodes, tmp_path, where):
    (file := tmp_path / "site.yaml").write_text("fewest_sites: 7")
    nodes.configs[2] |= {"config": str(file)} if where == "file" else {"fewest-sites": 7}
    reply = nodes.ask(2, "query", site="a", **to_header(MakeOffer()))
    assert from_content(reply.content).header["masking"]["offers"][0]["fewest_sites"] == 7


def test_a_supernode_is_never_a_simulated_site_and_reads_no_path_of_the_run(nodes, data, tmp_path):
    prepare(run := RunFolder(tmp_path / "simulated"), tiny(data=data / "all.csv"), "ray")
    nodes.configs = {node: {"partition-id": node - 2, "num-partitions": 3} for node in (2, 3, 4)}
    with pytest.raises(RunError, match="0 of 3 sites answered"):
        nodes.flwr_run(prepared=str(run.path), data=str(data / "all.csv"))
    assert nodes.ask(2, IDENTIFY).error.code == Fault.NO_DATA


def test_the_server_reads_no_data_for_real_sites(nodes, data):
    with pytest.raises(InputError, match="each names its own data"):
        nodes.flwr_run(data=str(data / "all.csv"))
    assert not nodes.out.exists()


@pytest.mark.parametrize(
    ("change", "run_config", "told"),
    [
        ({"name": "a", "state": "other"}, {}, "two SuperNodes are named a"),
        ({"data": "nowhere"}, {}, "SuperNode 4 cannot take part"),
        ({"name": "../c"}, {}, "SuperNode 4 cannot take part"),
        ({"data": ""}, {}, "masking needs 3 sites or more, not 2"),
        ({}, {"sites": "a, b,c,d"}, "no SuperNode is named d"),
        ({}, {"sites": "a,b"}, "masking needs 3 sites or more, not 2"),
    ],
)
def test_a_run_that_lacks_a_site_does_not_start(
    nodes, tmp_path, monkeypatch, change, run_config, told
):
    monkeypatch.chdir(tmp_path)
    nodes.configs[4] |= change
    with pytest.raises((InputError, RunError), match=told):
        nodes.flwr_run(**run_config)
    assert not nodes.out.exists()


def test_a_slip_in_a_node_config_sends_a_code_and_no_text(nodes, caplog):
    nodes.configs[2]["data"] = f"/{PLANTED}"
    error = nodes.ask(2, IDENTIFY).error
    assert (error.code, error.reason) == (Fault.BAD_DATA, "BAD_DATA")
    assert PLANTED in caplog.text


def test_a_step_of_secure_aggregation_does_not_import_pytorch():
    """Every message is a new process, and half of them are such steps."""
    modules = "sys, hyperderm_simulation.apps, hyperderm_client.deployment.stock"
    subprocess.check_call([sys.executable, "-c", f"import {modules}; exit('torch' in sys.modules)"])


def test_a_site_with_no_name_draws_one_and_keeps_it(nodes):
    for config in nodes.configs.values():
        del config["name"]
    said = [from_content(nodes.ask(node, IDENTIFY).content).header for node in (2, 3, 2)]
    first, other, again = (each["public"]["name"] for each in said)
    assert first == again != other
