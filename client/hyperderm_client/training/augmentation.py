"""Random changes to a whole batch at once, on whichever device holds it."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample


@dataclass(frozen=True)
class Augmentation:
    """Every style flips both ways. Random numbers come from the CPU, so that devices agree."""

    window: tuple[float, float]
    """The side of the part that is shown, relative to the picture's."""
    stretch: float = 1.0
    """The largest ratio between the window's relative width and height."""
    quarter_turns: bool = False
    any_angle: bool = False
    light: float = 0.0
    """The largest relative change in brightness and in contrast."""
    tint: float = 0.0
    """The largest relative change in one colour channel."""
    saturation: float = 0.0

    def __call__(self, pictures: Tensor, crop: float = 1) -> Tensor:
        """With a `crop` below 1, smaller pictures that show less, at the same magnification."""
        count, channels, height, width = pictures.shape
        warp = self._warps(count, height, width, crop).to(pictures.device)
        shape = [count, channels, round(crop * height), round(crop * width)]
        grid = affine_grid(warp, shape, align_corners=False)
        moved = grid_sample(pictures, grid, padding_mode="reflection", align_corners=False)
        return self._recolour(moved) if self.light else moved

    def _warps(self, count: int, height: int, width: int, crop: float) -> Tensor:
        stretch = self.stretch ** (_around(0, 0.5, count, 1) * torch.tensor([1, -1]))
        window = torch.empty(count, 1).uniform_(*self.window) * stretch
        window = crop * window.clamp(max=max(self.window))
        shift = (1 - window).clamp(min=0) * _around(0, 1, count, 2)
        flips = torch.randint(2, (count, 2)) * 2 - 1

        angle = _around(0, math.pi * self.any_angle, count)
        if self.quarter_turns and height == width:
            angle += torch.randint(2, (count,)) * math.pi / 2
        cos, sin = angle.cos(), angle.sin()
        turn = torch.stack([cos, -sin * height / width, sin * width / height, cos], dim=1)
        return torch.cat([(window * flips)[:, :, None] * turn.view(-1, 2, 2), shift[:, :, None]], 2)

    def _recolour(self, pictures: Tensor) -> Tensor:
        def factor(spread: float, channels: int = 1) -> Tensor:
            return _around(1, spread, len(pictures), channels, 1, 1).to(pictures.device)

        if self.saturation:
            pictures = pictures.mean(1, keepdim=True).lerp(pictures, factor(self.saturation))
        pictures = pictures.mean((1, 2, 3), keepdim=True).lerp(pictures, factor(self.light))
        return pictures.mul_(factor(self.light) * factor(self.tint, 3)).clamp_(0, 255)


AUGMENTATIONS = {
    "light": Augmentation(window=(0.85, 1.15), quarter_turns=True, light=0.1, tint=0.05),
    "yu": Augmentation(window=(0.6, 1), stretch=4 / 3, light=0.2, saturation=0.2),
    "hu": Augmentation(window=(0.8, 1.2), any_angle=True),
}


def _around(centre: float, spread: float, *shape: int) -> Tensor:
    return centre + spread * (2 * torch.rand(shape) - 1)
