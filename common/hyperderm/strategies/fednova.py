"""FedNova (Wang 2020): average the delta of one step, so that many steps do not count twice."""

import numpy as np

from hyperderm.plugins import STRATEGIES
from hyperderm.strategies.base import LocalRound, ServerState, Strategy, Updates, Vector


@STRATEGIES.register("fednova")
class FedNova(Strategy):
    def upload(self, local: LocalRound, delta: Vector) -> dict[str, Vector]:
        return {"normalized_delta": local.per_step(delta)}

    def upload_bounds(self, lr: float, steps: int) -> dict[str, float]:
        return {"normalized_delta": 2 * lr}

    def server_step(self, state: ServerState, updates: Updates) -> ServerState:
        delta = np.float32(updates.effective_steps) * updates.mean["normalized_delta"]
        return ServerState(state.parameters + delta, {})
