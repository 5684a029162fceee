"""The ServerApp and ClientApp of a simulation whose run folder is prepared, on either engine."""

import time
from collections.abc import Mapping
from functools import lru_cache
from itertools import cycle
from pathlib import Path

from flwr.app import Context, RecordDict
from flwr.serverapp import Grid

from hyperderm.errors import RunError
from hyperderm.metrics.evaluation import evaluate
from hyperderm.run.folder import RunFolder
from hyperderm.run.records import Result
from hyperderm.storage.model_file import read_card
from hyperderm.system.compute import dedicate_process
from hyperderm_client.app import build_client_app
from hyperderm_client.site import Site
from hyperderm_server.aggregation.link import POLL_S
from hyperderm_server.app import build_server_app
from hyperderm_simulation.own_models import adapt_at_each_site
from hyperderm_simulation.predictions import Predictions, write_predictions
from hyperderm_simulation.sites import SimulatedSites

_WAIT_FOR_NODES_S = 120


class OneMachine:
    """The runtime of a simulation. A node can stand for any site, so any number will do."""

    one_machine, poll_s = True, POLL_S

    def __init__(self, run: RunFolder, grid: Grid) -> None:
        self.run, self._grid, self._sites = run, grid, SimulatedSites(run)

    def roster(self) -> Mapping[str, int]:
        give_up = time.monotonic() + _WAIT_FOR_NODES_S
        while not (nodes := sorted(self._grid.get_node_ids())):
            if time.monotonic() > give_up:
                raise RunError("Flower started no simulated node")
            time.sleep(0.1)
        return dict(zip(self._sites.names, cycle(nodes)))

    def complete(self, result: Result) -> Result:
        """The data is all here, so each image's prediction and each site's full scores can be."""
        if not result.sites:  # masking had to forgo the test
            return result
        answered = [(self._sites.folder(name), self._sites.samples[name]) for name in result.sites]
        predictions = Predictions.collect(read_card(self.run.model), answered)
        write_predictions(self.run.predictions, [predictions])
        card, samples, logits = predictions.card, predictions.samples, predictions.logits
        self.run.write_evaluation(evaluate(card, samples, logits, held_out=self.run.job.held_out))
        if self.run.job.settings.own_models and not self.run.job.centralized:
            adapt_at_each_site(self.run, {name: self._sites.samples[name] for name in result.sites})
        names = sorted({sample.site for _, samples in answered for sample in samples})
        scores = {name: predictions.scores_of(name) for name in names}
        return result.model_copy(update={"sites": scores, "holdings": self._sites.holdings()})


def context_for(folder: Path) -> Context:
    """What Flower's runtime would hand the apps for a run folder that is already prepared."""
    return Context(1, 1, {}, RecordDict(), {"prepared": str(folder)})


def run_path(context: Context) -> Path:
    given = context.run_config.get("prepared") or context.run_config.get("out")
    return Path(str(given or f"runs/flwr-{context.run_id}"))


def _open_runtime(grid: Grid, context: Context) -> OneMachine:
    return OneMachine(RunFolder.open(run_path(context)), grid)


@lru_cache(maxsize=1)
def _sites_of(folder: Path) -> SimulatedSites:
    sites = SimulatedSites(RunFolder(folder))
    dedicate_process(sites.threads_each)
    return sites


def _open_site(name: str, context: Context) -> Site:
    return _sites_of(run_path(context)).open(name)


server_app = build_server_app(_open_runtime)
client_app = build_client_app(_open_site)
