"""Taking one submitted run to its end, through the outages of a real network."""

import math
import time
from collections.abc import Mapping
from contextlib import closing

from hyperderm.errors import RunError
from hyperderm.progress import log
from hyperderm.run.folder import RunFolder
from hyperderm.run.log import recording
from hyperderm.run.records import Result
from hyperderm_server.aggregation.link import POLL_S
from hyperderm_server.app import build_server_app
from hyperderm_server.deployment.flower.grid import NO_NODE, FleetGrid
from hyperderm_server.deployment.flower.superlink import SuperLink
from hyperderm_server.deployment.jobs.control import Control, Submission

# A site that dies of the round itself, as for lack of memory, would otherwise be asked for ever.
MOST_TRIES_OF_A_ROUND = 3


class DeployedRun:
    """The `Runtime` of a real federation."""

    one_machine, poll_s = False, POLL_S

    def __init__(self, submission: Submission, control: Control, superlink: SuperLink) -> None:
        self.run = RunFolder.open(submission.run)
        self._order, self._control, self._superlink = submission, control, superlink
        self._nodes: dict[str, int] = {}

    def roster(self) -> Mapping[str, int]:
        """Every enrolled site: one that is offline is named, and counts against the quorum."""
        self._nodes |= self._superlink.state.online()
        return {name: self._nodes.get(name, NO_NODE) for name in self._control.kit.allow_list.sites}

    def complete(self, result: Result) -> Result:
        return result

    def execute(self) -> None:
        """Raises what ended the run, if that was not its last round. The run's log has it too."""
        tried_at: list[int] = []
        while True:
            with recording(self.run):
                self._wait_for_sites()
            with closing(FleetGrid(self._superlink, self._check_not_stopped)) as grid:
                try:
                    return self._attempt(grid)
                except RunError:
                    tried_at.append(len(self.run.rounds()))
                    tries = tried_at.count(tried_at[-1])
                    if not grid.lost_a_site or tries == MOST_TRIES_OF_A_ROUND or self._is_stopped():
                        raise
            with recording(self.run):
                log.warning("Too many sites were lost. The round starts again once they are back.")

    def _attempt(self, grid: FleetGrid) -> None:
        self._nodes = {}
        build_server_app(lambda _grid, _context: self)(grid, grid.context())

    def _wait_for_sites(self) -> None:
        wait_s = self._order.wait_s
        deadline = time.monotonic() + wait_s
        if missing := self._missing():
            log.info("Waiting up to %g s for %s to connect.", wait_s, ", ".join(missing))
        while (missing := self._missing()) and time.monotonic() < deadline:
            if self._is_stopped():
                raise self._resumable("the run was stopped")
            time.sleep(0.1)
        enrolled = len(self._control.kit.allow_list.sites)
        needed = math.ceil(self.run.job.settings.quorum * enrolled)
        if enrolled - len(missing) < needed:
            raise self._resumable(
                f"{enrolled - len(missing)} of {enrolled} sites are online and the quorum is "
                f"{needed}; start `hyperderm client` at {', '.join(missing)}"
            )

    def _missing(self) -> list[str]:
        return sorted(
            self._control.kit.allow_list.sites.keys() - self._superlink.state.online().keys()
        )

    def _is_stopped(self) -> bool:
        submission = self._control.submission()
        return submission is None or submission.stop

    def _check_not_stopped(self) -> None:
        if self._is_stopped():
            raise RunError("the run was stopped")

    def _resumable(self, cause: str) -> RunError:
        return RunError(f"{cause}; then go on with: hyperderm resume {self.run.path}")
