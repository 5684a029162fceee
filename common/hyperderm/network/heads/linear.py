"""The rows of Yu's Table 1 that classify with one linear layer."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, one_hot

from hyperderm.network.heads.base import Head, LossInputs
from hyperderm.network.losses import soft_labels
from hyperderm.plugins import HEADS, LOSS_ONLY, PluginSettings
from hyperderm.settings import Architecture, Recipe
from hyperderm.taxonomy import Taxonomy


@HEADS.register("linear")
class LinearHead(Head):
    """The plain CNN."""

    def __init__(self, width: int, architecture: Architecture, taxonomy: Taxonomy) -> None:
        super().__init__(width, architecture, taxonomy)
        self.linear = nn.Linear(width, len(taxonomy.classes))

    def forward(self, features: Tensor) -> Tensor:
        logits: Tensor = self.linear(features)
        return logits


@HEADS.register("soft_labels")
class SoftLabelHead(LinearHead):
    """Bertinetto 2020: the target gives some weight to the true class's relatives."""

    class Settings(PluginSettings):
        soft_label_beta: Annotated[float, LOSS_ONLY] = Field(10.0, gt=0)
        """Larger is closer to one-hot."""

    def loss(self, batch: LossInputs, recipe: Recipe) -> Tensor:
        beta = SoftLabelHead.Settings.of(recipe).soft_label_beta
        targets = soft_labels(self.target_distances, beta)[batch.labels]
        return cross_entropy(batch.adjusted_logits, targets)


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

    def loss(self, batch: LossInputs, recipe: Recipe) -> Tensor:
        total = super().loss(batch, recipe)
        for branch, ancestor in zip(self.branches, self.ancestors, strict=True):
            members = one_hot(ancestor).float()
            adjustment = (batch.adjustment.exp() @ members / members.sum(0)).log()
            logits = branch(batch.features) + adjustment
            total = total + cross_entropy(logits, ancestor[batch.labels])
        return total
