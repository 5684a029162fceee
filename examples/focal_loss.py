"""The focal loss (Lin et al. 2017) under the hyperbolic head: easy images count for less.

Run it as: python focal_loss.py [DATA [SETTINGS.yaml]]
"""

import sys
from typing import Annotated

from pydantic import Field
from torch import Tensor
from torch.nn.functional import cross_entropy

from hyperderm.network.heads import HyperbolicHead, LossInputs
from hyperderm.plugins import HEADS, LOSS_ONLY, PluginSettings
from hyperderm.settings import Recipe
from hyperderm_simulation import simulate


@HEADS.register("focal")
class Focal(HyperbolicHead):
    class Settings(PluginSettings):
        focal_gamma: Annotated[float, LOSS_ONLY] = Field(2.0, ge=0)
        """An image's loss is scaled by (1 - p) to this power. 0 gives plain cross-entropy."""

    def loss(self, batch: LossInputs, recipe: Recipe) -> Tensor:
        losses = cross_entropy(batch.adjusted_logits, batch.labels, reduction="none")
        missed = (1 - (-losses).exp()).clamp_min(1e-6)  # below a power of 1, 0 has no slope
        return (missed ** self.Settings.of(recipe).focal_gamma * losses).mean()


if __name__ == "__main__":
    data, config, *_ = *sys.argv[1:], None, None
    run = simulate(data, config=config, method="focal", focal_gamma=1.5)
    print(f"Balanced accuracy {run.scores.balanced_accuracy:.3f}; the report is {run.report}")
