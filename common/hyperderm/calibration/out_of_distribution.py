"""How unlike the training images a picture is, by the mean output of every backbone channel.

Early stages notice blank frames and noise, late ones everyday objects. Covariances are left out
on purpose: with them, dermoscopy from another camera or resized in another way looks strange too.
"""

import torch
from torch import Tensor, nn

from hyperderm.calibration.parameters import Channels


def channel_means(stage_maps: list[Tensor]) -> Tensor:
    return torch.cat([each.mean((2, 3)) for each in stage_maps], dim=1)


class OutOfDistributionScore(nn.Module):
    """The root mean square of a stage's standard scores, averaged over the stages."""

    mean: Tensor
    spread: Tensor

    def __init__(self, channels: Channels) -> None:
        super().__init__()
        self.widths = list(channels.widths)
        self.register_buffer("mean", torch.tensor(channels.mean))
        self.register_buffer("spread", torch.tensor(channels.spread))

    def forward(self, means: Tensor) -> Tensor:
        stages = ((means - self.mean) / self.spread).square().split(self.widths, dim=1)
        return torch.stack([each.mean(dim=1).sqrt() for each in stages]).mean(dim=0)
