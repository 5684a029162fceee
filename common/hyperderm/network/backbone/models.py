"""The module that a backbone's name stands for, with its starting weights."""

import logging
from collections.abc import Callable
from functools import partial
from itertools import chain
from pathlib import Path
from textwrap import shorten
from typing import Any, NamedTuple

import timm
import torch
from timm.models import PretrainedCfg
from torch import nn

from hyperderm.errors import InputError, first_line, suggestion
from hyperderm.network.backbone.side_by_side import SideBySide
from hyperderm.network.backbone.weights import State, read_state
from hyperderm.plugins import BACKBONES, NotInstalled
from hyperderm.settings import Architecture

# timm warns that a feature extractor leaves the pretrained classifier unused.
logging.getLogger("timm").setLevel(logging.ERROR)

Weights = str | State
"""`pretrained`, `random`, the path of a file, or a file's content."""


class Model(NamedTuple):
    module: nn.Module
    mean: tuple[float, ...]
    std: tuple[float, ...]
    takes_any_size: bool
    is_timm: bool


def create_model(architecture: Architecture, weights: Weights) -> Model:
    if isinstance(weights, str) and weights not in ("pretrained", "random"):
        weights = _read(Path(weights))
    if "+" in architecture.backbone:
        return _side_by_side(architecture, weights)
    is_plugin = architecture.backbone in BACKBONES
    return (_plugin if is_plugin else _timm_model)(architecture, weights)


def _read(file: Path) -> State:
    if not file.is_file():
        raise InputError(f"weights: {file} is not a file; give a file, or 'pretrained'")
    try:
        return read_state(file)
    except Exception as error:  # safetensors, pickle and torch each raise their own kinds
        raise InputError(f"{file} is no file of weights ({first_line(error)})") from error


def _plugin(architecture: Architecture, weights: Weights) -> Model:
    name = architecture.backbone
    if timm.is_model(name):  # a model file would mean one thing here and another elsewhere
        raise InputError(f"timm has a backbone named '{name}' too; give the plug-in another name")
    module = BACKBONES[name](architecture)
    if not isinstance(module, nn.Module):
        raise InputError(f"the backbone '{name}' must be a subclass of torch.nn.Module")
    if weights == "pretrained" and (load := getattr(module, "load_pretrained", None)):
        load()
    elif isinstance(weights, dict):
        _load(module, weights, name)
    mean, std = (getattr(module, key, getattr(PretrainedCfg, key)) for key in ("mean", "std"))
    return Model(module, mean, std, getattr(module, "takes_any_size", False), is_timm=False)


def _side_by_side(architecture: Architecture, weights: Weights) -> Model:
    """A file of weights is of them all together, as a site keeps it."""
    each_weights = "random" if isinstance(weights, dict) else weights
    names = architecture.backbone.split("+")
    models = [_timm_model(architecture.changed(backbone=name), each_weights) for name in names]
    modules, means, stds, takes_any_size, _ = zip(*models, strict=True)
    module = SideBySide(modules, means, stds)
    if isinstance(weights, dict):
        _load(module, weights, architecture.backbone)
    return Model(module, (0.0,) * 3, (1.0,) * 3, all(takes_any_size), is_timm=True)


def _load(module: nn.Module, state: State, name: str) -> None:
    try:
        module.load_state_dict(state)
    except RuntimeError as error:
        found = shorten(str(error).partition("\n")[2], 200)  # the first line says nothing
        raise InputError(f"the file of weights does not fit {name}: {found}") from error


def _timm_model(architecture: Architecture, weights: Weights) -> Model:
    name, published = architecture.backbone, architecture.backbone_config
    _require_known(name)
    options: dict[str, Any] = dict(published.model_args) if published else {}
    default = timm.get_pretrained_cfg(name)
    if default and default.fixed_input_size:
        options["img_size"] = architecture.image_size
    try:
        if isinstance(weights, dict):
            module = _loaded(name, options, weights)
        else:
            module = _feature_extractor(name, options | {"pretrained": weights == "pretrained"})
    except Exception as error:  # the hub, safetensors and torch each raise their own kinds
        if published:
            raise InputError(
                f"cannot make a {name} of that config.json and those weights ({first_line(error)})"
            ) from error
        raise InputError(
            f"cannot load the weights of {name} ({first_line(error)}); "
            f"download model.safetensors of timm/{name} from the Hugging Face hub, "
            "and give it with --set weights=FILE"
        ) from error
    config: Any = module.pretrained_cfg
    mean, std = (published.mean, published.std) if published else (config["mean"], config["std"])
    return Model(module, mean, std, not config["fixed_input_size"], is_timm=True)


def _feature_extractor(name: str, options: dict[str, Any]) -> nn.Module:
    create: Callable[..., nn.Module] = partial(timm.create_model, name, **options)
    try:
        return create(features_only=True)
    except (RuntimeError, AttributeError):
        return create(num_classes=0)


def _loaded(name: str, options: dict[str, Any], state: State) -> nn.Module:
    """`state` is of a whole classifier, or of the feature extractor under its own key names."""
    if not state:  # timm would go on to download some
        raise ValueError("the file is empty")
    module = _feature_extractor(name, options)
    shapes = _shapes(module.state_dict())
    if _shapes(state) == shapes:
        module.load_state_dict(state)
        return module

    config: Any = timm.get_pretrained_cfg(name)
    if config and not config.num_classes:  # timm expects no classifier then, and would refuse one
        named = config.classifier or ()
        heads = tuple(f"{each}." for each in ([named] if isinstance(named, str) else named))
        state = {key: each for key, each in state.items() if not key.startswith(heads)}

    def load() -> nn.Module:
        overlay = {"state_dict": dict(state), "custom_load": False}
        source = {"pretrained": True, "pretrained_cfg_overlay": overlay}
        return _feature_extractor(name, options | source)

    # Some feature extractors load loosely, and would stay random on another model's file.
    module = load()
    is_whole = all(map(torch.equal, module.parameters(), load().parameters()))
    if not is_whole or _shapes(module.state_dict()) != shapes:
        raise ValueError("the file lacks some of this model's layers")
    return module


def _shapes(state: State) -> dict[str, object]:
    return {key: getattr(each, "shape", None) for key, each in state.items()}


def _require_known(name: str) -> None:
    known = timm.list_pretrained() if "." in name else timm.list_models()
    if name not in known:
        names = chain(BACKBONES.names(), timm.list_pretrained(), timm.list_models())
        hint = f"; write the folder as ./{name}" if Path(name).is_dir() else suggestion(name, names)
        raise NotInstalled(f"neither timm nor a plug-in here has a backbone '{name}'{hint}")
