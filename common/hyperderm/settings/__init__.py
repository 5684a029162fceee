"""Typed settings: one flat set of keys, checked before any work starts."""

from hyperderm.settings.loading import load_settings
from hyperderm.settings.schema import (
    Architecture,
    DataSettings,
    Machine,
    Recipe,
    Schedule,
    Settings,
)

__all__ = [
    "Architecture",
    "DataSettings",
    "Machine",
    "Recipe",
    "Schedule",
    "Settings",
    "load_settings",
]
