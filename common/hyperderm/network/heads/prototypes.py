"""Heads whose logits are minus the distances to a point for each class (Yu's Eqs. 5 and 7)."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from hyperderm.network.geometry import Prototypes
from hyperderm.network.heads.base import Head
from hyperderm.network.losses import distortion_loss
from hyperderm.plugins import HEADS, LOSS_ONLY, PluginSettings
from hyperderm.settings import Architecture, Recipe
from hyperderm.taxonomy import Taxonomy


@HEADS.register("euclidean")
class PrototypeHead(Head):
    """Garnot and Landrieu 2021: prototypes in flat space, arranged like the tree."""

    class Settings(PluginSettings):
        dimension: int = Field(64, ge=2, le=2048)
        """Of the space that prototypes live in."""
        temperature: float = Field(0.1, gt=0)
        """Distances are divided by this to give logits."""
        distortion_weight: Annotated[float, LOSS_ONLY] = Field(1.0, ge=0)
        """Of the distortion loss."""

    curvature = 0.0
    follows_tree = True
    """Whether the loss has the distortion term."""

    def __init__(self, width: int, architecture: Architecture, taxonomy: Taxonomy) -> None:
        super().__init__(width, architecture, taxonomy)
        own = PrototypeHead.Settings.of(architecture)
        self.temperature, dimension = own.temperature, own.dimension
        self.feature_scale: float = width**-0.5  # standardized features then have a norm near 1
        spread = dimension**-0.5
        self.weight = nn.Parameter(0.4 * spread * torch.randn(dimension, width))
        # Tangent vectors at the origin stay valid under any averaging or server optimizer.
        self.prototypes = nn.Parameter(
            0.16 * spread * torch.randn(len(taxonomy.classes), dimension)
        )

    def embed(self, features: Tensor) -> Tensor:
        return features * self.feature_scale @ self.weight.T

    def forward(self, features: Tensor) -> Tensor:
        return -self.class_prototypes().distances_from(self.embed(features)) / self.temperature

    def penalty(self, recipe: Recipe) -> Tensor | float:
        """The distortion loss, as in Yu's Eq. 11."""
        if not self.follows_tree or self.taxonomy.is_flat:
            return 0
        distances = self.class_prototypes().distances()
        weight = PrototypeHead.Settings.of(recipe).distortion_weight
        return weight * distortion_loss(distances, self.target_distances)

    def input_weights(self, recipe: Recipe) -> list[Tensor]:
        return [self.weight]

    def class_prototypes(self) -> Prototypes:
        return Prototypes(self.prototypes, self.curvature)
