"""One table with the meaning of its columns, which a published set's description may give."""

import os
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from hyperderm.data.sample import Split
from hyperderm.data.sources.columns import (
    Chosen,
    Label,
    cells_of,
    column_key,
    find_column,
    find_heading,
    find_labels,
    keys_for,
    labels_along,
    one_hot_labels,
)
from hyperderm.data.sources.listing import are_splits
from hyperderm.data.sources.published import PublishedSet, set_with_header, set_without_header
from hyperderm.data.sources.table import Table, read_table
from hyperderm.errors import InputError
from hyperderm.storage.text_files import MAX_YAML_BYTES, name_key, read_text
from hyperderm.taxonomy import dermoscopy

_NO_CLASS = Label(problem="the set gives it no class", intended=True)


class Source(NamedTuple):
    table: Table
    chosen: Chosen
    labels: list[Label] | None
    """None if the table only describes images that are labelled elsewhere."""
    published: PublishedSet | None = None

    @property
    def file(self) -> Path:
        return self.table.file

    @property
    def images(self) -> list[str]:
        return find_column(self.table, "image", self.chosen) or []

    def home(self, folder: Path) -> Path:
        """Where the paths of a table in `folder` start."""
        start = Path(os.path.normpath(folder / self.published.images)) if self.published else folder
        return start if start.is_dir() else folder

    @property
    def guesses_labels(self) -> bool:
        """Whether neither the user, a set's description nor the heading `label` gives them."""
        is_named = "label" in self.chosen or "label" in map(column_key, self.table.header)
        return not (self.published or is_named)

    @property
    def is_predicted(self) -> bool:
        first = next((label.names[-1] for label in self.labels or [] if label.names), None)
        return f"p_{first}" in self.table.header

    @property
    def is_a_runs_list(self) -> bool:
        return {"group", "digest"} <= set(self.table.header)


def read_source(file: Path, chosen: Chosen) -> Source:
    keys = keys_for("image", chosen)

    def is_header(cells: list[str]) -> bool:
        return any(column_key(cell) in keys for cell in cells) or bool(set_with_header(cells))

    if published := set_without_header(file):
        table = read_table(file, is_header, published.headings.split())
    else:
        table = read_table(file, is_header)
        published = set_with_header(table.header)
    if published is None:
        return Source(table, chosen, find_labels(table, chosen))
    return _as_described(table, published, chosen)


def _as_described(table: Table, published: PublishedSet, own: Chosen) -> Source:
    """Columns that the user chose, or added under a usual heading, win over the description."""
    if published.joined and not find_heading(table, "image", own):
        table = _joined(table, *published.joined, own)
    if published.split_files and not find_heading(table, "split", own):
        table = _with_split(table, published.split_files)
    defaults = {
        column: name
        for column, name in published.columns.items()
        if not find_heading(table, column, own) or (column == "site" and not name)
    }
    if are_splits(cells_of(table, column_key(defaults.get("site", ""))) or []):
        defaults.pop("site", None)  # A table of one's own, whose `dataset` is train or test.
    chosen = {**defaults, **own}
    added = set(map(column_key, table.header)) - set(map(column_key, published.headings.split()))
    if "label" in own or added & {*keys_for("label", {}), "diagnosis1"}:
        return Source(table, chosen, find_labels(table, chosen), published)
    labels: list[Label] | None
    if published.label:
        labels = labels_along(table, published.label.split())
    elif published.unmarked:
        labels = one_hot_labels(table, published.unmarked)
    else:
        labels = find_labels(table, chosen)
    if labels and published.values:
        meanings = {label: _meaning(label, published.values) for label in set(labels)}
        labels = [meanings[label] for label in labels]
    return Source(table, chosen, labels, published)


def _meaning(label: Label, values: Mapping[str, str]) -> Label:
    meant = [values.get(name_key(name), name) for name in label.names]
    if "" in meant:
        return _NO_CLASS
    if len(meant) == 1 and any("/" in value for value in values.values()):
        # The description places the classes that the built-in tree lacks, and that tree the rest.
        tree = dermoscopy()
        known = tree.resolve(meant[0]) or tree.wider_class(meant[0])
        return Label(tree.find(known)[0] if known else tuple(meant[0].split("/")))
    return label._replace(names=tuple(meant))


def _joined(table: Table, key: str, name: str, chosen: Chosen) -> Table:
    """A row for each image in the table called `name`, with its lesion's row of `table`."""
    file = table.file.with_name(name)
    if not file.exists():
        raise InputError(f"{table.file} lists lesions, not images; put {name} beside it.")
    images = read_table(file, lambda cells: column_key(key) in map(column_key, cells))
    images_of = defaultdict(list)
    for position, lesion in enumerate(cells_of(images, column_key(key)) or []):
        images_of[lesion].append(position)
    lesions = cells_of(table, column_key(key)) or []
    pairs = [(n, image) for n, lesion in enumerate(lesions) for image in images_of[lesion] or [-1]]
    names = find_column(images, "image", chosen) or [""] * len(images.row_numbers)
    return Table(
        table.file,
        [*table.header, chosen.get("image", "image")],
        [[cells[n] for n, _ in pairs] for cells in table.columns]
        + [[names[image] if image >= 0 else "" for _, image in pairs]],
        [table.row_numbers[n] for n, _ in pairs],
    )


def _with_split(table: Table, files: Mapping[Split, str]) -> Table:
    splits = [""] * len(table.row_numbers)
    for split, name in files.items():
        if not (file := table.file.with_name(name)).exists():
            continue
        for cell in read_text(file, MAX_YAML_BYTES).split()[1:]:
            if not cell.isdecimal() or int(cell) >= len(splits):
                raise InputError(
                    f"{file}: {cell!r} is not a row of {table.file.name}; "
                    "use both as they were published, or give the table a split column."
                )
            splits[int(cell)] = split
    return table._replace(header=[*table.header, "split"], columns=[*table.columns, splits])
