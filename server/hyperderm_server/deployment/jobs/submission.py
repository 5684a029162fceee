"""Handing a run to the server, and following it from another process."""

import time
from pathlib import Path

from hyperderm.deployment.kit import JsonFile
from hyperderm.errors import InputError, RunError
from hyperderm.progress import log
from hyperderm.run.folder import RunFolder, out_folder
from hyperderm.run.log import log_position, relay
from hyperderm.settings.schema import Settings
from hyperderm.storage.file_format import folder_of
from hyperderm.taxonomy import Taxonomy
from hyperderm_server.deployment.jobs.control import Control, Submission
from hyperderm_server.deployment.jobs.preparation import check_job, for_real_sites
from hyperderm_server.deployment.provisioning.certificates import warn_of_expiry
from hyperderm_server.deployment.provisioning.kit import ServerKit

_SUBMITTED = "submitted.json"


class _Origin(JsonFile, frozen=True):
    """What `resume` needs beyond the run itself."""

    kit: Path
    wait_s: float


def submit_run(control: Control, settings: Settings, out: Path | None, wait_s: float) -> RunFolder:
    """Start a run and follow it. It goes on at the server if this process ends."""
    launched = time.time()
    if out:
        RunFolder.vacant(out)  # Refused before a download.
    settings, taxonomy = _checked(control, settings)
    with out_folder(out, "submit") as path:
        run = RunFolder.vacant(path)
        submission = Submission(run=run.path, wait_s=wait_s)
        known = _is_own_run(settings.start_from, control.kit)
        creating = run.creating(settings, taxonomy, "deployment", knows_ancestors=known)
        with control.posting(submission), creating:
            _Origin(kit=control.kit.folder, wait_s=wait_s).write(run.path / _SUBMITTED)
            run.mark_launch(launched)
    _follow(control, submission, run, 0)
    return run


def _checked(control: Control, settings: Settings) -> tuple[Settings, Taxonomy]:
    """All that can refuse a run, before it has a folder."""
    control.check_idle()
    if not control.kit.allow_list.sites:
        raise InputError(f"no site is enrolled; run `hyperderm add-site {control.kit.folder} NAME`")
    warn_of_expiry(control.kit)
    settings = for_real_sites(settings)
    return settings, check_job(settings, len(control.kit.allow_list.sites))


def was_submitted(run: RunFolder) -> bool:
    """Any other run on real sites was started by `flwr run`."""
    return (run.path / _SUBMITTED).exists()


def _is_own_run(model: Path | None, kit: ServerKit) -> bool:
    """The sites remember what they gave to this federation's runs, and to no other model."""
    if not model or not (file := folder_of(model) / _SUBMITTED).is_file():
        return False
    return _Origin.read(file).kit == kit.folder and RunFolder.open(file.parent).job.held_out


def resume_submitted(run: RunFolder) -> None:
    """Go on with a submitted run, or follow it again if the server is still at it."""
    if not was_submitted(run):
        raise InputError(
            f'`flwr run` started this run; give that command again, with out="{run.path}"'
        )
    origin = _Origin.read(run.path / _SUBMITTED)
    control = Control(ServerKit.open(origin.kit))
    control.require_server()
    submission, position = control.submission(), log_position(run)
    if not submission or submission.run != run.path:
        control.post(submission := Submission(run=run.path, wait_s=origin.wait_s))
    _follow(control, submission, run, position)


def _follow(control: Control, submission: Submission, run: RunFolder, position: int) -> None:
    def is_running() -> bool:
        if control.is_pending(submission) and not control.server_runs():
            _wait_for_restart(control, submission)
        return control.is_pending(submission)

    try:
        relay(run, is_running, position)
    except KeyboardInterrupt:
        log.warning(
            "The run goes on at the server. Follow it with `hyperderm resume %s`, "
            "or end it with `hyperderm stop %s`.",
            run.path,
            control.kit.folder,
        )
        raise SystemExit(130) from None
    control.wait_until_done(submission)  # The next submit would find the server busy.


def _wait_for_restart(control: Control, submission: Submission) -> None:
    log.warning("The server is down. Waiting up to %g s for it to start again.", submission.wait_s)
    if not control.wait_for_server(submission.wait_s):
        raise RunError(
            f"the server is down; the run goes on when `hyperderm server {control.kit.folder}` "
            "is started again"
        )
