"""A table of images to answer for: their files and details, and no labels."""

import os
from pathlib import Path
from typing import NamedTuple

from hyperderm.data.details import Details
from hyperderm.data.images import suffix_of
from hyperderm.data.sources.columns import Chosen, column_key, no_column, no_such_column
from hyperderm.data.sources.detail_columns import read_details, warn_of_unread
from hyperderm.data.sources.locate import Found, Locator
from hyperderm.data.sources.source import read_source
from hyperderm.data.sources.table import SUFFIXES, NoHeader
from hyperderm.errors import InputError
from hyperderm.settings.schema import DataSettings


class Listed(NamedTuple):
    found: Found
    details: Details


def is_table(path: Path) -> bool:
    return suffix_of(path.name) in SUFFIXES and os.path.isfile(path)  # noqa: PTH113


def list_unlabelled(file: Path, settings: DataSettings) -> list[Listed]:
    """One for each row. Images are found, and columns named, as for training."""
    chosen: Chosen = {**settings.columns, "label": ""}
    try:
        source = read_source(file, chosen)
    except NoHeader as error:
        if len(error.header) == 1:
            raise InputError(f"{file} has one column; give the image files themselves.") from None
        raise no_column(file, "image", error.header, chosen) from None
    table = source.table
    if not source.images:
        raise InputError(f"{file} lists no images.")
    present = set(map(column_key, table.header))
    for name in (name for column, name in chosen.items() if name and column in Details._fields):
        if column_key(name) not in present:
            raise no_such_column(file, name, table.header)
    columns = dict(zip(table.header, table.columns, strict=True))
    details, unread = read_details(columns, len(table.row_numbers), chosen)
    warn_of_unread(unread)
    root = settings.images or source.home(file.parent)
    files = Locator(root, by_name_alone=bool(settings.images)).find_all(source)
    return [
        Listed(found or Found(Path(f"{file}, row {number}"), "the row names no image"), each)
        for found, each, number in zip(files, details, table.row_numbers, strict=True)
    ]
