"""`hyperderm server`: keep the sites connected, and run what the coordinator submits."""

import threading
import time
from typing import NoReturn

from hyperderm.errors import InputError, RunError
from hyperderm.progress import log
from hyperderm_server.deployment.certificates import warn_of_expiry
from hyperderm_server.deployment.conductor import Conductor
from hyperderm_server.deployment.control import Control, Order, Presence
from hyperderm_server.deployment.superlink import SuperLink

_TICK_S = 0.2


def serve(control: Control, listen: str | None = None) -> NoReturn:
    """Call within `control.serving()`. A run that the last server left unfinished goes on."""
    warn_of_expiry(control.kit)
    link = SuperLink(control.kit, listen)
    link.start()
    threading.Thread(target=_keep_house, args=(control, link), daemon=True).start()
    log.info("Listening for sites at %s.", control.kit.address)
    while True:
        if order := control.order():
            _carry_out(order, control, link)
            control.conclude()
        time.sleep(_TICK_S)


def _carry_out(order: Order, control: Control, link: SuperLink) -> None:
    log.info("Running %s.", order.run)
    try:
        Conductor(order, control, link).conduct()
        log.info("Finished %s.", order.run)
    except Exception as error:  # One run's failure must not disconnect the sites.
        log.error("%s", error, exc_info=not isinstance(error, InputError | RunError))


def _keep_house(control: Control, link: SuperLink) -> NoReturn:
    """Act on a revoked key or a renewed certificate, and publish who is online."""
    complaint = ""
    while True:
        try:
            if link.board.unseat_revoked(control.kit.register):
                link.bell.ring()  # The site then asks again, and is told.
            _announce(control, tuple(link.board.online()))
            link.load_certificate()
            complaint = ""
        except (InputError, OSError) as error:
            if str(error) != complaint:
                log.error("%s", complaint := str(error))
        time.sleep(_TICK_S)


def _announce(control: Control, online: tuple[str, ...]) -> None:
    if online == (before := control.online()):
        return
    control.announce(Presence(online=online))
    for name in sorted(set(online) ^ set(before)):
        log.info("Site %s is %s.", name, "online" if name in online else "offline")
