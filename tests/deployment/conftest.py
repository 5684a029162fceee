"""A SuperLink in this process, and a site that has joined it."""

from contextlib import closing

import pytest

from deployment.harness import free_port
from hyperderm_client.deployment.fleet import Fleet
from hyperderm_client.deployment.kit import SiteKit
from hyperderm_server.deployment.enrolment import provision, site_folder
from hyperderm_server.deployment.grid import FleetGrid
from hyperderm_server.deployment.superlink import SuperLink


@pytest.fixture
def kit(tmp_path):
    return provision(tmp_path / "kits", "localhost", free_port(), ["a", "b"])


@pytest.fixture
def link(kit):
    link = SuperLink(kit)
    link.start()
    yield link
    link.stop()


@pytest.fixture
def grid(link):
    with closing(FleetGrid(link, lambda: None)) as grid:
        yield grid


@pytest.fixture
def site(kit, link):
    return SiteKit.open(site_folder(kit, "a"))


@pytest.fixture
def fleet(site):
    with Fleet(site, "first") as fleet:
        fleet.join()
        yield fleet
