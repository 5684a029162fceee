"""What a site's own model adds to the federation's network. It fits around any head."""

import torch
from torch import Tensor, nn


class SiteCorrection(nn.Module):
    """Adaptation sets it, and it is neither trained in a round nor uploaded."""

    offset: Tensor
    """What the site's camera adds to the projected features. It is taken away before the neck."""
    weight: Tensor
    """Features x classes."""
    bias: Tensor

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.register_buffer("offset", torch.zeros(width))
        self.register_buffer("weight", torch.zeros(width, classes))
        self.register_buffer("bias", torch.zeros(classes))

    def forward(self, projected: Tensor) -> Tensor:
        """What is added to the head's logits."""
        return projected @ self.weight + self.bias
