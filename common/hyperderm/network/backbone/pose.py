"""One of a picture's eight flips and quarter turns, chosen by the picture itself.

A lesion has no up or down. A network that always sees the same pose gives the same answer however
the camera was held, at no cost, where averaging over the poses would take eight passes.
"""

from typing import NamedTuple, Self

import torch
from torch import Tensor


class Pose(NamedTuple):
    """What to do to each of N pictures, as flags of N x 1 x 1 x 1."""

    flip_rows: Tensor
    flip_columns: Tensor
    transpose: Tensor

    @classmethod
    def of(cls, pictures: Tensor) -> Self:
        """Brings the centre of brightness to the lower right, and more right than down."""
        grey = pictures.mean(dim=1, keepdim=True)
        height, width = grey.shape[2:]
        rows, columns = (torch.linspace(-1, 1, n, device=grey.device) for n in (height, width))
        down = (grey.mean(dim=3, keepdim=True) * rows[:, None]).mean(dim=2, keepdim=True)
        across = (grey.mean(dim=2, keepdim=True) * columns).mean(dim=3, keepdim=True)
        steep = down.abs() > across.abs()
        return cls(down < 0, across < 0, steep if height == width else torch.zeros_like(steep))

    def apply(self, maps: Tensor) -> Tensor:
        return self._transposed(self._flipped(maps))

    def undo(self, maps: Tensor) -> Tensor:
        return self._flipped(self._transposed(maps))

    def _flipped(self, maps: Tensor) -> Tensor:
        maps = torch.where(self.flip_rows, maps.flip(2), maps)
        return torch.where(self.flip_columns, maps.flip(3), maps)

    def _transposed(self, maps: Tensor) -> Tensor:
        is_square = maps.shape[2] == maps.shape[3]
        return torch.where(self.transpose, maps.mT, maps) if is_square else maps
