"""What `backbone` may name, and what is kept of a model on the hub or in a folder."""

import re
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, JsonValue, PositiveFloat, field_validator

NAME = r"^\w+(\.[\w-]+)?(\+\w+(\.[\w-]+)?){0,3}$"
HUB, FOLDER = "hf-hub:", "local-dir:"

# How the arguments of timm's loader begin. They name files, downloads and classes.
_LOADER_ARGUMENT = re.compile(
    "pretrained|checkpoint_path|cache_dir|pruned|variant|model_|kwargs_filter|feature_cfg"
)
_WORD = re.compile(r"[\w-]{0,64}")


def is_folder(backbone: object) -> bool:
    """A folder is written with a slash, or with timm's prefix. Anything else is a name."""
    text = str(backbone)
    return not text.startswith(HUB) and ("/" in text or text.startswith((FOLDER, ".", "~")))


def is_published(backbone: str) -> bool:
    """Whether it is a `config.json` and its weights, which only the server reads."""
    return backbone.startswith(HUB) or is_folder(backbone)


class BackboneConfig(BaseModel):
    """All of a `config.json` that shapes the model. Sites are sent it, so it can name no file."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    architecture: Annotated[str, Field(pattern=NAME)]
    mean: tuple[float, float, float]
    std: tuple[PositiveFloat, PositiveFloat, PositiveFloat]
    model_args: dict[str, JsonValue] = {}

    @field_validator("model_args")
    @classmethod
    def _require_plain(cls, arguments: dict[str, JsonValue]) -> dict[str, JsonValue]:
        for key, value in arguments.items():
            if not _is_plain({key: value}):
                raise ValueError(f"the argument '{key}' must describe the model in plain words")
        return arguments

    def __hash__(self) -> int:
        return hash((self.architecture, self.mean, self.std))


def _is_plain(value: JsonValue) -> bool:
    if isinstance(value, dict):
        return not any(map(_LOADER_ARGUMENT.match, value)) and _is_plain([*value, *value.values()])
    if isinstance(value, list):
        return all(map(_is_plain, value))
    return not isinstance(value, str) or bool(_WORD.fullmatch(value))
