"""From thousands of features to the few hundred numbers that the rounds train on."""

import torch
from torch import Tensor, nn

_NOISE = 2.2
# The whole of it would teach the hidden layer to know a rare class's images by heart.
_SHARE_OF_OPTIMISM = 0.5


class Projection(nn.Module):
    """Fisher's directions, one fewer than the classes, and then the principal ones.

    The warm start sets it, and it is neither trained nor uploaded.
    """

    directions: Tensor
    """Features x directions."""
    optimism: Tensor
    """Classes x Fisher's directions: how far training images lie from where unseen ones will."""

    def __init__(self, features: int, principal: int, classes: int) -> None:
        super().__init__()
        self.discriminant = classes - 1
        self.width = self.discriminant + min(principal, features)
        self.register_buffer("directions", torch.eye(features, self.width))
        self.register_buffer("optimism", torch.zeros(classes, self.discriminant))

    def forward(self, features: Tensor) -> Tensor:
        return features @ self.directions

    def as_if_unseen(self, projected: Tensor, labels: Tensor) -> Tensor:
        """For training. Fisher's directions were fitted on these very images, and flatter them.

        The noise stands in for augmentation, which cached features cannot have. It comes from
        the CPU, so that devices agree.
        """
        noise = torch.randn(len(projected), self.width - self.discriminant).to(projected.device)
        return projected + torch.cat(
            [-_SHARE_OF_OPTIMISM * self.optimism[labels], _NOISE * noise], 1
        )


class ResidualNeck(nn.Module):
    """Fisher's directions as they are, beside a hidden layer over the principal ones.

    The warm start fits the head to the first part. The rounds add what is not linear.
    """

    def __init__(self, projection: Projection, hidden_units: int) -> None:
        super().__init__()
        self._first = first = projection.discriminant
        principal = projection.width - first
        self.hidden: nn.Module = nn.Identity()
        if hidden_units:
            self.hidden = nn.Sequential(nn.Linear(principal, hidden_units), nn.ReLU())
        self.width = first + (hidden_units or principal)

    def forward(self, projected: Tensor) -> Tensor:
        discriminant, principal = projected[:, : self._first], projected[:, self._first :]
        return torch.cat([discriminant, self.hidden(principal)], dim=1)
