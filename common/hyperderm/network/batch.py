"""What a network is given."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hyperderm.data.details import Details
from hyperderm.network.details import as_numbers


class Batch(NamedTuple):
    """All that a network knows of N images. Any further input is one more field here."""

    pictures: Tensor
    """N x 3 x H x W, from 0 to 255."""
    details: Tensor | None = None
    """N x 3, as `details.as_numbers` gives them. With none, all are missing."""

    @classmethod
    def of(
        cls,
        pixels: NDArray[np.uint8] | Tensor,
        device: torch.device | None = None,
        details: Sequence[Details] = (),
    ) -> Self:
        """From N x H x W x 3 bytes. The bytes, not the floats, go to the GPU."""
        pictures = torch.as_tensor(pixels, device=device).permute(0, 3, 1, 2).float()
        return cls(pictures, as_numbers(details, device) if details else None)
