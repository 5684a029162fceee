"""Typed settings: one flat set of keys, checked before any work starts."""

from hyperderm.settings.loading import load_settings
from hyperderm.settings.schema import Architecture, Course, DataSettings, Machine, Recipe, Settings

__all__ = [
    "Architecture",
    "Course",
    "DataSettings",
    "Machine",
    "Recipe",
    "Settings",
    "load_settings",
]
