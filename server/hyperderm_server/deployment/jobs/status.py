"""The federation at a glance."""

from datetime import date
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from hyperderm.errors import RunError
from hyperderm_server.deployment.jobs.control import Control
from hyperderm_server.deployment.provisioning.certificates import expiry, warn_of_expiry


class Status(BaseModel):
    address: str
    certificate_until: date
    run: Path | None
    sites: dict[str, Literal["online", "offline"]]


def read_status(control: Control) -> Status:
    kit = control.kit
    if not control.server_runs():
        raise RunError(f"no server runs; start `hyperderm server {kit.folder}`")
    warn_of_expiry(kit)
    online, submission = control.online(), control.submission()
    return Status(
        address=str(kit.address),
        certificate_until=expiry(kit).date(),
        run=submission.run if submission else None,
        sites={name: "online" if name in online else "offline" for name in kit.allow_list.sites},
    )
