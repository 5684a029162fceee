"""Yu 2022: prototypes in the Poincaré ball, and the paper's three variants."""

import torch
from pydantic import Field
from torch import Tensor, nn

from hyperderm.network.geometry import ball_distances, clip_norm, mobius_linear, to_ball, traced
from hyperderm.network.heads.entailment_cones import embed_leaves
from hyperderm.network.heads.prototypes import PrototypeHead
from hyperderm.plugins import HEADS
from hyperderm.settings import Architecture
from hyperderm.taxonomy import Taxonomy
from hyperderm.training.seeds import derive_seed


@HEADS.register("hyperbolic_lcd")
class HyperbolicHead(PrototypeHead):
    """Exponential map, Möbius bias and linear layer. The prototypes follow the tree's LCD."""

    class Settings(PrototypeHead.Settings):
        curvature: float = Field(0.1, ge=1e-4, le=10)
        """c of the Poincaré ball."""
        feature_clip: float = Field(2.0, gt=0, le=3)
        """The largest norm of a feature before the exponential map, in units of 1/√c."""

    def __init__(self, width: int, architecture: Architecture, taxonomy: Taxonomy) -> None:
        super().__init__(width, architecture, taxonomy)
        own = HyperbolicHead.Settings.of(architecture)
        self.curvature = own.curvature
        # A longer feature would land on the rim, where float32 has no radial gradient.
        self.longest_feature: float = own.feature_clip / self.curvature**0.5
        self.bias = nn.Parameter(torch.zeros(width))

    def embed(self, features: Tensor) -> Tensor:
        tangents = clip_norm(features * self.feature_scale, self.longest_feature)
        bias = to_ball(self.bias * self.feature_scale, self.curvature)
        return mobius_linear(to_ball(tangents, self.curvature), self.weight, bias, self.curvature)

    def begin_fit(self) -> list[Tensor]:
        """The bias is a point among the real features. At zero, they meet only `weight`."""
        return [self.bias]

    def exportable(self, example: Tensor) -> nn.Module:
        return traced(self, example)


@HEADS.register("hyperbolic_flat")
class NoHierarchyHead(HyperbolicHead):
    follows_tree, unused_settings = False, ("distortion_weight",)


@HEADS.register("hyperbolic_hcd")
class HcdHead(HyperbolicHead):
    """The prototypes follow the distances between the leaves of entailment cones."""

    def initialize(self, seed: int) -> None:
        dimension = self.prototypes.shape[1]
        self._follow(embed_leaves(self.taxonomy, dimension, derive_seed(seed, "cones")))

    def _follow(self, leaves: Tensor) -> None:
        self.target_distances.copy_(ball_distances(leaves, leaves, 1).clamp_min(1e-3))


@HEADS.register("hyperbolic_fixed")
class FixedPrototypeHead(HcdHead):
    """The prototypes are those leaves, and are not trained."""

    follows_tree, unused_settings = False, ("distortion_weight",)

    def __init__(self, width: int, architecture: Architecture, taxonomy: Taxonomy) -> None:
        super().__init__(width, architecture, taxonomy)
        self.prototypes.requires_grad_(False)

    def _follow(self, leaves: Tensor) -> None:
        super()._follow(leaves)
        radii = leaves.norm(dim=1, keepdim=True)
        self.prototypes.copy_(leaves / radii * radii.atanh() / self.curvature**0.5)
