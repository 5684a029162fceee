"""Any timm model, as a function from pictures to one feature vector each."""

import logging
from itertools import chain
from pathlib import Path
from textwrap import shorten
from typing import Any, NamedTuple

import timm
import torch
from safetensors.torch import save
from timm.models import load_state_dict
from torch import Tensor, nn

from hyperderm.errors import InputError, suggestion
from hyperderm.network.batch import Batch
from hyperderm.network.blocks import block_features, block_maps, block_outputs, tap_blocks
from hyperderm.network.folding import folded_twin, spatial_mean
from hyperderm.settings import Architecture

# timm warns that a feature extractor leaves the pretrained classifier unused.
logging.getLogger("timm").setLevel(logging.ERROR)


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

    def __init__(self, architecture: Architecture, weights: str = "random") -> None:
        """`weights` is `pretrained`, `random` or the path of a file."""
        super().__init__()
        self.architecture = architecture
        self.model = _create(architecture, weights)
        if architecture.features == "blocks":
            tap_blocks(self.model)
        self._run = self.model.__call__
        config: Any = self.model.pretrained_cfg
        self.takes_crops = architecture.features != "flatten" and not config["fixed_input_size"]
        self.register_buffer("pixel_mean", 255 * torch.tensor(config["mean"]).view(-1, 1, 1))
        self.register_buffer("pixel_std", 255 * torch.tensor(config["std"]).view(-1, 1, 1))
        self.to(memory_format=torch.channels_last).eval()
        try:
            with torch.no_grad():
                maps = self.maps(self._blank_picture())
                self.width: int = self.pool(maps.pooled).shape[1]
                self.stage_widths = [each.shape[1] for each in maps.stages]
        except (RuntimeError, AssertionError) as error:
            raise InputError(
                f"{architecture.backbone} cannot take pictures of {architecture.image_size} pixels "
                f"({_first_line(error)}); set another image_size"
            ) from error

    def forward(self, batch: Batch, maps: Maps | None = None) -> Encoding:
        """`maps` are this batch's, if they are known already."""
        maps = maps or self.maps(batch.pictures)
        return Encoding(maps, self.pool(maps.pooled))

    def maps(self, pictures: Tensor) -> Maps:
        normal = (pictures - self.pixel_mean) / self.pixel_std
        with block_outputs() as blocks:
            output = self._run(normal.contiguous(memory_format=torch.channels_last))
        if isinstance(output, Tensor):  # a model that shows only its pooled output
            stages = [output[:, :, None, None]]
        elif getattr(self.model, "output_fmt", None) == "NHWC":
            stages = [each.permute(0, 3, 1, 2) for each in output]
        else:
            stages = list(output)
        if self.architecture.features in ("last", "flatten"):
            return Maps(stages, stages[-1:])
        is_blocks = self.architecture.features == "blocks"
        return Maps(stages, block_maps(blocks, stages) if is_blocks else stages)

    def pool(self, maps: list[Tensor]) -> Tensor:
        match self.architecture.features:
            case "blocks":
                return block_features(maps, self.architecture.most_features)
            case "flatten":
                return maps[-1].flatten(1).float()
            case _:
                return torch.cat([spatial_mean(each).float() for each in maps], dim=1)

    def weights_file(self) -> bytes:
        """The content of a `.safetensors` file that the setting `weights` takes."""
        # Copies, since the format holds neither shared tensors nor channels-last ones.
        state = self.model.state_dict().items()
        plain = torch.contiguous_format
        return save({name: each.clone(memory_format=plain) for name, each in state})

    def fold(self) -> None:
        """Run faster from now on, with BatchNorm frozen. Move to the device first."""
        self._run = folded_twin(self.model.eval(), self._blank_picture()).__call__

    def freeze(self, stages: int) -> None:
        """Train only what comes after the first `stages` stages, and feeds the features.

        timm's families name their layers in many ways, so autograd says what feeds what.
        """
        self.requires_grad_(True)
        with torch.enable_grad():
            maps = self.maps(self._blank_picture())
            trained = self._feeding(maps.pooled) - self._feeding(maps.stages[:stages])
        for parameter in self.parameters():
            parameter.requires_grad_(parameter in trained)

    def _feeding(self, maps: list[Tensor]) -> set[nn.Parameter]:
        if not maps:
            return set()
        parameters, totals = list(self.parameters()), [each.sum() for each in maps]
        slopes = torch.autograd.grad(totals, parameters, retain_graph=True, allow_unused=True)
        return {each for each, slope in zip(parameters, slopes, strict=True) if slope is not None}

    def _blank_picture(self) -> Tensor:
        return self.pixel_mean.new_zeros(1, 3, *self.architecture.image_size)


def _create(architecture: Architecture, weights: str) -> nn.Module:
    name = architecture.backbone
    _require_known(name)
    config = timm.get_pretrained_cfg(name)
    options = {"img_size": architecture.image_size} if config and config.fixed_input_size else {}
    is_file = weights not in ("pretrained", "random")
    if is_file and not Path(weights).is_file():
        raise InputError(f"weights: {weights} is not a file; give a file, or 'pretrained'")
    try:
        if is_file:
            return _from_file(name, options, weights)
        return _feature_extractor(name, options | {"pretrained": weights == "pretrained"})
    except Exception as error:  # the hub, safetensors and torch each raise their own kinds
        raise InputError(
            f"cannot load the weights of {name} ({_first_line(error)}); "
            f"download model.safetensors of timm/{name} from the Hugging Face hub, "
            "and give it with --set weights=FILE"
        ) from error


def _feature_extractor(name: str, options: dict[str, Any]) -> nn.Module:
    try:
        return timm.create_model(name, features_only=True, **options)
    except (RuntimeError, AttributeError):
        return timm.create_model(name, num_classes=0, **options)


def _from_file(name: str, options: dict[str, Any], file: str) -> nn.Module:
    """The file holds a whole classifier, or the feature extractor under its own key names."""
    model, state = _feature_extractor(name, options), load_state_dict(file)
    if _shapes(state) == _shapes(model.state_dict()):
        model.load_state_dict(state)
        return model
    overlay = {"file": file, "custom_load": False}
    options = options | {"pretrained": True, "pretrained_cfg_overlay": overlay}
    # Some feature extractors load loosely, and would stay random on another model's file.
    model, again = _feature_extractor(name, options), _feature_extractor(name, options)
    if not all(map(torch.equal, model.parameters(), again.parameters())):
        raise ValueError("the file lacks some of this model's layers")
    return model


def _shapes(state: dict[str, Any]) -> dict[str, object]:
    return {key: getattr(each, "shape", None) for key, each in state.items()}


def _require_known(name: str) -> None:
    known = timm.list_pretrained() if "." in name else timm.list_models()
    if name not in known:
        hint = suggestion(name, chain(timm.list_pretrained(), timm.list_models()))
        raise InputError(f"timm has no backbone '{name}'{hint}")


def _first_line(error: Exception) -> str:
    return shorten(str(error).strip().partition("\n")[0], 200) or type(error).__name__
