"""How unlike the training images a picture is, by the mean output of every backbone channel.

Early stages notice blank frames and noise, late ones everyday objects. Covariances are left out
on purpose: with them, dermoscopy from another camera or resized in another way looks strange too.
"""

import torch
from torch import Tensor

from hyperderm.calibration.parameters import Calibration, Channels


def channel_means(stage_maps: list[Tensor]) -> Tensor:
    return torch.cat([each.mean((2, 3), dtype=torch.float32) for each in stage_maps], dim=1)


def ood_scores(means: Tensor, channels: Channels) -> Tensor:
    """The root mean square of a stage's standard scores, averaged over the stages."""
    standard = (means - means.new_tensor(channels.mean)) / means.new_tensor(channels.spread)
    stages = standard.square().split(list(channels.widths), dim=1)
    return torch.stack([each.mean(dim=1).sqrt() for each in stages]).mean(dim=0)


def unfamiliar(stage_maps: list[Tensor], calibration: Calibration) -> Tensor | None:
    """A flag for each picture, or None if the calibration has no threshold."""
    if not (calibration.channels and calibration.ood_threshold):
        return None
    return ood_scores(channel_means(stage_maps), calibration.channels) > calibration.ood_threshold
