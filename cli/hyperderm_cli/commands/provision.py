"""Kits and keys: `provision`, `add-site`, `revoke-site`, `renew`, `make-key` and `demo-data`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hyperderm.progress import log
from hyperderm_cli import options

DEFAULT_PORT = 9092

SiteName = Annotated[str, Argument(help="The site's name.", show_default=False)]
SiteNames = Annotated[str, Option("--sites", metavar="a,b,c", help="The sites' names.")]


def provision(
    kits: Annotated[Path, Argument(help="The folder to write the kits in.", show_default=False)],
    host: Annotated[
        str, Option(metavar="NAME", help="The server's name or IP address, as sites reach it.")
    ],
    port: Annotated[int, Option(metavar="N", min=1, max=65535)] = DEFAULT_PORT,
    sites: SiteNames = "",
    keep: Annotated[
        bool, Option("--keep", help="Do nothing if KITS already holds a federation.")
    ] = False,
) -> None:
    """Found a federation: write a kit for the server and one for each site."""
    from hyperderm_server.deployment.provisioning import enrolment

    if keep and enrolment.holds_federation(kits):
        log.info("%s already holds a federation.", kits)
        return
    enrolment.provision(kits, host, port, _names(sites))
    log.info("Give each site its folder of %s, privately: it holds a key.", kits / "sites")
    log.info("Then start the server: hyperderm server %s", kits / "server")


def add_site(
    kit: options.ServerKitFolder,
    name: SiteName,
    key: Annotated[
        Path | None, Option(metavar="FILE", help="The site's own site.pub, from make-key.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="FOLDER", help="Its kit. By default KITS/sites/NAME.")
    ] = None,
) -> None:
    """Enrol one more site. The server need not restart."""
    from hyperderm_server.deployment.provisioning import enrolment
    from hyperderm_server.deployment.provisioning.kit import ServerKit

    server_kit = ServerKit.open(kit)
    folder = out or enrolment.site_folder(server_kit, name)
    enrolment.add_site(server_kit, name, folder, key)
    advice = "to put beside its site.key" if key else "privately: they include a key"
    log.info("Enrolled %s. Give it the files in %s, %s.", name, folder, advice)


def revoke_site(kit: options.ServerKitFolder, name: SiteName) -> None:
    """Withdraw a site's key, at once and for good."""
    from hyperderm_server.deployment.provisioning import enrolment
    from hyperderm_server.deployment.provisioning.kit import ServerKit

    enrolment.revoke_site(ServerKit.open(kit), name)
    log.info("Revoked the key of %s.", name)


def renew(
    kit: options.ServerKitFolder,
    host: Annotated[str | None, Option(metavar="NAME", help="The server's new name.")] = None,
    port: Annotated[int | None, Option(metavar="N", min=1, max=65535, help="Its new port.")] = None,
) -> None:
    """Issue a new certificate for the server. Sites keep their kits."""
    from hyperderm_server.deployment.provisioning import certificates, enrolment
    from hyperderm_server.deployment.provisioning.kit import ServerKit

    server_kit = ServerKit.open(kit)
    enrolment.renew(server_kit, host, port)
    log.info("The new certificate is valid until %s.", certificates.expiry(server_kit).date())
    if host or port:
        log.info("Restart the server, and send each site the new %s.", server_kit.address_file)


def make_key(
    kit: Annotated[Path, Argument(help="The folder that will be this site's kit.")],
) -> None:
    """Make a site's key at the site, so that the private half never travels."""
    from hyperderm.deployment import keys

    log.info("Send %s to the coordinator, who runs `hyperderm add-site`.", keys.make_key(kit))


def demo_data(
    folder: Annotated[Path, Argument(help="Gets a folder for each site.", show_default=False)],
    sites: SiteNames = "a,b,c,d",
) -> None:
    """Write synthetic pictures for each site, to try a federation with."""
    from hyperderm.data.synthetic import write_synthetic_sites

    write_synthetic_sites(folder, _names(sites))
    log.info("Wrote synthetic pictures under %s. Scores on them mean nothing.", folder)


def _names(listed: str) -> list[str]:
    return [name.strip() for name in listed.split(",") if name.strip()]
