"""`hyperderm client`: a site behind a SuperNode of our own, in one long-lived process."""

from pathlib import Path

from hyperderm_client.deployment.deployed_site import DeployedSite
from hyperderm_client.deployment.kit import SiteKit
from hyperderm_client.deployment.site_file import SiteSettings
from hyperderm_client.deployment.supernode import SuperNode


def serve(kit: SiteKit, settings: SiteSettings, state: Path) -> None:
    """Take part until stopped."""
    site = DeployedSite(settings, state)
    with site.locked():
        site.check()
        SuperNode(kit, health_file=state / "connected").serve(site.reply)
