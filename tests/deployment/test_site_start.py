"""What a site learns of its own slips before any run, with no server there."""

import socket
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from flwr.app import Message

from deployment.harness import content, free_port, wait_for
from hyperderm.data.synthetic import write_synthetic
from hyperderm.errors import InputError, RunError
from hyperderm.wire.faults import Fault
from hyperderm_client.deployment.kit import SiteKit
from hyperderm_client.deployment.preflight import preflight
from hyperderm_client.deployment.site_file import load_site_settings
from hyperderm_client.deployment.supernode import check_connection
from hyperderm_server.deployment.flower.grid import FleetGrid
from hyperderm_server.deployment.flower.superlink import SuperLink
from hyperderm_server.deployment.provisioning.enrolment import provision, site_folder
from support import command, hyperderm


@pytest.fixture
def kit(tmp_path):
    server = provision(tmp_path / "kits", "localhost", free_port(), ["a"])
    return SiteKit.open(site_folder(server, "a"))


@pytest.fixture
def table(tmp_path):
    return write_synthetic(tmp_path / "data", 20, side=32)


def test_set_adds_to_the_site_file_and_its_paths_hold_anywhere(kit, table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (superlink := tmp_path / "superlink.csv").symlink_to(table)
    kit.site_file.write_text("columns: {image: File}\n")
    settings = load_site_settings(kit.site_file, superlink, ["columns.label=Dx", "images=data"])
    assert settings.columns == {"image": "File", "label": "Dx"}
    assert (settings.data, settings.images) == (superlink, table.parent)


def test_check_reads_the_labels_against_the_tree_that_a_run_would_bring(kit, table, tmp_path):
    rows = [f"images/synthetic_{n:05}.png,{('acne', 'eczema')[n % 2]}" for n in range(20)]
    table.write_text("\n".join(["image,label", *rows]))
    with pytest.raises(InputError, match="'acne' is not in the taxonomy"):
        preflight(kit, load_site_settings(kit.site_file, table), tmp_path)
    (tree := tmp_path / "tree.yaml").write_text("[acne, eczema]")
    with pytest.raises(RunError, match="cannot reach the server"):
        preflight(kit, load_site_settings(kit.site_file, table, taxonomy=tree), tmp_path)


def test_a_client_does_not_join_with_a_table_that_it_cannot_read(kit, table):
    kit.site_file.write_text("columns: {label: Diagnosis}\n")
    assert "no column 'Diagnosis'" in hyperderm("client", kit.folder, table, status=2).stderr


def test_a_host_name_that_cannot_be_found_is_named(kit, monkeypatch):
    def find_nothing(*_):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", find_nothing)
    with pytest.raises(RunError, match="host name localhost cannot be found"):
        check_connection(kit)


@pytest.mark.parametrize("log", ["full disk", pytest.param("closed pipe", marks=pytest.mark.long)])
def test_a_client_outlives_its_log(tmp_path, table, log):
    server = provision(tmp_path / "own", "localhost", free_port(), ["a"])
    superlink = SuperLink(server)
    superlink.start()
    with Path("/dev/full").open("w") as full:
        client = subprocess.Popen(
            command("client", site_folder(server, "a"), table),
            stderr=full if log == "full disk" else subprocess.PIPE,
        )
    try:
        if client.stderr:
            client.stderr.close()
        with closing(FleetGrid(superlink, lambda: None)) as grid:
            wait_for(lambda: superlink.state.online() or client.poll() is not None)
            asked = grid.push_messages(
                [Message(content(1), superlink.state.online()["a"], "query")]
            )
            (reply,) = wait_for(lambda: list(grid.pull_messages(asked)))
        assert reply.error.code != Fault.OFFLINE
        client.terminate()
        assert client.wait() == 0
    finally:
        client.kill()
        superlink.stop()
