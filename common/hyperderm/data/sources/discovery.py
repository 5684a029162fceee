"""Which of a folder's tables give the labels, and which say more about the images."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from hyperderm.data.images import entries_of, suffix_of
from hyperderm.data.sample import Split
from hyperderm.data.sources import table
from hyperderm.data.sources.columns import Chosen, find_column
from hyperderm.data.sources.listing import split_mentioned
from hyperderm.data.sources.source import Source, read_source
from hyperderm.data.sources.table import NoHeader
from hyperderm.errors import InputError
from hyperderm.progress import log

_LEVELS = 4
_DOCUMENTS = re.compile("readme|licen[cs]e|attribution|citation", re.I)


@dataclass
class Tables:
    labelled: list[Source] = field(default_factory=list)
    describing: list[Source] = field(default_factory=list)
    """They name images and give no labels."""
    unread: dict[Path, NoHeader] = field(default_factory=dict)
    """They have no image column."""
    other_files: list[Path] = field(default_factory=list)
    """In formats that hold data and are not read."""

    @property
    def are_known(self) -> bool:
        """Whether the labels are a published set's or a run's, whose columns leave no doubt."""
        return any(each.published or each.is_a_runs_list for each in self.labelled)

    def read(self, files: Iterable[Path], chosen: Chosen, *, runs: bool = False) -> list[Source]:
        """Keep the tables that give no labels, and return those that do."""
        labelled = []
        for file in files:
            try:
                source = read_source(file, chosen)
            except NoHeader as error:
                self.unread[file] = error
                continue
            if source.is_predicted or (source.is_a_runs_list and not runs):
                log.info("Passing over %s, which this program wrote.", file)
            elif source.labels is None:
                self.describing.append(source)
            else:
                labelled.append(source)
        return labelled


def tables_in(folder: Path, chosen: Chosen, taxonomy: Path | None) -> Tables:
    """The labels come from the highest level that has any. A published set is read whole."""
    tables, texts = Tables(), []
    for depth, files in enumerate(islice(_files_by_level(folder), _LEVELS)):
        published = next((each.published for each in tables.labelled if each.published), None)
        if tables.labelled and not published:
            break
        files = [file for file in files if file != taxonomy]
        texts += [f for f in files if f.suffix.lower() == ".txt" and not _DOCUMENTS.search(f.name)]
        tables.other_files += [f for f in files if suffix_of(f.name) in table.UNREAD_SUFFIXES]
        found = tables.read(filter(_is_table, files), chosen, runs=depth == 0)
        tables.labelled += [each for each in found if each.published or not published]
    if not tables.labelled:
        tables.labelled = tables.read(texts, chosen)  # Excel's "Unicode Text".
    _drop_extras(tables)
    tables.labelled = _distinct(tables.labelled)
    return tables


def tables_beside(source: Source, chosen: Chosen) -> Tables:
    """The ISIC challenges keep ids in a second table, beside the labels or among the images."""
    tables = Tables([source])
    if source.published or find_column(source.table, "lesion_id", source.chosen) is None:
        levels = 2 if source.published else 1
        for files in islice(_files_by_level(source.file.parent), levels):
            named = (file for file in files if re.search("metadata|groupin", file.name, re.I))
            tables.read((f for f in named if _is_table(f) and f != source.file), chosen)
    tables.unread.clear()
    return tables


def splits_by_name(sources: Sequence[Source], folder: Path) -> list[Split | None]:
    """Several tables of labels go together only if they are named for different splits."""
    if len(sources) == 1:
        return [None]
    names = [source.file.relative_to(folder) for source in sources]
    splits = [
        next(filter(None, map(split_mentioned, reversed(name.parts))), None)
        or (source.published.split if source.published else None)
        for name, source in zip(names, sources, strict=True)
    ]
    if None in splits or len(set(splits)) < len(splits):
        listed = ", ".join(map(str, names[:5]))
        raise InputError(f"{folder} has several tables of labels ({listed}); give the one to use.")
    return splits


def _files_by_level(folder: Path) -> Iterator[list[Path]]:
    """The files that could be tables: those at the top, then those one level down, and so on."""
    folders, seen = [folder], {folder}
    suffixes = {"", ".txt", *table.SUFFIXES, *table.UNREAD_SUFFIXES}
    while folders:
        entries = [entry for each in folders for entry in entries_of(each)]
        yield [Path(e) for e in entries if suffix_of(e.name) in suffixes and not e.is_dir()]
        below = {Path(e).resolve(): Path(e) for e in entries if e.is_dir()}
        folders = [path for real, path in below.items() if real not in seen and not _is_run(path)]
        seen |= below.keys()


def _is_run(folder: Path) -> bool:
    return (folder / "config.yaml").exists()


def _is_table(file: Path) -> bool:
    # Harvard Dataverse hands out HAM10000's tables with no extension.
    return suffix_of(file.name) in table.SUFFIXES or file.name.endswith(("_metadata", "Truth"))


def _drop_extras(tables: Tables) -> None:
    for pattern in {each.published.extras for each in tables.labelled if each.published}:
        for sources in (tables.labelled, tables.describing):
            sources[:] = [each for each in sources if not re.search(pattern, each.file.name)]


def _distinct(sources: list[Source]) -> list[Source]:
    """Of tables in one folder that say the same, as two editions may, the one with most columns."""
    if len(sources) < 2:
        return sources
    kept: dict[object, Source] = {}
    for source in sorted(sources, key=lambda each: -len(each.table.header)):
        splits = find_column(source.table, "split", source.chosen) or [""] * len(source.images)
        rows = Counter(zip(source.images, source.labels or [], splits, strict=False))
        key = source.file.parent, split_mentioned(source.file.name), frozenset(rows.items())
        if (same := kept.setdefault(key, source)) is not source:
            log.info("Passing over %s, which repeats %s.", source.file, same.file.name)
    return sorted(kept.values(), key=lambda each: each.file)
