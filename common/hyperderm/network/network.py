"""Backbone, standardization and head, as one module."""

from collections.abc import Iterable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from hyperderm.network.backbone import Backbone
from hyperderm.network.heads import create_head
from hyperderm.settings import Recipe
from hyperderm.taxonomy import Taxonomy


class Network(nn.Module):
    feature_mean: Tensor
    feature_scale: Tensor

    def __init__(self, backbone: Backbone, taxonomy: Taxonomy) -> None:
        super().__init__()
        architecture, width = backbone.architecture, backbone.width
        self.backbone = backbone
        self.register_buffer("feature_mean", torch.zeros(width))
        self.register_buffer("feature_scale", torch.ones(width))
        self.neck = nn.Sequential(nn.Dropout(architecture.dropout))
        if architecture.hidden_units:
            self.neck.extend([nn.Linear(width, architecture.hidden_units), nn.ReLU()])
        self.head = create_head(architecture.hidden_units or width, architecture, taxonomy)
        self.eval()

    def forward(self, pictures: Tensor) -> Tensor:
        """Logits of pictures given as N x 3 x H x W, from 0 to 255."""
        return self.classify(self.backbone(pictures))

    def classify(self, features: Tensor) -> Tensor:
        logits: Tensor = self.head(self.head_input(features))
        return logits

    def head_input(self, features: Tensor) -> Tensor:
        hidden: Tensor = self.neck(self.standardize(features))
        return hidden

    def standardize(self, features: Tensor) -> Tensor:
        return (features - self.feature_mean) / self.feature_scale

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
        for layer in self.backbone.modules():
            is_norm = isinstance(layer, nn.BatchNorm2d)
            is_depthwise = isinstance(layer, nn.Conv2d) and 1 < layer.groups == layer.in_channels
            if (is_norm and recipe.freeze_batch_norm) or (is_depthwise and recipe.freeze_depthwise):
                layer.requires_grad_(False)

    def learning_batch_norms(self) -> list[nn.BatchNorm2d]:
        """The BatchNorm layers whose running statistics follow the training data."""
        return [
            layer
            for layer in self.modules()
            if isinstance(layer, nn.BatchNorm2d) and trainable(layer.parameters())
        ]


def trainable(parameters: Iterable[nn.Parameter]) -> list[nn.Parameter]:
    return [parameter for parameter in parameters if parameter.requires_grad]


def to_tensor(pictures: NDArray[np.uint8], device: torch.device) -> Tensor:
    """N x H x W x 3 bytes as the network's input. The bytes, not the floats, go to the GPU."""
    return torch.from_numpy(pictures).to(device).permute(0, 3, 1, 2).float()
