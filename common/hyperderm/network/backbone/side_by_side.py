"""Several backbones as one. They err differently, so their features together beat the best."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


class SideBySide(nn.Module):
    """Takes pictures from 0 to 1, and returns the stages of all its models, the finest first."""

    means: Tensor
    stds: Tensor

    def __init__(
        self,
        models: Sequence[nn.Module],
        means: Sequence[tuple[float, ...]],
        stds: Sequence[tuple[float, ...]],
    ) -> None:
        super().__init__()
        self.models = nn.ModuleList(models)
        self.register_buffer("means", torch.tensor(means)[:, :, None, None])
        self.register_buffer("stds", torch.tensor(stds)[:, :, None, None])

    def forward(self, pictures: Tensor) -> list[Tensor]:
        stages = []
        for number, model in enumerate(self.models):
            stages += as_stages(model, model((pictures - self.means[number]) / self.stds[number]))
        return sorted(stages, key=lambda stage: -stage.shape[2:].numel())


def as_stages(model: nn.Module, output: Tensor | Sequence[Tensor]) -> list[Tensor]:
    """A model's output as maps of N x C x H x W."""
    outputs = [output] if isinstance(output, Tensor) else list(output)
    if getattr(model, "output_fmt", None) == "NHWC":
        outputs = [each.permute(0, 3, 1, 2) if each.ndim == 4 else each for each in outputs]
    return [each[:, :, None, None] if each.ndim == 2 else each for each in outputs]
