"""`site.yaml`: the one file that a site edits. Nothing that the server sends can change it."""

from collections.abc import Iterable
from pathlib import Path

from hyperderm.errors import InputError
from hyperderm.settings import DataSettings, Machine
from hyperderm.settings.loading import check, load_settings, parse_override, read_values
from hyperderm_client.policy import Policy


class SiteSettings(Policy, Machine, DataSettings):
    """How this site's data is read, what it computes with, and what it agrees to send."""


def load_site_settings(
    file: Path, data: Path, overrides: Iterable[str] = (), taxonomy: Path | None = None
) -> SiteSettings:
    if not data.exists():
        raise InputError(f"{data} does not exist; give this site's folder or table of images")
    values = read_values(file)
    check(SiteSettings, values, source=str(file))
    for key, value in map(parse_override, overrides):
        mapping, dot, entry = key.partition(".")
        earlier = values[mapping] if isinstance(values.get(mapping), dict) else {}
        values[mapping] = earlier | {entry: value} if dot else value
    paths = load_settings(
        data=data, images=values.get("images"), taxonomy=taxonomy or values.get("taxonomy")
    )
    return check(SiteSettings, values | paths.model_dump(exclude_unset=True))
