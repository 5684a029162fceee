"""What a site learns of its own slips before any run, with no server there."""

import socket

import pytest

from deployment.harness import free_port
from hyperderm.data.synthetic import write_synthetic
from hyperderm.errors import InputError, RunError
from hyperderm_client.deployment.kit import SiteKit
from hyperderm_client.deployment.rehearsal import rehearse
from hyperderm_client.deployment.site_file import load_site_settings
from hyperderm_client.deployment.supernode import check_connection
from hyperderm_server.deployment.enrolment import provision, site_folder
from support import hyperderm


@pytest.fixture
def kit(tmp_path):
    server = provision(tmp_path / "kits", "localhost", free_port(), ["a"])
    return SiteKit.open(site_folder(server, "a"))


@pytest.fixture
def table(tmp_path):
    return write_synthetic(tmp_path / "data", 20, side=32)


def test_set_adds_to_the_site_file_and_its_paths_hold_anywhere(kit, table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (link := tmp_path / "link.csv").symlink_to(table)
    kit.site_file.write_text("columns: {image: File}\n")
    settings = load_site_settings(kit.site_file, link, ["columns.label=Dx", "images=data"])
    assert settings.columns == {"image": "File", "label": "Dx"}
    assert (settings.data, settings.images) == (link, table.parent)


def test_check_reads_the_labels_against_the_tree_that_a_run_would_bring(kit, table, tmp_path):
    rows = [f"images/synthetic_{n:05}.png,{('acne', 'eczema')[n % 2]}" for n in range(20)]
    table.write_text("\n".join(["image,label", *rows]))
    with pytest.raises(InputError, match="'acne' is not in the taxonomy"):
        rehearse(kit, load_site_settings(kit.site_file, table))
    (tree := tmp_path / "tree.yaml").write_text("[acne, eczema]")
    with pytest.raises(RunError, match="cannot reach the server"):
        rehearse(kit, load_site_settings(kit.site_file, table, taxonomy=tree))


def test_a_client_does_not_join_with_a_table_that_it_cannot_read(kit, table):
    kit.site_file.write_text("columns: {label: Diagnosis}\n")
    assert "no column 'Diagnosis'" in hyperderm("client", kit.folder, table, status=2).stderr


def test_a_host_name_that_cannot_be_found_is_named(kit, monkeypatch):
    def find_nothing(*_):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", find_nothing)
    with pytest.raises(RunError, match="host name localhost cannot be found"):
        check_connection(kit)
