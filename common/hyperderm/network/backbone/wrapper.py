"""Any timm model or plug-in, as a function from pictures to one feature vector each."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from hyperderm.errors import InputError, first_line
from hyperderm.network.backbone.blocks import (
    block_features,
    block_maps,
    block_means,
    block_outputs,
    tap_blocks,
)
from hyperderm.network.backbone.folding import folded_twin, frozen_twin, spatial_mean
from hyperderm.network.backbone.models import Weights, create_model
from hyperderm.network.backbone.pose import Pose
from hyperderm.network.backbone.side_by_side import as_stages
from hyperderm.network.backbone.weights import as_safetensors
from hyperderm.network.batch import Batch
from hyperderm.settings import Architecture

BatchNorm = nn.BatchNorm1d | nn.BatchNorm2d


class Maps(NamedTuple):
    """What a backbone makes of pictures. Each map is N x C x H x W."""

    stages: list[Tensor]
    pooled: list[Tensor]
    """Those that the features are taken from."""


class Encoding(NamedTuple):
    maps: Maps
    features: Tensor
    """N x width, in float32."""


class Backbone(nn.Module):
    pixel_mean: Tensor
    pixel_std: Tensor

    def __init__(self, architecture: Architecture, weights: Weights = "random") -> None:
        super().__init__()
        made = create_model(architecture, weights)
        self.architecture, self.model, self._is_timm = architecture, made.module, made.is_timm
        self._pooling = architecture.features
        if self._pools_blocks:
            tap_blocks(self.model)
        self._run, self._dtype = self.model.__call__, torch.float32
        self.takes_crops = self._pooling != "flatten" and made.takes_any_size
        self.register_buffer("pixel_mean", 255 * torch.tensor(made.mean).view(-1, 1, 1))
        self.register_buffer("pixel_std", 255 * torch.tensor(made.std).view(-1, 1, 1))
        # A plug-in is run as it was written: `view` fails on channels-last tensors.
        self._layout = torch.channels_last if made.is_timm else torch.contiguous_format
        self._trainable = [each for each in self.parameters() if made.is_timm or each.requires_grad]
        if made.is_timm:
            self.to(memory_format=self._layout)
        self.eval()
        try:
            with torch.no_grad():
                maps = self.maps(self._blank_picture())
                has_places = any(each.shape[2:].numel() > 1 for each in maps.pooled)
                if self._pools_blocks and not (made.is_timm or has_places):
                    self._pooling = "stages"  # a plug-in's own feature vector is taken whole
                    maps = self.maps(self._blank_picture())
                self.width: int = self.pool(maps.pooled).shape[1]
                self.stage_widths = [each.shape[1] for each in maps.stages]
        except (RuntimeError, AssertionError) as error:
            raise InputError(
                f"{architecture.backbone} cannot take pictures of {architecture.image_size} pixels "
                f"({first_line(error)}); set another image_size"
            ) from error

    def forward(self, batch: Batch, maps: Maps | None = None) -> Encoding:
        """`maps` are this batch's, if they are known already."""
        maps = maps or self.maps(batch.pictures)
        return Encoding(maps, self.pool(maps.pooled))

    def maps(self, pictures: Tensor) -> Maps:
        """In the canonical pose, if the architecture has one."""
        if self.architecture.canonical_pose:
            pictures = Pose.of(pictures).apply(pictures)
        normal = ((pictures - self.pixel_mean) / self.pixel_std).to(self._dtype)
        with block_outputs() as blocks:
            output = self._run(normal.contiguous(memory_format=self._layout))
        stages = self._as_maps(output if isinstance(output, list | tuple) else [output])
        if self._pooling in ("last", "flatten"):
            return Maps(stages, stages[-1:])
        return Maps(stages, block_maps(blocks, stages) if self._pools_blocks else stages)

    @property
    def _pools_blocks(self) -> bool:
        return self._pooling in ("block_means", "blocks")

    def _as_maps(self, outputs: Sequence[Tensor]) -> list[Tensor]:
        if not outputs or any(getattr(each, "ndim", 0) not in (2, 4) for each in outputs):
            found = [tuple(x.shape) if isinstance(x, Tensor) else type(x).__name__ for x in outputs]
            raise InputError(
                f"{self.architecture.backbone} must return N x C features, N x C x H x W maps, "
                f"or a list of those; for one picture it returned {found}"
            )
        return as_stages(self.model, outputs)

    def pool(self, maps: list[Tensor]) -> Tensor:
        match self._pooling:
            case "block_means":
                return block_means(maps, self.architecture.most_features)
            case "blocks":
                return block_features(maps, self.architecture.most_features)
            case "flatten":
                return maps[-1].flatten(1).float()
            case _:
                return torch.cat([spatial_mean(each).float() for each in maps], dim=1)

    def batch_norms(self) -> list[BatchNorm]:
        """timm's 1-d layers keep their statistics: stored checkpoints are laid out without them."""
        layers = [each for each in self.modules() if isinstance(each, BatchNorm)]
        return [each for each in layers if isinstance(each, nn.BatchNorm2d) or not self._is_timm]

    def weights_file(self) -> bytes:
        """The content of a `.safetensors` file that the setting `weights` takes."""
        return as_safetensors(self.model.state_dict())

    def fold(self) -> None:
        """Run faster from now on, with BatchNorm frozen. Move to the device first."""
        if self._is_timm:
            self._run = folded_twin(self.model.eval(), self._blank_picture()).__call__

    def settle(self, dtype: torch.dtype = torch.float32) -> None:
        """Run faster still, on a copy of the present weights. Move to the device first."""
        if self._is_timm:
            twin = frozen_twin(self.model.eval(), self._blank_picture(), dtype)
            self._run, self._dtype = twin.__call__, dtype

    def freeze(self, stages: int) -> None:
        """Train only what comes after the first `stages` stages, and feeds the features.

        timm's families name their layers in many ways, so autograd says what feeds what.
        """
        for parameter in self._trainable:
            parameter.requires_grad_(True)
        with torch.enable_grad():
            maps = self.maps(self._blank_picture())
            trained = self._feeding(maps.pooled) - self._feeding(maps.stages[:stages])
        for parameter in self.parameters():
            parameter.requires_grad_(parameter in trained)

    def _feeding(self, maps: list[Tensor]) -> set[nn.Parameter]:
        parameters, totals = self._trainable, [each.sum() for each in maps if each.requires_grad]
        if not totals:
            return set()
        slopes = torch.autograd.grad(totals, parameters, retain_graph=True, allow_unused=True)
        return {each for each, slope in zip(parameters, slopes, strict=True) if slope is not None}

    def _blank_picture(self) -> Tensor:
        return self.pixel_mean.new_zeros(1, 3, *self.architecture.image_size)
