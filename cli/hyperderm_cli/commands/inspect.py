"""`inspect`."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from rich import box
from rich.table import Table
from rich.text import Text

from hyperderm.errors import InputError
from hyperderm.progress import log
from hyperderm_cli import options
from hyperderm_cli.terminal import show

if TYPE_CHECKING:
    from hyperderm.data.inventory import Inventory

_SITES_SIDE_BY_SIDE = 5
_EXAMPLES = 10


def inspect(
    data: options.Data = None,
    taxonomy: options.Taxonomy = None,
    config: options.Config = None,
    overrides: options.Overrides = None,
    as_json: options.Json = False,
) -> None:
    """Show what the data holds, what would be left out and why. Trains nothing."""
    from hyperderm.data import Frame, load_dataset
    from hyperderm.data.inventory import Inventory
    from hyperderm.data.splits.history import history_of
    from hyperderm.settings import load_settings
    from hyperderm_simulation.partitions import assign_sites

    settings = load_settings(config, overrides or (), data=data, taxonomy=taxonomy)
    problems: list[str] = []
    history = history_of([settings.start_from])
    dataset = load_dataset(
        settings, Frame.of(settings), cores=settings.cores, history=history, stop=problems.append
    )
    samples = dataset.samples
    try:
        samples = assign_sites(samples, settings) if samples else []
    except InputError as error:
        problems.append(str(error))
    inventory = Inventory.of(dataset, samples, problems)

    if as_json:
        print(json.dumps(asdict(inventory), indent=2))
    else:
        for part in _parts(inventory):
            show(part)
    for problem in problems:
        log.warning("A run would stop: %s", problem)
    if dataset.treeless_labels:
        _offer_starter(dataset.treeless_labels)


def _offer_starter(labels: Sequence[str]) -> None:
    from hyperderm.taxonomy.starter import write_starter

    try:
        starter = write_starter(labels, Path())
    except OSError as error:
        log.warning("Cannot write a starter taxonomy in this folder: %s.", error.strerror)
    else:
        log.info("%s lists these classes. Group them there, and give it with --taxonomy.", starter)


def _parts(inventory: "Inventory") -> Iterator[Table | Text]:
    split = (
        "The data has its own split." if inventory.own_split else "The split follows split_seed."
    )
    yield Text(f"{inventory.images:,} usable images in {inventory.groups:,} groups. {split}")
    if inventory.images:
        yield _class_table(inventory)
    if inventory.sites:
        yield from _site_tables(inventory)
    if any(inventory.details.values()) or inventory.unread_details:
        yield _details_table(inventory)
    if inventory.duplicates:
        yield _examples("Pictures stored more than once", inventory.duplicates)
    if inventory.look_alikes:
        yield _examples("Photographs that look like one lesion", inventory.look_alikes)
    paths_by_reason = defaultdict(list)
    for item in inventory.left_out:
        paths_by_reason[item["reason"]].append([item["path"]])
    for reason, paths in paths_by_reason.items():
        yield _examples(f"Left out, {reason}", paths)
    if not inventory.left_out:
        yield Text("Nothing is left out.")


def _class_table(inventory: "Inventory") -> Table:
    """The tree, with each class's images by split."""
    table = _table("Class", ["Images", *inventory.splits])
    shown: set[tuple[str, ...]] = set()
    for name, path in inventory.taxonomy.items():
        for depth in range(1, len(path)):
            if tuple(path[:depth]) not in shown:
                shown.add(tuple(path[:depth]))
                table.add_row(Text("  " * (depth - 1) + path[depth - 1], style="dim"))
        by_split = [counts.get(name, 0) for counts in inventory.classes_by_split.values()]
        _add_counts(table, "  " * (len(path) - 1) + path[-1], [inventory.classes[name], *by_split])
    return table


def _site_tables(inventory: "Inventory") -> Iterator[Table]:
    sizes = _table("Site", ["Images", *inventory.splits])
    for site, counts in inventory.splits_by_site.items():
        _add_counts(sizes, site, [inventory.sites[site], *counts.values()])
    yield sizes
    sites = list(inventory.sites)
    for start in range(0, len(sites), _SITES_SIDE_BY_SIDE):
        some = sites[start : start + _SITES_SIDE_BY_SIDE]
        holdings = _table("Class", some)
        for name in inventory.classes:
            _add_counts(holdings, name, [inventory.classes_by_site[s].get(name, 0) for s in some])
        yield holdings


def _details_table(inventory: "Inventory") -> Table:
    names = [name.replace("_", " ").capitalize() for name in inventory.details]
    table = _table("Images with", names)
    for site, counts in [*inventory.details_by_site.items(), ("All", inventory.details)]:
        _add_counts(table, site, list(counts.values()))
    unread = [sum(inventory.unread_details.get(name, {}).values()) for name in inventory.details]
    if any(unread):
        _add_counts(table, "Cannot be read", unread)
    return table


def _table(subject: str, headings: Sequence[str]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, collapse_padding=True)
    table.add_column(subject, overflow="fold")
    for heading in headings:
        table.add_column(Text(_visible(heading)), justify="right", overflow="fold")
    return table


def _add_counts(table: Table, name: str, counts: Sequence[int]) -> None:
    table.add_row(Text(_visible(name)), *(f"{count:,}" if count else "-" for count in counts))


def _examples(title: str, file_sets: Sequence[Sequence[str]]) -> Text:
    """The first few, named from the folder that they share."""
    first = [[Path(file) for file in files] for files in file_sets[:_EXAMPLES]]
    folder = os.path.commonpath([file.parent for files in first for file in files])
    lines = [f"In {folder}:"]
    lines += ["  " + " = ".join(str(f.relative_to(folder)) for f in files) for files in first]
    if len(file_sets) > _EXAMPLES:
        lines.append(f"  and {len(file_sets) - _EXAMPLES:,} more, which --json lists")
    heading = _visible(f"{title}: {len(file_sets):,}")
    return Text.assemble((heading, "bold"), *(f"\n{_visible(line)}" for line in lines), "\n")


def _visible(name: str) -> str:
    """A file's name can hold codes that a terminal would obey."""
    return name if name.isprintable() else repr(name)
