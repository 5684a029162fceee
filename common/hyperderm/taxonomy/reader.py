"""Taxonomy files: nested YAML, a table with one path a row, or text with one path a line."""

import re
from collections.abc import Iterable, Iterator
from itertools import zip_longest
from pathlib import Path
from typing import Any

from hyperderm.errors import InputError
from hyperderm.storage.text_files import (
    MAX_YAML_BYTES,
    csv_rows,
    name_key,
    read_text,
    read_yaml,
    tidy,
)
from hyperderm.taxonomy.tree import Node, Taxonomy

Entry = tuple[str, Node]
"""A path, after the place in the file where it stands."""

_LEVEL_HEADING = re.compile(
    r"(.* )?(label|level|class|subclass|superclass|category|subcategory|diagnosis|dx|group|"
    r"subgroup|branch|leaf|parent|path|name|tier|l(?=\d))( ?\d+)?"
)
_BEFORE_WORDS = re.compile(r" = ?|(?<![<>=])= ")  # `grade=1` and `depth >= 1 mm` are plain names.


def read_taxonomy(path: Path) -> Taxonomy:
    if path.suffix.lower() in (".csv", ".tsv"):
        entries = _table_entries(path)
    elif path.suffix.lower() == ".txt":
        entries = _line_entries(path)
    else:
        entries = _yaml_entries(path)
    paths, words = _distinct_paths(entries, path)
    try:
        return Taxonomy.from_paths(paths, words)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _yaml_entries(file: Path) -> Iterator[Entry]:
    content = read_yaml(file)
    if not isinstance(content, dict | list):
        raise InputError(f"{file} holds no tree; write one as in `benign: [nv, bkl]`.")
    return (("", node) for node in _nested_paths(content, ()))


def _nested_paths(content: Any, parent: Node) -> Iterator[Node]:
    if isinstance(content, dict):
        for name, children in content.items():
            node = (*parent, name)
            yield from list(_nested_paths(children, node)) or [node]
    elif isinstance(content, list):
        for item in content:
            yield from _nested_paths(item, parent)
    elif content is not None:
        yield (*parent, content)


def _line_entries(file: Path) -> Iterator[Entry]:
    for number, line in enumerate(read_text(file, MAX_YAML_BYTES).splitlines(), start=1):
        if not line.strip() or line.lstrip().startswith(("#", "```")):
            continue
        if line.startswith(("  ", "\t")) and ":" not in line:
            raise InputError(
                f"{file}, line {number}: indenting makes no branch here; "
                "write the whole path, as in benign:melanocytic:nv."
            )
        yield f", line {number}", tuple(line.split(":"))


def _table_entries(file: Path) -> Iterator[Entry]:
    text = read_text(file, MAX_YAML_BYTES)
    lines = text.splitlines()
    delimiter = max("\t;|,", key=lambda mark: sum(mark in line for line in lines))
    rows = [row for row in csv_rows(text, delimiter, file) if not row[1][0].startswith("```")]
    header = next((n for n, (_, cells) in enumerate(rows[:10]) if _is_header(cells)), -1)
    heading = rows[header][1] if header >= 0 else None
    body = [(number, cells) for number, cells in rows[header + 1 :] if cells != heading]
    for name in heading or []:
        if name.strip() and not _LEVEL_HEADING.fullmatch(name_key(name)):
            raise InputError(
                f"{file}: the column {name!r} is not headed like a level of the tree; "
                "remove it, or head it as in `level 2`."
            )
    margin = min((_leading_blanks(cells) for _, cells in body), default=0)
    if heading:
        _check_column_order([cells for _, cells in body], file)
    return ((f", row {number}", tuple(cells[margin:])) for number, cells in body)


def _check_column_order(rows: list[list[str]], file: Path) -> None:
    """A tree widens towards its leaves. One read backwards would be a wrong tree, not an error."""
    columns = [column for column in zip_longest(*rows, fillvalue="") if any(column)]
    widths = [len(set(column)) for column in columns]
    if widths and all(columns[-1]) and widths[-1] < max(widths) / 2:
        raise InputError(
            f"{file}: the last column must hold the classes, with their branches to its left; "
            "reorder the columns and remove any others."
        )


def _is_header(cells: list[str]) -> bool:
    are_levels = [bool(_LEVEL_HEADING.fullmatch(name_key(cell))) for cell in cells if cell.strip()]
    return all(are_levels) or sum(are_levels) > 1


def _leading_blanks(cells: list[str]) -> int:
    return next(number for number, cell in enumerate(cells) if cell.strip())


def _distinct_paths(entries: Iterable[Entry], file: Path) -> tuple[list[Node], dict[Node, str]]:
    """The paths, and the words of each node that is written as in `mel = melanoma`.

    A node keeps its first spelling, so that `Benign` and `benign` are one branch.
    """
    spellings: dict[tuple[Node, str], str] = {}
    paths: dict[Node, None] = {}
    words: dict[Node, str] = {}
    for place, typed in entries:
        # A hundred is far beyond the depth limit, which is checked later.
        levels = [_BEFORE_WORDS.split(tidy(level), maxsplit=1) for level in typed[:100]]
        while levels and levels[-1] == [""]:
            levels.pop()
        names = [level[0] for level in levels]
        if not names or not all(names):
            raise InputError(f"{file}{place}: a level has no name; write every path in full.")
        # A stray full stop would make a second branch, and one that is not urgent.
        names[:-1] = [name.rstrip(".") or name for name in names[:-1]]
        node: Node = ()
        for name, (_, *said) in zip(names, levels, strict=True):
            node = (*node, spellings.setdefault((node, name_key(name)), name))
            if any(said) and name_key(words.setdefault(node, said[0])) != name_key(said[0]):
                raise InputError(
                    f"{file}{place}: {name!r} is called both {words[node]!r} and {said[0]!r}; "
                    "keep one."
                )
        if node in paths:
            raise InputError(f"{file}{place}: {'/'.join(node)!r} is listed twice; keep one.")
        paths[node] = None
    return list(paths), words
