"""FedAvgM (Hsu 2019): the server's optimizer is SGD with momentum, on the mean delta."""

import numpy as np
from pydantic import Field

from hyperderm.plugins import STRATEGIES, PluginSettings
from hyperderm.strategies.base import ServerState, Strategy, Updates


@STRATEGIES.register("fedavgm")
class FedAvgM(Strategy):
    class Settings(PluginSettings):
        server_lr: float = Field(1.0, gt=0)
        """The learning rate of the server's SGD."""
        server_momentum: float = Field(0.9, ge=0, lt=1)
        """Its momentum."""

    def server_step(self, state: ServerState, updates: Updates) -> ServerState:
        own = self.Settings.of(self.recipe)
        velocity = own.server_momentum * state.kept.get("velocity", 0) + updates.mean["delta"]
        step = np.float32(own.server_lr) * velocity
        return ServerState(state.parameters + step, {"velocity": velocity})
