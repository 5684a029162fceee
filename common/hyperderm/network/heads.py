"""The rows of Yu's Table 1. A head turns features into logits and knows its own loss."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, one_hot

from hyperderm.network.geometry import (
    ball_distances,
    clip_norm,
    mobius_linear,
    squared_gaps,
    to_ball,
)
from hyperderm.network.losses import distortion_loss, soft_labels
from hyperderm.plugins import HEADS
from hyperderm.settings import Architecture, Recipe
from hyperderm.taxonomy import Taxonomy


class Head(nn.Module):
    target_distances: Tensor
    """Between classes: the tree's (LCD), unless the server replaces them with learned ones."""

    def __init__(self, taxonomy: Taxonomy) -> None:
        super().__init__()
        self.register_buffer("target_distances", torch.tensor(taxonomy.distances()).float())

    def loss(
        self, features: Tensor, labels: Tensor, adjustment: Tensor, recipe: Recipe
    ) -> tuple[Tensor, Tensor]:
        """The training loss and the logits. `adjustment` is added to the logits in the loss."""
        logits = self(features)
        return cross_entropy(logits + adjustment, labels), logits


@HEADS.register("linear")
class LinearHead(Head):
    """The plain CNN."""

    def __init__(self, width: int, architecture: Architecture, taxonomy: Taxonomy) -> None:
        super().__init__(taxonomy)
        self.linear = nn.Linear(width, len(taxonomy.classes))

    def forward(self, features: Tensor) -> Tensor:
        logits: Tensor = self.linear(features)
        return logits


@HEADS.register("soft_labels")
class SoftLabelHead(LinearHead):
    """Bertinetto 2020: the target gives some weight to the true class's relatives."""

    def loss(
        self, features: Tensor, labels: Tensor, adjustment: Tensor, recipe: Recipe
    ) -> tuple[Tensor, Tensor]:
        logits = self(features)
        targets = soft_labels(self.target_distances, recipe.soft_label_beta)[labels]
        return cross_entropy(logits + adjustment, targets), logits


@HEADS.register("multi_branch")
class MultiBranchHead(LinearHead):
    """A classifier for each level of the tree. A shallow leaf stands for itself lower down."""

    ancestors: Tensor

    def __init__(self, width: int, architecture: Architecture, taxonomy: Taxonomy) -> None:
        super().__init__(width, architecture, taxonomy)
        levels = []
        for depth in range(1, max(map(len, taxonomy.paths))):
            numbers: dict[tuple[str, ...], int] = {}
            levels.append([numbers.setdefault(p[:depth], len(numbers)) for p in taxonomy.paths])
        self.branches = nn.ModuleList(nn.Linear(width, max(level) + 1) for level in levels)
        self.register_buffer("ancestors", torch.tensor(levels), persistent=False)

    def loss(
        self, features: Tensor, labels: Tensor, adjustment: Tensor, recipe: Recipe
    ) -> tuple[Tensor, Tensor]:
        total, logits = super().loss(features, labels, adjustment, recipe)
        for branch, ancestor in zip(self.branches, self.ancestors, strict=True):
            members = one_hot(ancestor).float()
            node_adjustment = (adjustment.exp() @ members / members.sum(0)).log()
            total = total + cross_entropy(branch(features) + node_adjustment, ancestor[labels])
        return total, logits


class PrototypeHead(Head):
    """Logits are minus the distances to a learned point for each class (Yu's Eqs. 5 and 7)."""

    def __init__(self, width: int, architecture: Architecture, taxonomy: Taxonomy) -> None:
        super().__init__(taxonomy)
        self.temperature = architecture.temperature
        self.feature_scale: float = width**-0.5  # standardized features then have a norm near 1
        shaped = architecture.method in ("hyperbolic_lcd", "hyperbolic_hcd", "euclidean")
        self.follows_tree = shaped and not taxonomy.is_flat
        dimension = architecture.dimension
        spread = dimension**-0.5
        self.weight = nn.Parameter(0.4 * spread * torch.randn(dimension, width))
        # Tangent vectors at the origin stay valid under any averaging or server optimizer.
        self.prototypes = nn.Parameter(
            0.16 * spread * torch.randn(len(taxonomy.classes), dimension)
        )

    def embed(self, features: Tensor) -> Tensor:
        raise NotImplementedError

    def prototype_points(self) -> Tensor:
        raise NotImplementedError

    def distances(self, left: Tensor, right: Tensor) -> Tensor:
        raise NotImplementedError

    def prototype_distances(self) -> Tensor:
        points = self.prototype_points()
        return self.distances(points, points)

    def forward(self, features: Tensor) -> Tensor:
        return -self.distances(self.embed(features), self.prototype_points()) / self.temperature

    def loss(
        self, features: Tensor, labels: Tensor, adjustment: Tensor, recipe: Recipe
    ) -> tuple[Tensor, Tensor]:
        total, logits = super().loss(features, labels, adjustment, recipe)
        if self.follows_tree:  # Eq. 11
            shaping = distortion_loss(self.prototype_distances(), self.target_distances)
            total = total + recipe.distortion_weight * shaping
        return total, logits


@HEADS.register("euclidean")
class EuclideanHead(PrototypeHead):
    """Garnot and Landrieu 2021. Distances are doubled, as the ball's are near its origin."""

    def embed(self, features: Tensor) -> Tensor:
        return features * self.feature_scale @ self.weight.T

    def prototype_points(self) -> Tensor:
        return self.prototypes

    def distances(self, left: Tensor, right: Tensor) -> Tensor:
        return 2 * squared_gaps(left, right).sqrt()


@HEADS.register("hyperbolic_fixed")
@HEADS.register("hyperbolic_flat")
@HEADS.register("hyperbolic_hcd")
@HEADS.register("hyperbolic_lcd")
class HyperbolicHead(PrototypeHead):
    """Yu 2022: exponential map, Möbius bias and linear layer, prototypes in the Poincaré ball."""

    def __init__(self, width: int, architecture: Architecture, taxonomy: Taxonomy) -> None:
        super().__init__(width, architecture, taxonomy)
        self.curvature = architecture.curvature
        # A longer feature would land on the rim, where float32 has no radial gradient.
        self.longest_feature: float = architecture.feature_clip / self.curvature**0.5
        self.bias = nn.Parameter(torch.zeros(width))
        self.prototypes.requires_grad_(architecture.method != "hyperbolic_fixed")

    def embed(self, features: Tensor) -> Tensor:
        tangents = clip_norm(features * self.feature_scale, self.longest_feature)
        bias = to_ball(self.bias * self.feature_scale, self.curvature)
        return mobius_linear(to_ball(tangents, self.curvature), self.weight, bias, self.curvature)

    def prototype_points(self) -> Tensor:
        return to_ball(self.prototypes, self.curvature)

    def distances(self, left: Tensor, right: Tensor) -> Tensor:
        return ball_distances(left, right, self.curvature)


def create_head(width: int, architecture: Architecture, taxonomy: Taxonomy) -> Head:
    kind: Callable[..., Head] = HEADS[architecture.method]
    return kind(width, architecture, taxonomy)
