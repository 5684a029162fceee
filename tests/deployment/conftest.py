"""A SuperLink in this process, and a site that has joined it."""

from contextlib import closing

import pytest

from deployment.harness import free_port
from hyperderm_client.deployment.flower.fleet import Fleet
from hyperderm_client.deployment.kit import SiteKit
from hyperderm_server.deployment.flower.grid import FleetGrid
from hyperderm_server.deployment.flower.superlink import SuperLink
from hyperderm_server.deployment.provisioning.enrolment import provision, site_folder


@pytest.fixture
def kit(tmp_path):
    return provision(tmp_path / "kits", "localhost", free_port(), ["a", "b"])


@pytest.fixture
def superlink(kit, monkeypatch):
    # The proof at start-up has tests of its own, and would double the time of these.
    monkeypatch.setattr(f"{SuperLink.__module__}.require_authentication", lambda *_: None)
    superlink = SuperLink(kit)
    superlink.start()
    yield superlink
    superlink.stop()


@pytest.fixture
def grid(superlink):
    with closing(FleetGrid(superlink, lambda: None)) as grid:
        yield grid


@pytest.fixture
def site(kit, superlink):
    return SiteKit.open(site_folder(kit, "a"))


@pytest.fixture
def fleet(site):
    with Fleet(site, "first") as fleet:
        fleet.join()
        yield fleet
