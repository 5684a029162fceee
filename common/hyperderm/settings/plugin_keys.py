"""The keys that plug-ins add to the settings: whose each is, and its checked value."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from difflib import get_close_matches
from itertools import chain
from typing import Any

from hyperderm.errors import InputError, suggestion
from hyperderm.plugins import REGISTRIES, STRATEGIES, PluginSettings, Registry, chosen, declared_by
from hyperderm.settings.migration import FOLDED
from hyperderm.settings.schema import Architecture


def owners(
    key: str, settings: Architecture
) -> Iterator[tuple[Registry[Any], str, type[PluginSettings]]]:
    """The plug-ins that declare a key, the chosen ones first."""
    return (each for each in _declarations(settings) if key in each[2].model_fields)


def keys_used_by(plugin: type) -> set[str]:
    """A subclass names in `unused_settings` those of its parent's that it has no use for."""
    return declared_by(plugin).model_fields.keys() - getattr(plugin, "unused_settings", ())


def checked_plugin_values(settings: Architecture) -> dict[str, Any]:
    """The keys of plug-ins that are not chosen are kept too, as `--vary` may choose those."""
    fields = type(settings).model_fields
    for registry, name in chosen(settings):
        if name != fields[registry.setting].default:  # looking a head up imports PyTorch
            registry[name]
    values = {}
    for key, value in (settings.model_extra or {}).items():
        if key in FOLDED:
            cure = ", or set plain_training=true" if "plain_training" in FOLDED[key] else ""
            raise InputError(f"{FOLDED[key]}; leave it out{cure}")
        if _is_a_slip(key, fields):
            raise InputError(f"unknown setting '{key}'{suggestion(key, fields)}")
        if not (owner := next(owners(key, settings), None)):
            known = chain(fields, *(each.model_fields for *_, each in _declarations(settings)))
            raise InputError(f"unknown setting '{key}'{suggestion(key, known)}")
        # Null is left as it is, since plug-ins that share a key may differ in its default.
        typed = owner[2].of(settings).model_dump(mode="json")[key]
        values[key] = None if value is None else typed
    return values


def departures(settings: Architecture) -> dict[str, Any]:
    """The settings that are not at their defaults."""
    values = settings.model_dump(mode="json")
    defaults = type(settings)().model_dump(mode="json")
    for key in settings.model_extra or {}:
        if key in FOLDED or values[key] is None:
            del values[key]
        elif owner := next(owners(key, settings), None):
            defaults[key] = owner[2]().model_dump(mode="json")[key]
    return {key: value for key, value in values.items() if defaults.get(key) != value}


def strategy_keys(settings: Architecture) -> set[str]:
    """Those among the settings that are some strategy's."""
    first_owners = {key: next(owners(key, settings), None) for key in settings.model_extra or {}}
    return {key for key, owner in first_owners.items() if owner and owner[0] is STRATEGIES}


def _is_a_slip(key: str, fields: Iterable[str]) -> bool:
    """No built-in plug-in has a key this close to a general one, so the heads need no import."""
    is_close = bool(get_close_matches(key, fields, n=1, cutoff=0.8))
    return is_close and not any(registry.has_additions() for registry in REGISTRIES)


def _declarations(
    settings: Architecture,
) -> Iterator[tuple[Registry[Any], str, type[PluginSettings]]]:
    everything = ((registry, name) for registry in REGISTRIES for name in registry.names())
    for registry, name in chain(chosen(settings), everything):
        with suppress(InputError):  # a broken package stops only those who choose it
            yield registry, name, declared_by(registry[name])
