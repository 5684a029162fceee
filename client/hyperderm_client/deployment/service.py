"""`hyperderm client`: a site behind a SuperNode of our own, in one long-lived process."""

from collections.abc import Callable
from pathlib import Path

from hyperderm_client.deployment.deployed_site import DeployedSite
from hyperderm_client.deployment.kit import SiteKit
from hyperderm_client.deployment.site_file import SiteSettings
from hyperderm_client.deployment.supernode import SuperNode


def serve(
    kit: SiteKit, settings: SiteSettings, state: Path, train_alone: Callable[[Path], None]
) -> None:
    """Take part until stopped."""
    site = DeployedSite(settings, state, train_alone)
    with site.locked():
        site.check()
        SuperNode(kit, health_file=state / "connected").serve(site.reply)
