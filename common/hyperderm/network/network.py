"""Backbone, standardization and head, as one module."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from hyperderm.network.backbone import Backbone, BatchNorm, Maps
from hyperderm.network.batch import Batch
from hyperderm.network.correction import SiteCorrection
from hyperderm.network.details import DetailEvidence
from hyperderm.network.heads import create_head
from hyperderm.network.projection import Projection, ResidualNeck
from hyperderm.settings import Recipe
from hyperderm.taxonomy import Taxonomy


class Outputs(NamedTuple):
    """What a network makes of a batch, from the pictures up."""

    maps: Maps
    features: Tensor
    """N x width: the backbone's, standardized."""
    head_input: Tensor
    """The features after the projection and the neck."""
    logits: Tensor


class Network(nn.Module):
    feature_mean: Tensor
    feature_scale: Tensor

    def __init__(self, backbone: Backbone, taxonomy: Taxonomy) -> None:
        super().__init__()
        architecture, width = backbone.architecture, backbone.width
        self.backbone = backbone
        self.register_buffer("feature_mean", torch.zeros(width))
        self.register_buffer("feature_scale", torch.ones(width))
        self.projection: Projection | None = None
        self.neck: nn.Module
        if architecture.directions:
            self.projection = Projection(width, architecture.directions, len(taxonomy.classes))
            self.neck = ResidualNeck(self.projection, architecture.hidden_units)
            width = self.neck.width
        else:
            self.neck = nn.Sequential(nn.Dropout(architecture.dropout))
            if architecture.hidden_units:
                self.neck.extend([nn.Linear(width, architecture.hidden_units), nn.ReLU()])
                width = architecture.hidden_units
        self.head = create_head(width, architecture, taxonomy)
        details, classes = architecture.details, len(taxonomy.classes)
        self.evidence = DetailEvidence(details, classes) if details else None
        self.correction: SiteCorrection | None = None
        self.eval()

    def forward(self, batch: Batch, maps: Maps | None = None) -> Outputs:
        """The one way from a batch to its logits. Given its `maps`, it goes on from those.

        A frozen backbone's features are cached, and enter at the steps below.
        """
        maps, raw = self.backbone(batch, maps)
        features = self.standardize(raw)
        head_input, logits = self.classify(self.project(features))
        return Outputs(maps, features, head_input, self.add_details(logits, batch.details))

    def standardize(self, raw: Tensor) -> Tensor:
        return (raw - self.feature_mean) / self.feature_scale

    def project(self, features: Tensor) -> Tensor:
        projected: Tensor = self.projection(features) if self.projection else features
        return projected

    def classify(self, projected: Tensor) -> tuple[Tensor, Tensor]:
        """The head's input, and the logits of the picture alone, which are what rounds train."""
        if self.correction:
            projected = projected - self.correction.offset
        head_input = self.neck(projected)
        logits = self.head(head_input)
        return head_input, logits + self.correction(projected) if self.correction else logits

    def blank_correction(self) -> SiteCorrection:
        """One of the right shape that changes nothing."""
        width = self.projection.width if self.projection else len(self.feature_mean)
        return SiteCorrection(width, len(self.head.taxonomy.classes)).to(self.feature_mean.device)

    def add_details(self, logits: Tensor, details: Tensor | None) -> Tensor:
        """The logits that every answer and score rests on."""
        return logits + self.evidence(details) if self.evidence and details is not None else logits

    def input_weights(self, recipe: Recipe) -> list[Tensor]:
        """The matrices through which alone the features reach the logits, if they are known."""
        layers = () if self.projection else self.neck.children()
        hidden: list[Tensor] = [each.weight for each in layers if isinstance(each, nn.Linear)]
        return hidden or self.head.input_weights(recipe)

    def head_parameters(self) -> list[nn.Parameter]:
        """What is trained above the backbone."""
        return trainable([*self.neck.parameters(), *self.head.parameters()])

    def freeze(self, recipe: Recipe) -> None:
        """Mark what the recipe trains. Server and sites must agree: it orders the flat weights."""
        self.eval()
        if recipe.backbone_lr:
            self.backbone.freeze(recipe.frozen_stages)
        else:
            self.backbone.requires_grad_(False)
        norms = self.backbone.batch_norms()
        for layer in self.backbone.modules():
            is_norm = layer in norms
            is_depthwise = isinstance(layer, nn.Conv2d) and 1 < layer.groups == layer.in_channels
            if (is_norm and recipe.freeze_batch_norm) or (is_depthwise and recipe.freeze_depthwise):
                layer.requires_grad_(False)

    def learning_batch_norms(self) -> list[BatchNorm]:
        """The BatchNorm layers whose running statistics follow the training data."""
        in_backbone = self.backbone.batch_norms()
        in_head = [each for each in self.head.modules() if isinstance(each, BatchNorm)]
        return [*(each for each in in_backbone if trainable(each.parameters())), *in_head]


def trainable(parameters: Iterable[nn.Parameter]) -> list[nn.Parameter]:
    return [parameter for parameter in parameters if parameter.requires_grad]
