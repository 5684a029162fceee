"""Age, sex, body site and skin tone, from whichever columns hold them."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from hyperderm.data.details import Details
from hyperderm.data.details.spellings import MILK_SCALE, is_given, values_of
from hyperderm.data.sources.columns import Chosen, column_key, keys_for
from hyperderm.progress import log
from hyperderm.settings.schema import Column

_DETAILS: tuple[Column, ...] = ("age", "sex", "body_site", "skin_tone")
_ALSO_OF_PLACES = ("location", "region", "site")
_EXAMPLES = 3

Columns = Mapping[str, Sequence[str]]
Unread = dict[str, dict[str, int]]
"""For each detail, the cells that could not be read, with the number of rows that hold each."""


class Reading(NamedTuple):
    details: list[Details]
    unread: Unread


def read_details(columns: Columns, rows: int, chosen: Chosen) -> Reading:
    """A row takes each detail from the first of its columns that has a value, and can be read."""
    found, unread = [], {}
    for detail in _DETAILS:
        values: list[Any] = [None] * rows
        failed = {}
        for cells in _columns_for(detail, columns, chosen):
            meanings = values_of(detail, cells)
            for row, cell in enumerate(cells):
                if values[row] is None and cell in meanings:
                    values[row], failed[row] = meanings[cell], cell
        found.append(values)
        if counts := Counter(cell for row, cell in failed.items() if values[row] is None):
            unread[str(detail)] = dict(counts.most_common())
    return Reading([Details(*row) for row in zip(*found, strict=True)], unread)


def warn_of_unread(unread: Unread) -> None:
    for detail, counts in unread.items():
        examples = ", ".join(repr(cell[:40]) for cell in list(counts)[:_EXAMPLES])
        log.warning(
            "%s",
            f"The {detail.replace('_', ' ')} cannot be read in {sum(counts.values()):,} of the "
            f"rows, and counts as missing there: {examples}"
            f"{' and more' if len(counts) > _EXAMPLES else ''}.",
        )


def _columns_for(detail: Column, columns: Columns, chosen: Chosen) -> Iterator[Sequence[str]]:
    by_key = {column_key(heading): cells for heading, cells in columns.items()}
    taken = {column_key(name) for other, name in chosen.items() if other != detail}
    for key in keys_for(detail, chosen):
        if key not in by_key or (key in taken and detail not in chosen):
            continue
        cells = by_key[key]
        if key == "skintoneclass":  # MILK10k's own scale, which runs from dark to light.
            yield [f"{MILK_SCALE} {cell}" if is_given(cell) else "" for cell in cells]
        elif detail in chosen or key not in _ALSO_OF_PLACES or _are_body_sites(cells):
            yield cells


def _are_body_sites(cells: Sequence[str]) -> bool:
    regions = values_of("body_site", cells).values()
    return 2 * sum(map(bool, regions)) > len(regions)
