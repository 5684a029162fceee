"""FedAdam (Reddi 2021): the server's optimizer is Adam, on the mean delta."""

import numpy as np

from hyperderm.plugins import STRATEGIES
from hyperderm.strategies.base import ServerState, Strategy, Updates
from hyperderm.strategies.fedavgm import FedAvgM

_BETA2, _TAU = 0.99, 1e-3


@STRATEGIES.register("fedadam")
class FedAdam(Strategy):
    Settings = FedAvgM.Settings

    def server_step(self, state: ServerState, updates: Updates) -> ServerState:
        own, delta = FedAdam.Settings.of(self.recipe), updates.mean["delta"]
        beta1, count = own.server_momentum, updates.round + 1  # as Flower's FedAdam counts
        first = beta1 * state.kept.get("first", 0) + (1 - beta1) * delta
        second = _BETA2 * state.kept.get("second", 0) + (1 - _BETA2) * delta**2
        correction = (1 - _BETA2**count) ** 0.5 / (1 - beta1**count)
        step = (own.server_lr or 0.01) * correction * first / (np.sqrt(second) + _TAU)
        return ServerState(state.parameters + step, {"first": first, "second": second})
