"""`site.yaml`: the one file that a site edits. Nothing that the server sends can change it."""

from collections.abc import Iterable
from pathlib import Path

from hyperderm.errors import InputError
from hyperderm.settings import DataSettings, Machine
from hyperderm.settings.loading import check, load_settings, read_values, with_overrides
from hyperderm_client.policy import Policy


class SiteSettings(Policy, Machine, DataSettings):
    """How this site's data is read, what it computes with, and what it agrees to send."""

    train_alone: bool = True
    """After a run, train on this site's images alone, so that its report can compare the two."""


def load_site_settings(
    file: Path | None, data: Path, overrides: Iterable[str] = (), taxonomy: Path | None = None
) -> SiteSettings:
    if not data.exists():
        raise InputError(f"{data} does not exist; give this site's folder or table of images")
    values = read_values(file) if file else {}
    check(SiteSettings, values, source=str(file))
    values = with_overrides(values, overrides)
    paths = load_settings(
        data=data, images=values.get("images"), taxonomy=taxonomy or values.get("taxonomy")
    )
    return check(SiteSettings, values | paths.model_dump(exclude_unset=True))
