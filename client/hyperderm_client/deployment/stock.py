"""A site behind a stock `flower-supernode`, which starts a new process for each message.

Only the SuperNode's own `--node-config` is read here, never the server's run config.
"""

import secrets
from collections.abc import Callable, Mapping
from hashlib import sha256
from pathlib import Path

from flwr.app import Message
from platformdirs import user_state_path

from hyperderm.deployment.handshake import IDENTIFY, Identity
from hyperderm.deployment.kit import check_site_name
from hyperderm.progress import log
from hyperderm.storage.files import write_atomically
from hyperderm.wire.faults import Fault, SiteFault
from hyperderm_client.app import error_reply
from hyperderm_client.deployment.deployed_site import DeployedSite
from hyperderm_client.deployment.site_file import SiteSettings, load_site_settings

_OWN_KEYS = ("data", "name", "state", "config")


def reply(
    request: Message, node_config: Mapping[str, object], train_alone: Callable[[Path], None]
) -> Message:
    try:
        given = {_spelt(key): str(value) for key, value in node_config.items()}
        site = _open_site(given, train_alone)
        # The process of a request that this site was too late for may still be at work.
        with site.locked(wait_s=request.metadata.ttl):
            if request.metadata.message_type != IDENTIFY:
                return site.reply(request)
            if unused := [key for key in given if key not in _OWN_KEYS and not _is_setting(key)]:
                log.warning("Not settings of a site, so not used: %s.", ", ".join(unused))
            site.check()
            name = given.get("name") or _drawn_name(site.state)
            log.info("This is site %s. Its audit log and models are in %s.", name, site.state)
            return site.audited(request, Identity(name=name).reply_to(request))
    except Exception as error:
        return error_reply(error, request)


def _open_site(given: Mapping[str, str], train_alone: Callable[[Path], None]) -> DeployedSite:
    paths = {k: Path(given[k]).expanduser() for k in ("data", "state", "config") if given.get(k)}
    if "data" not in paths:
        raise SiteFault(Fault.NO_DATA)
    if name := given.get("name"):
        check_site_name(name)
    overrides = [f"{key}={value}" for key, value in given.items() if _is_setting(key)]
    settings = load_site_settings(paths.get("config"), paths["data"], overrides)
    # The state goes with the name, so a site that other sites know never starts a new ledger.
    folder = name or sha256(bytes(paths["data"].absolute())).hexdigest()[:16]
    state = paths.get("state") or user_state_path("hyperderm") / folder
    return DeployedSite(settings, state, train_alone)


def _spelt(key: str) -> str:
    """Flower's keys have hyphens. What follows a dot is the user's own label or column."""
    setting, dot, entry = key.partition(".")
    return setting.lower().replace("-", "_") + dot + entry


def _is_setting(key: str) -> bool:
    return key not in _OWN_KEYS and key.partition(".")[0] in SiteSettings.model_fields


def _drawn_name(state: Path) -> str:
    """A name that lasts, unlike a node's id, and that tells nothing, unlike a host's or a path."""
    file = state / "name"
    if not file.exists():
        write_atomically(file, f"site-{secrets.token_hex(3)}")
    return file.read_text()
