"""A run that `flwr run` starts, or goes on with, on real SuperNodes."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from hyperderm.errors import InputError, RunError
from hyperderm.progress import log
from hyperderm.run.folder import RunFolder
from hyperderm.run.records import Result
from hyperderm.secure_aggregation.protocol import FEWEST_SITES
from hyperderm.settings import Settings
from hyperderm.wire.faults import Fault
from hyperderm_server.deployment.jobs.preparation import check_job, for_real_sites
from hyperderm_server.deployment.jobs.submission import was_submitted
from hyperderm_server.deployment.stock.nodes import POLL_S, Nodes


class StockRun:
    """The `Runtime` of a real federation on a stock SuperLink."""

    one_machine, poll_s = False, POLL_S

    def __init__(
        self, nodes: Nodes, settings: Settings, out: Path, expected: Sequence[str], wait_s: float
    ) -> None:
        """With no `expected` names, the sites are those that are connected now."""
        launched = time.time()
        if settings.data:
            raise InputError(
                "these SuperNodes are real sites, and each names its own data in --node-config; "
                "take data out of the run config, or simulate on a local SuperLink"
            )
        settings = for_real_sites(settings)
        self._nodes, self.run = nodes, RunFolder(out)
        if goes_on := self._holds_an_unfinished_run():
            self._take_changes(settings)
        else:
            RunFolder.vacant(out)
        self._roster = _gather(nodes, expected, FEWEST_SITES if settings.masking else 1, wait_s)
        if not goes_on:
            taxonomy = check_job(settings, len(self._roster))
            with self.run.creating(settings, taxonomy, "deployment"):
                pass
        self.run.mark_launch(launched)
        log.info("The sites are %s. The run folder is %s.", ", ".join(self._roster), self.run.path)

    def roster(self) -> Mapping[str, int]:
        """A site that has gone keeps its last node, and so counts against the quorum."""
        if not self._nodes.ids().issuperset(self._roster.values()):
            self._nodes.refresh()
            online = self._nodes.sites()
            self._roster = {name: online.get(name, node) for name, node in self._roster.items()}
        return self._roster

    def complete(self, result: Result) -> Result:
        return result

    def _holds_an_unfinished_run(self) -> bool:
        run = self.run
        is_ours = run.exists() and run.job.engine == "deployment" and not was_submitted(run)
        return is_ours and not run.is_finished()

    def _take_changes(self, settings: Settings) -> None:
        before = self.run.job.settings.model_dump()
        changes = settings.settled().model_dump().items()
        self.run.amend(f"{key}={value}" for key, value in changes if before.get(key) != value)


def _gather(nodes: Nodes, expected: Sequence[str], fewest: int, wait_s: float) -> dict[str, int]:
    """The run's sites. One that misses the survey stays out for good, so none is passed over."""

    def missing() -> list[str]:
        return sorted(set(expected) - nodes.sites().keys())

    def are_enough() -> bool:
        return not missing() if expected else len(nodes.sites()) >= fewest

    def broken() -> list[int]:
        return [node for node, fault in nodes.faults().items() if fault is not Fault.NO_DATA]

    if not are_enough():
        log.info("Waiting up to %g s for %s.", wait_s, ", ".join(missing()) or "more sites")
    nodes.wait_until(lambda: are_enough() or (broken() and not expected), wait_s)
    for node, fault in nodes.faults().items():
        log.warning("SuperNode %d cannot take part: %s.", node, fault.explanation)
    nodes.require_distinct_names()
    if missing():
        raise RunError(f"no SuperNode is named {', '.join(missing())}; start it, or correct sites")
    if broken() and not expected:
        raise RunError(
            f"SuperNode {broken()[0]} cannot take part; mend it, or name the others in the run "
            'config, as in sites="a,b,c"'
        )
    if not (sites := nodes.sites()):
        raise RunError("""no SuperNode has data; start each with --node-config 'data="PATH"'""")
    return {name: sites[name] for name in sorted(expected or sites)}
