"""FedProx (Li 2020): FedAvg, with μ/2 ‖w - w₀‖² added to each site's loss."""

from pydantic import Field

from hyperderm.plugins import STRATEGIES, PluginSettings
from hyperderm.strategies.base import LocalRound, Strategy


@STRATEGIES.register("fedprox")
class FedProx(Strategy):
    class Settings(PluginSettings):
        proximal_mu: float = Field(0.01, ge=0)
        """How strongly a site is pulled toward the server's model."""

    def before_training(self, local: LocalRound) -> None:
        self._mu = FedProx.Settings.of(self.recipe).proximal_mu
        self._anchors = [each.detach().clone() for each in local.parameters]

    def before_step(self, local: LocalRound) -> None:
        for parameter, anchor in zip(local.parameters, self._anchors, strict=True):
            if parameter.grad is not None:
                parameter.grad.add_(parameter - anchor, alpha=self._mu)
