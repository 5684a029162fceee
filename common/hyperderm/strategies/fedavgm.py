"""FedAvgM (Hsu 2019): the server's optimizer is SGD with momentum, on the mean delta."""

import numpy as np
from pydantic import Field

from hyperderm.plugins import STRATEGIES, PluginSettings
from hyperderm.strategies.base import ServerState, Strategy, Updates


@STRATEGIES.register("fedavgm")
class FedAvgM(Strategy):
    class Settings(PluginSettings):
        server_lr: float | None = Field(None, gt=0)
        """The server's learning rate: by default 1 for `fedavgm`, and 0.01 for `fedadam`."""
        server_momentum: float = Field(0.9, ge=0, lt=1)
        """The server's momentum, which is Adam's β₁ in `fedadam`."""

    def server_step(self, state: ServerState, updates: Updates) -> ServerState:
        own = FedAvgM.Settings.of(self.recipe)
        velocity = own.server_momentum * state.kept.get("velocity", 0) + updates.mean["delta"]
        step = np.float32(own.server_lr or 1) * velocity
        return ServerState(state.parameters + step, {"velocity": velocity})
