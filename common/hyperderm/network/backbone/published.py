"""A timm model on the Hugging Face hub or in a folder. Only the server reads either."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import timm
from pydantic import ValidationError
from timm.models import PretrainedCfg, load_model_config_from_hf, load_state_dict_from_hf
from timm.models._hub import load_model_config_from_path

from hyperderm.errors import InputError, first_line
from hyperderm.network.backbone.weights import State, as_safetensors, read_state
from hyperderm.settings.backbones import HUB, BackboneConfig
from hyperderm.storage.files import write_atomically

_WEIGHTS_FILES = ("model.safetensors", "pytorch_model.bin")


def published_config(backbone: str) -> BackboneConfig:
    with _reading(backbone):
        if backbone.startswith(HUB):
            config, name, arguments = load_model_config_from_hf(backbone.removeprefix(HUB))
        else:
            config, name, arguments = load_model_config_from_path(backbone)
    if not timm.is_model(str(name)):
        raise InputError(f"{backbone} is a '{name}', which this timm lacks; upgrade timm")
    arguments.pop("num_classes", None)  # the classifier is not used
    try:
        return BackboneConfig(
            architecture=name,
            mean=config.get("mean", PretrainedCfg.mean),
            std=config.get("std", PretrainedCfg.std),
            model_args=arguments,
        )
    except ValidationError as error:
        problem = error.errors()[0]
        reason = problem["msg"].removeprefix("Value error, ")
        raise InputError(f"{problem['loc'][0]} in {backbone}'s config.json: {reason}") from None


def published_weights(backbone: str) -> State:
    with _reading(backbone):
        if backbone.startswith(HUB):
            return dict(load_state_dict_from_hf(backbone.removeprefix(HUB)))
        for name in _WEIGHTS_FILES:
            if (file := Path(backbone, name)).is_file():
                return read_state(file)
        raise FileNotFoundError(f"it holds no {' or '.join(_WEIGHTS_FILES)}")


def copy_weights(backbone: str, file: Path) -> None:
    write_atomically(file, as_safetensors(published_weights(backbone)))


@contextmanager
def _reading(backbone: str) -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise InputError(
            f"the config.json of {backbone} has no {error}, so it is not timm's; "
            "a model of another library needs a plug-in backbone"
        ) from error
    except Exception as error:  # the hub, json, safetensors and torch each raise their own kinds
        raise InputError(
            f"cannot read the backbone {backbone} ({first_line(error)}); give {HUB}OWNER/NAME, "
            "or a folder with a timm model's config.json and model.safetensors"
        ) from error
