"""What a strategy is given, and what it may change. With no change, it is FedAvg.

Every vector has one number for each trained parameter, in the order of `LocalRound.parameters`.
Nothing here imports PyTorch, so that checking a strategy's settings takes no time.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from torch import Tensor, nn

    from hyperderm.settings import Recipe

Vector = NDArray[np.float32]


class ServerState(NamedTuple):
    """What the server carries from round to round. It is saved in the run's checkpoint."""

    parameters: Vector
    kept: Mapping[str, Vector]
    """The strategy's own arrays, such as a momentum."""


class SiteUpdate(NamedTuple):
    images: int
    """That the site trained on in this round: its weight in a mean."""
    uploads: Mapping[str, Vector]


@dataclass(frozen=True)
class Updates:
    """What the sites sent in one round."""

    mean: Mapping[str, Vector]
    """Of each upload, weighted by the images that each site trained on."""
    round: int = 1
    lr_factor: float = 1
    """What the schedule multiplied the learning rates by."""
    effective_steps: float = 1
    """The weighted mean of the sites' `LocalRound.effective_steps`."""
    share: float = 1
    """These sites' part of the weight of all sites."""
    by_site: Mapping[str, SiteUpdate] = field(default_factory=dict)
    """Empty unless the strategy sets `needs_each_update`."""


@dataclass(frozen=True)
class LocalRound:
    """One site's training in one round."""

    parameters: list["nn.Parameter"]
    """Those that are trained. They start as the server's."""
    steps: int
    effective_steps: float
    """How many plain steps at the round's full learning rate those are worth."""
    lr_factor: float
    received: Mapping[str, Vector]
    """The server's arrays that `Strategy.broadcasts` names."""
    kept: dict[str, Vector]
    """The site's arrays that `Strategy.site_keeps` names. Assign to one to change it."""

    def split(self, vector: Vector) -> list["Tensor"]:
        """A vector as one tensor for each parameter."""
        from hyperderm.network.flat import shaped_like

        return shaped_like(self.parameters, vector)

    def per_step(self, delta: Vector) -> Vector:
        """The normalized delta of Wang 2020."""
        return delta / (self.effective_steps or 1)


class Strategy:
    """The base of a federated algorithm. The server and each site make a new one for each round.

    Example:
        @STRATEGIES.register("half_step")
        class HalfStep(Strategy):
            def server_step(self, state, updates):
                return ServerState(state.parameters + updates.mean["delta"] / 2, {})
    """

    broadcasts: ClassVar[tuple[str, ...]] = ()
    """The vectors in `ServerState.kept` that the sites are sent. They start at zero."""
    site_keeps: ClassVar[tuple[str, ...]] = ()
    """The vectors that a site keeps between rounds. They start at zero."""
    needs_each_update: ClassVar[bool] = False
    """Whether the server needs more than sums, which rules out secure aggregation."""

    def __init__(self, recipe: "Recipe") -> None:
        self.recipe = recipe

    # The site half

    def before_training(self, local: LocalRound) -> None:
        """Called once, with the server's parameters in place."""

    def before_step(self, local: LocalRound) -> None:
        """Called after each backward pass, to change the gradients. Autograd is off."""

    def after_step(self, local: LocalRound) -> None:
        """Called after each step of the optimizer, to change the parameters. Autograd is off."""

    def upload(self, local: LocalRound, delta: Vector) -> dict[str, Vector]:
        """What the site sends, given how far training moved its parameters."""
        return {"delta": delta}

    # The server half

    def upload_bounds(self, lr: float, steps: int) -> dict[str, float]:
        """The name of each upload, and how large a number in it can be. Larger ones are clipped.

        Adam moves a number by about `lr` a step at the most, and no site takes more than `steps`.
        """
        return {"delta": 2 * lr * steps}

    def server_step(self, state: ServerState, updates: Updates) -> ServerState:
        """The next state. The one given stays as it is."""
        return ServerState(state.parameters + updates.mean["delta"], {})
