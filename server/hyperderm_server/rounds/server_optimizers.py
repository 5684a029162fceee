"""The strategies' rules. Each maps a state and a round's sum to a new state."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from hyperderm.network.flat import Vector
from hyperderm.settings import Settings
from hyperderm.settings.schema import StrategyName
from hyperderm.wire.requests import UpdateKind


class State(NamedTuple):
    parameters: Vector
    memory: Mapping[str, Vector]


class RoundSum(NamedTuple):
    """Means over the sites, weighted by the images that each trained on."""

    round: int
    updates: Mapping[UpdateKind, Vector]
    effective_steps: float
    share: float
    """These sites' part of the weight of all sites."""
    lr_factor: float


def fedavg(state: State, total: RoundSum, settings: Settings) -> State:
    """McMahan 2017; Hu's Algorithm 1. FedProx (Li 2020) differs only in the sites' loss."""
    return State(state.parameters + total.updates["delta"], {})


def fednova(state: State, total: RoundSum, settings: Settings) -> State:
    """Wang 2020: average the change a step, so that a site's many steps do not count twice."""
    return State(
        state.parameters + np.float32(total.effective_steps) * total.updates["normalized_delta"], {}
    )


def fedavgm(state: State, total: RoundSum, settings: Settings) -> State:
    """Hsu 2019: momentum on the mean change."""
    velocity = settings.server_momentum * state.memory.get("velocity", 0) + total.updates["delta"]
    step = np.float32(settings.server_lr or 1) * velocity
    return State(state.parameters + step, {"velocity": velocity})


def fedadam(state: State, total: RoundSum, settings: Settings) -> State:
    """Reddi 2021: Adam on the mean change, with the bias correction of Flower's FedAdam."""
    change, beta1, beta2, tau = total.updates["delta"], settings.server_momentum, 0.99, 1e-3
    first = beta1 * state.memory.get("first", 0) + (1 - beta1) * change
    second = beta2 * state.memory.get("second", 0) + (1 - beta2) * change**2
    correction = (1 - beta2 ** (total.round + 1)) ** 0.5 / (1 - beta1 ** (total.round + 1))
    step = (settings.server_lr or 1e-2) * correction * first / (np.sqrt(second) + tau)
    return State(state.parameters + step, {"first": first, "second": second})


def scaffold(state: State, total: RoundSum, settings: Settings) -> State:
    """Karimireddy 2020: c stays the weighted mean of the sites' controls.

    Each site's control moves by -c - pace / lr_factor, so the sum of paces is all that is needed.
    """
    control = state.memory["control"]
    moved = -control - total.updates["normalized_delta"] / total.lr_factor
    control = control + np.float32(total.share) * moved.astype(np.float32)
    return State(state.parameters + total.updates["delta"], {"control": control})


class Rule(NamedTuple):
    apply: Callable[[State, RoundSum, Settings], State]
    needs: tuple[UpdateKind, ...] = ("delta",)
    broadcasts: tuple[str, ...] = ()
    """The parts of its memory that sites are sent; they start at zero."""


RULES: dict[StrategyName, Rule] = {
    "fedavg": Rule(fedavg),
    "fedprox": Rule(fedavg),
    "fednova": Rule(fednova, needs=("normalized_delta",)),
    "fedavgm": Rule(fedavgm),
    "fedadam": Rule(fedadam),
    "scaffold": Rule(scaffold, needs=("delta", "normalized_delta"), broadcasts=("control",)),
}
