"""Founding a federation, and adding and revoking its sites."""

import ipaddress
import re
from collections.abc import Iterable, Sequence
from importlib.resources import files
from pathlib import Path

from hyperderm.deployment.keys import make_key, read_public_key
from hyperderm.deployment.kit import SITE_FILE, Address, Kit, check_site_name
from hyperderm.errors import InputError
from hyperderm.storage.files import write_atomically
from hyperderm_server.deployment.provisioning.certificates import (
    create_authority,
    issue_certificate,
)
from hyperderm_server.deployment.provisioning.kit import AllowList, ServerKit

_HOST_NAME = re.compile(r"[A-Za-z0-9_-]{1,63}(\.[A-Za-z0-9_-]{1,63})*")


def provision(kits: Path, host: str, port: int, names: Sequence[str]) -> ServerKit:
    """Write `kits`/server, and `kits`/sites/<name> for each name."""
    address = Address(host=_checked_host(host), port=port)
    _check_names(names, taken=())
    kit = ServerKit(kits.resolve() / "server")
    site_folders = {name: site_folder(kit, name) for name in names}
    for folder in (kit.folder, *site_folders.values()):
        _check_empty(folder, "choose another folder")
    _begin_kit(kit, address)
    create_authority(kit)
    issue_certificate(kit, host)
    AllowList(sites={}, revoked=[]).write(kit.allow_list_file)
    for name, folder in site_folders.items():
        add_site(kit, name, folder)
    return kit


def holds_federation(kits: Path) -> bool:
    return ServerKit(kits / "server").allow_list_file.exists()


def site_folder(kit: ServerKit, name: str) -> Path:
    return kit.folder.parent / "sites" / name


def add_site(kit: ServerKit, name: str, folder: Path, public_key: Path | None = None) -> None:
    """Enrol a site and write its kit. Given the site's own public key, the kit holds no secret."""
    with kit.edit_allow_list() as allow_list:
        _check_names([name], taken=allow_list.sites)
        _check_empty(folder, "move it away, or name another folder with --out")
        key = public_key and _unused_key(public_key, allow_list)
        site_kit = Kit(folder)
        _begin_kit(site_kit, kit.address)
        write_atomically(site_kit.authority_file, kit.authority_file.read_bytes())
        template = files("hyperderm.deployment").joinpath(SITE_FILE)
        write_atomically(folder / SITE_FILE, template.read_bytes())
        allow_list.sites[name] = key or read_public_key(make_key(folder))


def revoke_site(kit: ServerKit, name: str) -> None:
    """Withdraw a site's key for good. Its name is free for a new key."""
    with kit.edit_allow_list() as allow_list:
        if name not in allow_list.sites:
            enrolled = ", ".join(allow_list.sites) or "none"
            raise InputError(f"no site is named {name!r}; the enrolled sites are {enrolled}")
        allow_list.revoked.append(allow_list.sites.pop(name))


def renew(kit: ServerKit, host: str | None = None, port: int | None = None) -> None:
    """Issue a new server certificate, for a new address if one is given. No site enrols again."""
    address = kit.address
    moved = Address(host=_checked_host(host or address.host), port=port or address.port)
    issue_certificate(kit, moved.host)
    moved.write(kit.address_file)


def _begin_kit(kit: Kit, address: Address) -> None:
    kit.folder.mkdir(parents=True, exist_ok=True)
    kit.folder.chmod(0o700)
    address.write(kit.address_file)


def _check_empty(folder: Path, cure: str) -> None:
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty and may hold keys; {cure}")


def _check_names(names: Sequence[str], taken: Iterable[str]) -> None:
    # Names become folders, and some file systems ignore letter case.
    seen = {name.casefold() for name in taken}
    for name in names:
        check_site_name(name)
        if name.casefold() in seen:
            raise InputError(f"two sites would be named {name!r}; choose another name")
        seen.add(name.casefold())


def _checked_host(host: str) -> str:
    try:
        reachable = not ipaddress.ip_address(host).is_unspecified and "%" not in host
    except ValueError:
        reachable = bool(_HOST_NAME.fullmatch(host))
    if not reachable:
        raise InputError(
            f"sites cannot reach the host {host!r}; give the server's name or IP address alone, "
            "as in `--host fl.example.org`"
        )
    return host


def _unused_key(path: Path, allow_list: AllowList) -> str:
    key = read_public_key(path)
    if key in allow_list.revoked or allow_list.name_of(key):
        raise InputError(f"{path} has been enrolled before; the site must make a new key")
    return key
