"""SCAFFOLD (Karimireddy 2020, option II): control variates cancel each site's drift.

A site's control cᵢ estimates the direction that its own data pulls in, and the server's c is their
weighted mean. Each local step is corrected by cᵢ - c. Controls are measured as one step's movement
at the full learning rate, and not as gradients, so they suit Adam as well as SGD.
"""

import numpy as np

from hyperderm.plugins import STRATEGIES
from hyperderm.strategies.base import LocalRound, ServerState, Strategy, Updates, Vector


@STRATEGIES.register("scaffold")
class Scaffold(Strategy):
    broadcasts = site_keeps = ("control",)

    def before_training(self, local: LocalRound) -> None:
        self._drift = local.kept["control"] - local.received["control"]
        worth_of_a_step = local.effective_steps / max(1, local.steps)
        correction = local.lr_factor * self._drift * worth_of_a_step
        self._corrections = local.split(np.asarray(correction, np.float32))

    def after_step(self, local: LocalRound) -> None:
        for parameter, correction in zip(local.parameters, self._corrections, strict=True):
            parameter.add_(correction)

    def upload(self, local: LocalRound, delta: Vector) -> dict[str, Vector]:
        normalized = local.per_step(delta)
        local.kept["control"] = self._drift - normalized / local.lr_factor
        return {"delta": delta, "normalized_delta": normalized}

    def upload_bounds(self, lr: float, steps: int) -> dict[str, float]:
        """Twice FedAvg's, as the correction can be as large as a step."""
        return {"delta": 4 * lr * steps, "normalized_delta": 4 * lr}

    def server_step(self, state: ServerState, updates: Updates) -> ServerState:
        """Each cᵢ has just moved by -c - normalized delta / lr_factor, so c follows from sums."""
        control = state.kept["control"]
        moved = -control - updates.mean["normalized_delta"] / updates.lr_factor
        control = control + np.float32(updates.share) * moved.astype(np.float32)
        return ServerState(state.parameters + updates.mean["delta"], {"control": control})
