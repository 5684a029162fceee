"""What a network is given."""

from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor


class Batch(NamedTuple):
    """All that a network knows of N images. Any further input is one more field here."""

    pictures: Tensor
    """N x 3 x H x W, from 0 to 255."""

    @classmethod
    def of(cls, pixels: NDArray[np.uint8] | Tensor, device: torch.device | None = None) -> Self:
        """From N x H x W x 3 bytes. The bytes, not the floats, go to the GPU."""
        return cls(torch.as_tensor(pixels, device=device).permute(0, 3, 1, 2).float())
