"""The coordinate-wise median (Yin et al. 2018): one wild site cannot drag the model away.

Run it as: python median.py [DATA [SETTINGS.yaml]]
"""

import sys

import numpy as np
from pydantic import Field

from hyperderm.plugins import STRATEGIES, PluginSettings
from hyperderm.strategies import ServerState, Strategy, Updates


@STRATEGIES.register("median")
class Median(Strategy):
    needs_each_update = True  # a median is no sum, so secure aggregation must be off

    class Settings(PluginSettings):
        median_step: float = Field(1.0, gt=0)
        """The server moves by this multiple of the median delta."""

    def server_step(self, state: ServerState, updates: Updates) -> ServerState:
        deltas = [site.uploads["delta"] for site in updates.by_site.values()]
        step = Median.Settings.of(self.recipe).median_step * np.median(deltas, axis=0)
        return ServerState(state.parameters + step, {})


if __name__ == "__main__":
    from hyperderm_simulation import simulate

    data, config, *_ = *sys.argv[1:], None, None
    run = simulate(data, config=config, strategy="median", median_step=1.5)
    print(f"Balanced accuracy {run.scores.balanced_accuracy:.3f}; the report is {run.report}")
