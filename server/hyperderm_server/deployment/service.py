"""`hyperderm server`: keep the sites connected, and run what the coordinator submits."""

import threading
import time
from typing import NoReturn

from hyperderm.errors import InputError, RunError
from hyperderm.progress import log
from hyperderm_server.deployment.flower.superlink import SuperLink
from hyperderm_server.deployment.jobs.control import Control, OnlineSites, Submission
from hyperderm_server.deployment.jobs.deployed_run import DeployedRun
from hyperderm_server.deployment.provisioning.certificates import warn_of_expiry

_TICK_S = 0.2


def serve(control: Control, listen: str | None = None) -> NoReturn:
    """Call within `control.serving()`. A run that the last server left unfinished goes on."""
    warn_of_expiry(control.kit)
    superlink = SuperLink(control.kit, listen)
    superlink.start()
    threading.Thread(target=_maintain, args=(control, superlink), daemon=True).start()
    log.info("Listening for sites at %s.", control.kit.address)
    while True:
        if submission := control.submission():
            _execute(submission, control, superlink)
            control.conclude()
        time.sleep(_TICK_S)


def _execute(submission: Submission, control: Control, superlink: SuperLink) -> None:
    log.info("Running %s.", submission.run)
    try:
        DeployedRun(submission, control, superlink).execute()
        log.info("Finished %s.", submission.run)
    except Exception as error:  # One run's failure must not disconnect the sites.
        log.error("%s", error, exc_info=not isinstance(error, InputError | RunError))


def _maintain(control: Control, superlink: SuperLink) -> NoReturn:
    """Act on a revoked key or a renewed certificate, and publish who is online."""
    complaint = ""
    while True:
        try:
            if superlink.state.disconnect_revoked(control.kit.allow_list):
                superlink.notifier.notify()  # The site then asks again, and is told.
            _announce(control, tuple(superlink.state.online()))
            superlink.load_certificate()
            complaint = ""
        except (InputError, OSError) as error:
            if str(error) != complaint:
                log.error("%s", complaint := str(error))
        time.sleep(_TICK_S)


def _announce(control: Control, online: tuple[str, ...]) -> None:
    if online == (before := control.online()):
        return
    control.announce(OnlineSites(online=online))
    for name in sorted(set(online) ^ set(before)):
        log.info("Site %s is %s.", name, "online" if name in online else "offline")
