"""The server, with real site processes, so that only its own arrays are counted."""

import gc
import tracemalloc
from contextlib import closing

from hyperderm.run.folder import RunFolder
from hyperderm_server.app import open_federation
from hyperderm_server.coordinator import Coordinator
from hyperderm_server.rounds.checkpoint import Checkpoint
from hyperderm_simulation.engines.local.grid import LocalGrid
from hyperderm_simulation.preparation import prepare
from hyperderm_simulation.runtime import OneMachine
from hyperderm_simulation.sites import SimulatedSites
from support import FINETUNE, tiny


def test_the_servers_memory_does_not_grow_with_the_rounds(synthetic_table, tmp_path):
    run, held = RunFolder(tmp_path), []
    settings = tiny(data=synthetic_table, rounds=8, warm_start=False, processes=1, **FINETUNE)
    prepare(run, settings, "local")

    def measure(record):
        gc.collect()
        held.append(tracemalloc.get_traced_memory()[0])

    with closing(LocalGrid(SimulatedSites(run))) as grid:
        coordinator = Coordinator(run, open_federation(grid, OneMachine(run, grid)))
        tracemalloc.start()
        try:
            coordinator.train(measure)
        finally:
            tracemalloc.stop()
    # The best round's weights may be a copy of their own, or the latest.
    assert min(held[-2:]) - max(held[2:4]) < 2 * Checkpoint.read(run.checkpoint).weights.nbytes
