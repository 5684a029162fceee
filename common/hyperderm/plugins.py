"""Strategies, heads and backbones by name. The built-in ones are registered like anyone else's.

A name is only ever looked up among what this process has registered or this machine has installed.
So neither a request nor a model file can make it import anything else.
"""

import io
import pickle
import re
from collections.abc import Callable, Iterator
from functools import cache, cached_property
from importlib import import_module
from importlib.metadata import EntryPoint, entry_points
from pkgutil import resolve_name
from types import ModuleType
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from pydantic import BaseModel, ConfigDict, create_model

from hyperderm.errors import InputError, suggestion

if TYPE_CHECKING:
    from hyperderm.network.heads import Head  # noqa: F401
    from hyperderm.strategies import Strategy  # noqa: F401

Kind = TypeVar("Kind")
Plugin = TypeVar("Plugin", bound=type)
Own = TypeVar("Own", bound="PluginSettings")

LOSS_ONLY = "loss only"
"""Marks a head's setting that its logits do not depend on, as in `Annotated[float, LOSS_ONLY]`.

`start_from` keeps an earlier head that differs only in those.
"""


class PluginSettings(BaseModel):
    """The base of a plug-in's own settings, which it declares in an inner class `Settings`.

    They are pydantic fields with defaults, and users give them like any other setting.

    Example:
        class Settings(PluginSettings):
            trim: float = Field(0.1, ge=0, lt=0.5)

        trim = Trimmed.Settings.of(self.recipe).trim
    """

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

    @classmethod
    def of(cls: type[Own], settings: BaseModel) -> Own:
        """Its values among a run's settings. One that is missing or null has its default."""
        given = settings.model_extra or {}
        return cls(**{key: given[key] for key in cls.model_fields if given.get(key) is not None})


class NotInstalled(InputError):
    """No plug-in has that name here."""


class Registry(Generic[Kind]):
    def __init__(self, setting: str, group: str, base: str | None = None) -> None:
        """`setting` chooses among the plug-ins, and `group` is that of their entry points.

        `base` is their base class, as `module:Class`. Importing that module registers ours.
        """
        self.setting, self.group, self._base = setting, group, base
        self._classes: dict[str, type[Kind]] = {}

    def register(self, name: str) -> Callable[[Plugin], Plugin]:
        """A class decorator. Running it again, as a notebook does, replaces the earlier class.

        Example:
            @STRATEGIES.register("median")
            class Median(Strategy): ...
        """
        if not isinstance(name, str):
            raise InputError(f'give the {self.setting} a name, as in register("my_idea")')

        def add(plugin: Plugin) -> Plugin:
            if not isinstance(plugin, type):
                raise InputError(f"the {self.setting} '{name}' must be a class")
            if not _is_ours(plugin):
                self._check(name, plugin)
            self._classes[name] = plugin
            return plugin

        return add

    def names(self) -> list[str]:
        return list(self._registered | self._installed)

    def has_additions(self) -> bool:
        """Whether any plug-in is not built in. This imports nothing."""
        return bool(self._installed) or not all(map(_is_ours, self._classes.values()))

    def __contains__(self, name: str) -> bool:
        return name in self._registered or name in self._installed

    def __getitem__(self, name: str) -> type[Kind]:
        if name not in self:
            raise NotInstalled(
                f"no {self.setting} named '{name}' is installed or registered"
                f"{suggestion(name, self.names())}"
            )
        if name not in self._registered:
            self.register(name)(self._load(self._installed[name]))
        return self._classes[name]

    @property
    def _registered(self) -> dict[str, type[Kind]]:
        if self._base:
            resolve_name(self._base)
        return self._classes

    @cached_property
    def _installed(self) -> dict[str, EntryPoint]:
        return {point.name: point for point in entry_points(group=self.group)}

    def _load(self, point: EntryPoint) -> Any:
        try:
            return point.load()
        except Exception as error:
            raise NotInstalled(
                f"the {self.setting} '{point.name}' cannot be loaded from {point.value} "
                f"({error!r}); mend or reinstall its package"
            ) from error

    def _check(self, name: str, plugin: type) -> None:
        from hyperderm.settings import Settings  # whose own checks use the registries

        if not re.fullmatch("[a-z][a-z0-9_]*", name):
            raise InputError(f"name the {self.setting} '{name}' in lower case, as in 'my_idea'")
        if name in self._registered and _is_ours(self._classes[name]):
            raise InputError(f"'{name}' is a built-in {self.setting}; choose another name")
        if self._base and not issubclass(plugin, base := resolve_name(self._base)):
            raise InputError(f"{plugin.__name__} must be a subclass of {base.__name__}")
        if not issubclass(getattr(plugin, "Settings", PluginSettings), PluginSettings):
            raise InputError(f"{plugin.__name__}.Settings must be a subclass of PluginSettings")
        for key, field in declared_by(plugin).model_fields.items():
            if key in Settings.model_fields or key != key.lower():
                raise InputError(f"{name}'s setting '{key}' needs a lower-case name of its own")
            if field.is_required():
                raise InputError(f"{name}'s setting '{key}' needs a default")


STRATEGIES = Registry["Strategy"](
    "strategy", "hyperderm.strategies", "hyperderm.strategies:Strategy"
)
HEADS = Registry["Head"]("method", "hyperderm.heads", "hyperderm.network.heads:Head")
BACKBONES = Registry[Any]("backbone", "hyperderm.backbones")
"""A backbone's name that is not here is one of timm's."""

REGISTRIES: tuple[Registry[Any], ...] = (STRATEGIES, HEADS, BACKBONES)


@cache
def _merged(bases: tuple[type[PluginSettings], ...]) -> type[PluginSettings]:
    return bases[0] if len(bases) == 1 else create_model("Settings", __base__=bases)


def declared_by(plugin: type) -> type[PluginSettings]:
    """A plug-in's own settings together with those of the classes that it builds on."""
    own = [vars(each)["Settings"] for each in plugin.__mro__ if "Settings" in vars(each)]
    return _merged(tuple(dict.fromkeys(own)) or (PluginSettings,))


def chosen(settings: BaseModel) -> Iterator[tuple[Registry[Any], str]]:
    """The plug-ins that a group of settings names."""
    for registry in REGISTRIES:
        name = getattr(settings, registry.setting, None)
        if name and (registry is not BACKBONES or name in registry):
            yield registry, name


def plugin_values(settings: BaseModel, within: type[BaseModel] | None = None) -> dict[str, Any]:
    """All the settings of the chosen plug-ins, or of those that the group `within` chooses."""
    values: dict[str, Any] = {}
    for registry, name in chosen(settings):
        if within is None or registry.setting in within.model_fields:
            own = declared_by(registry[name]).of(settings).model_dump(mode="json")
            if shared := own.keys() & values.keys():
                raise InputError(f"{name} and another plug-in both have the setting {min(shared)}")
            values |= own
    return values


def pack(settings: BaseModel) -> bytes:
    """The chosen plug-ins, for a child process, which cannot import a script or a notebook."""
    import cloudpickle

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, value: object) -> object:
            """Code that says `torch` and `.classes` brings along the odd module `torch.classes`."""
            if isinstance(value, ModuleType) and type(value) is not ModuleType:
                return import_module, (value.__name__,)
            return super().reducer_override(value)

    plugins = [(each.group, name, each[name]) for each, name in chosen(settings)]
    packed = io.BytesIO()
    try:
        Pickler(packed).dump([each for each in plugins if not _is_ours(each[2])])
    except (pickle.PicklingError, TypeError) as error:
        raise InputError(
            f"a plug-in cannot be sent to the site processes ({error}); "
            "open files and locks inside its methods, or move it to a module"
        ) from error
    return packed.getvalue()


def unpack(packed: bytes) -> None:
    """Only for what this process's own parent packed, as it runs code."""
    registries = {registry.group: registry for registry in REGISTRIES}
    for group, name, plugin in pickle.loads(packed):
        registries[group].register(name)(plugin)


def _is_ours(plugin: type) -> bool:
    return plugin.__module__.startswith("hyperderm.")
