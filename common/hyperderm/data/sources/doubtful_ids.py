"""Ids that are in use, but would part one patient's images or tie strangers together."""

from collections import Counter, defaultdict

from hyperderm.data.sources.body_sites import CLINIC
from hyperderm.data.sources.columns import Chosen, column_key, naming_option
from hyperderm.data.sources.discovery import Tables
from hyperderm.data.sources.listing import Listing

_MANY = 5


def doubtful_ids(listing: Listing, tables: Tables, chosen: Chosen) -> str | None:
    """What to say of the first such column. Naming a column in `columns` settles it."""
    checks = {"patient_id": _given_once, "lesion_id": _counted_anew, "site": _numbered_by_clinic}
    doubts = (check(listing) for column, check in checks.items() if column not in chosen)
    return None if tables.are_known else next(filter(None, doubts), None)


def _given_once(listing: Listing) -> str | None:
    """Merged cells, or a list typed by hand, name a patient only in the first of their rows."""
    rows = [row for row in listing.rows if row.number]
    patients = [row.patient for row in rows if row.patient]
    if len(set(patients)) < max(_MANY, len(patients)) or not rows[0].patient:
        return None
    heading = listing.headings["patient_id"][0]
    cells = listing.columns[listing.heading_like(heading) or heading]
    below = [
        row
        for row, cell, above in zip(rows[1:], cells[1:], cells, strict=False)
        if above and not cell
    ]
    if len(below) < max(_MANY, len(patients) / 4):
        return None
    return (
        f"{below[0].place}: {heading!r} is empty here and in many rows, and no id stands twice. "
        "If an empty cell means the patient above, as merged cells do, fill the ids in. If those "
        f"patients are unknown: {naming_option('patient_id', heading)}"
    )


def _counted_anew(listing: Listing) -> str | None:
    """Lesions 1 and 2 of each patient are no ids without the patient."""
    rows = [row for row in listing.rows if row.lesion and row.label.names and not row.patient]
    labels = defaultdict(set)
    for row in rows:
        labels[row.site, row.lesion].add(row.label.names)
    sizes = Counter((row.site, row.lesion) for row in rows)
    mixed = [each for each, size in sizes.items() if size > _MANY and len(labels[each]) > 1]
    if 2 * sum(sizes[each] for each in mixed) <= len(rows):
        return None
    heading, largest = listing.headings["lesion_id"][0], max(mixed, key=sizes.__getitem__)
    return (
        f"In the column {heading!r}, {largest[1]!r} stands for {sizes[largest]:,} images of "
        "several classes, so it is no lesion's id. If it counts within each patient, add a column "
        f"patient_id. Else turn it off with {naming_option('lesion_id', '')}, or keep it with "
        f"{naming_option('lesion_id', heading)}"
    )


def _numbered_by_clinic(listing: Listing) -> str | None:
    """Patient 1 of two clinics would be taken for a leak in the data's own split."""
    rows = listing.rows
    if any(row.site for row in rows) or not any(row.split for row in rows):
        return None
    for heading in (name for name in listing.columns if CLINIC.search(column_key(name))):
        splits: dict[str, dict[str, set[object]]] = defaultdict(dict)
        for row, clinic in zip(rows, listing.columns[heading], strict=True):
            if clinic and (name := row.patient or row.lesion):
                splits[name].setdefault(clinic, set()).add(row.split)
        parted = [name for name, at in splits.items() if len(set(map(frozenset, at.values()))) > 1]
        if len(parted) >= _MANY and len(set(listing.columns[heading])) < len(splits):
            return (
                f"The split parts ids such as {min(parted)!r}, which recur under several values of "
                f"{heading!r}. If those are clinics: {naming_option('site', heading)} If the ids "
                f"are the same people: {naming_option('site', '')}"
            )
    return None
