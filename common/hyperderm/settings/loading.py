"""Settings from a file or preset, then `--set`, then flags; and back to a file."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, get_origin

import yaml
from pydantic import ValidationError

from hyperderm.errors import InputError, suggestion
from hyperderm.plugins import HEADS, STRATEGIES
from hyperderm.settings.backbones import FOLDER, is_folder
from hyperderm.settings.migration import migrated
from hyperderm.settings.plugin_keys import checked_plugin_values, departures
from hyperderm.settings.schema import Architecture, Settings, SettingsGroup
from hyperderm.storage.text_files import parse_yaml, read_yaml

PRESETS = Path(__file__).with_name("presets")
PATH_KEYS = ("data", "taxonomy", "images", "start_from", "weights")
NAMED_WEIGHTS = ("pretrained", "random")


def load_settings(
    config: str | Path | None = None, overrides: Iterable[str] = (), **flags: Any
) -> Settings:
    """Combine a file or preset, `key=value` overrides and flags. A flag of None is not given."""
    from_file, asked = _read_config(config) if config else ({}, set())
    overrides, flags = list(overrides), {k: v for k, v in flags.items() if v is not None}
    values = with_overrides(from_file, overrides) | flags
    asked |= {*with_overrides({}, overrides), *flags}
    return check(Settings, _anchored(values, Path.cwd())).asked_for(asked)


def is_path(key: str, value: Any) -> bool:
    if key == "backbone":
        return isinstance(value, Path) or is_folder(value)
    is_named = key == "weights" and value in NAMED_WEIGHTS
    return key in PATH_KEYS and value is not None and not is_named


def with_overrides(given: Mapping[str, Any], overrides: Iterable[str]) -> dict[str, Any]:
    """`columns.label=dx` changes one entry of a mapping and keeps the others."""
    values = dict(given)
    for key, value in map(parse_override, overrides):
        mapping, dot, entry = key.partition(".")
        earlier = values[mapping] if isinstance(values.get(mapping), dict) else {}
        values[mapping] = earlier | {entry: value} if dot else value
    return values


def parse_override(override: str) -> tuple[str, Any]:
    key, equals, text = override.partition("=")
    if not equals:
        raise InputError(f"--set {override}: expected key=value, as in --set lr=1e-3")
    text = text.strip()
    # Only lists, mappings and null need YAML; a path may hold a '#' or a ': '.
    is_yaml = text[:1] in "[{'\"" or text == "null"
    name, dot, entry = key.partition(".")
    return _key(name) + dot + entry.strip(), parse_yaml(text, f"--set {key}") if is_yaml else text


def check(
    group: type[SettingsGroup], values: Mapping[str, Any], source: str = "", *, stored: bool = False
) -> SettingsGroup:
    """Build a group of settings, or say in one line what is wrong with the first bad value.

    `stored` values were checked before, and may have keys that no plug-in here declares.
    """
    choices = {
        k for k, field in group.model_fields.items() if get_origin(field.annotation) is Literal
    } | {HEADS.setting, STRATEGIES.setting}
    spelt = {k: _key(v) if k in choices and isinstance(v, str) else v for k, v in values.items()}
    try:
        checked = group(**spelt)
        if isinstance(checked, Architecture) and not stored:
            return group(**spelt | checked_plugin_values(checked))
        return checked
    except InputError as error:
        reason = str(error)
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(part for part in problem["loc"] if isinstance(part, str))
        reason = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "extra_forbidden":
            reason = f"unknown setting '{key}'{suggestion(key, group.model_fields)}"
        elif key:
            reason = f"setting {key} is {problem['input']!r}: {reason[0].lower()}{reason[1:]}"
    raise InputError(f"{source}: {reason}" if source else reason)


def read_values(path: Path) -> dict[str, Any]:
    """A settings file's keys and values, with its paths taken from the file's own folder."""
    content = read_yaml(path) or {}
    if not isinstance(content, dict):
        raise InputError(f"{path}: expected lines of 'key: value', as in 'lr: 1e-3'")
    values = {_key(str(key)): value for key, value in content.items()}
    if len(values) < len(content):
        raise InputError(f"{path}: a setting is given twice, in different spellings; keep one")
    return _anchored(values, path.parent)


def to_yaml(settings: Settings) -> str:
    return yaml.safe_dump(
        settings.model_dump(mode="json"),
        sort_keys=False,
        default_flow_style=None,
        allow_unicode=True,
    )


def _read_config(config: str | Path) -> tuple[dict[str, Any], set[str]]:
    """Its values, and the keys that count as asked for: not a preset's, nor any at its default."""
    presets = {path.stem: path for path in sorted(PRESETS.glob("*.yaml"))}
    path = presets.get(str(config), Path(config))
    if not path.is_file():
        raise InputError(f"--config {config}: no such file; the presets are {', '.join(presets)}")
    values = migrated(read_values(path), config)
    checked = check(Settings, values, source=str(config))
    return values, set() if str(config) in presets else set(departures(checked))


def _key(as_typed: str) -> str:
    return as_typed.strip().lower().replace("-", "_").replace(" ", "_")


def _anchored(values: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Make paths absolute, so that a saved run means the same from any working directory."""
    return values | {
        key: str(_absolute(folder / Path(str(path).removeprefix(FOLDER)).expanduser()))
        for key, path in values.items()
        if isinstance(path, str | Path) and is_path(key, path)
    }


def _absolute(path: Path) -> Path:
    """A link to a file stays one: its suffix gives the format, and its folder holds the images."""
    return path.parent.resolve() / path.name if path.is_file() else path.resolve()
