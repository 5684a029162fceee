"""Text as people save and type it: YAML, CSV and names whose spelling varies."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from hyperderm.errors import InputError
from hyperderm.storage.files import write_atomically

MAX_YAML_BYTES = 1_000_000
MAX_YAML_VALUES = 50_000
MAX_YAML_DEPTH = 40

PLACEHOLDERS = frozenset(
    {"", "-", "--", "\u2013", "\u2014", ".", "?", "na", "n/a", "n.a.", "#n/a", "nan", "null"}
    | {"none", "unk", "unknown", "unlabelled", "unlabeled"}
)
"""Keys of what people type for a value that they do not have."""

# What Excel and Notepad write. With more to choose from, one `ü` is taken for another letter.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_SEPARATORS = re.compile(r"[\s_]+|(?<=\w)-(?=\w)")
_PASTED_SPACES = re.compile("(?m)^[ \xa0]+|(?<=[:-])\xa0")  # Web pages give no-break spaces.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", "'")


def tidy(text: str) -> str:
    """`text` without stray, doubled or invisible spaces."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", re.sub("[\u200b\u200e\u200f\u2060\ufeff]", "", text))
    return " ".join(text.split())


def name_key(name: str) -> str:
    """What the spellings of one name share: `Soft-Tissue` and `soft_tissue` have the same key."""
    folded = unicodedata.normalize("NFKC", tidy(name)).casefold().replace("\u2019", "'")
    return _SEPARATORS.sub(" ", folded).strip()


def spreadsheet_text(cell: str) -> str:
    """`cell`, marked with an apostrophe if a spreadsheet would run it as a formula."""
    return f"'{cell}" if cell.lstrip(" ").startswith(_FORMULA_STARTS) else cell


def from_spreadsheet_text(cell: str) -> str:
    """The inverse of `spreadsheet_text`."""
    return cell.removeprefix("'")


def write_spreadsheet(
    path: Path, header: Iterable[str], rows: Iterable[Iterable[object]], *, private: bool = False
) -> None:
    """A CSV file that spreadsheets open as UTF-8, and in which no text becomes a formula."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(header)
    for row in rows:
        writer.writerow(spreadsheet_text(cell) if isinstance(cell, str) else cell for cell in row)
    write_atomically(path, text.getvalue().encode("utf-8-sig", "surrogateescape"), private=private)


def read_text(path: Path, max_bytes: int) -> str:
    import chardet  # Many commands read no text file.

    try:
        if path.stat().st_size > max_bytes:
            raise InputError(
                f"{path} is over the limit of {max_bytes // 10**6} MB; is it the right file?"
            )
        content = path.read_bytes()
        found = chardet.detect(content, max_bytes=max_bytes, include_encodings=_ENCODINGS)
        return io.TextIOWrapper(io.BytesIO(content), found["encoding"] or "utf-8").read()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252.") from None


def csv_rows(
    text: str, delimiter: str, source: object, *, check_quotes: bool = True
) -> Iterator[tuple[int, list[str]]]:
    """The rows that hold anything, each with the number of its first line."""
    lines = io.StringIO(text).readlines()
    parse = partial(csv.reader, delimiter=delimiter, skipinitialspace=True)
    reader, done = parse(lines), 0
    try:
        for cells in reader:
            if check_quotes and reader.line_num > done + 1:
                # A stray quote swallows the rows below it, and only strict parsing notices.
                next(parse(lines[done : reader.line_num], strict=True))
            if "".join(cells).strip():
                yield done + 1, cells
            done = reader.line_num
    except csv.Error:
        raise InputError(
            f"{source}, row {done + 1}: a quote is not closed; close or remove it."
        ) from None


def read_yaml(path: Path) -> Any:
    return parse_yaml(read_text(path, MAX_YAML_BYTES), str(path))


def parse_yaml(text: str, source: str) -> Any:
    """Dicts, lists and strings: `no` and `007` stay as typed. Only an empty value is None."""
    text = _PASTED_SPACES.sub(lambda spaces: " " * len(spaces[0]), text)
    try:
        documents = [_Document(source).value(node) for node in yaml.compose_all(text, _Loader)]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(
            f"{source}, line {line}: {error.problem}. "
            "Indent with spaces, and quote text that holds punctuation."
        ) from None
    except yaml.YAMLError:
        raise InputError(f"{source} holds control characters; save it as UTF-8 text.") from None
    documents = [document for document in documents if document is not None]
    if len(documents) > 1:
        raise InputError(f"{source} holds several YAML documents; remove the `---` between them.")
    return documents[0] if documents else None


class _Loader(yaml.SafeLoader):
    def fetch_more_tokens(self) -> None:
        # Checked while scanning, because the scanner slows with the square of the depth.
        if self.flow_level + len(self.indents) > MAX_YAML_DEPTH:
            problem = f"nested more than {MAX_YAML_DEPTH} deep"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=self.get_mark())
        super().fetch_more_tokens()


class _Document:
    """Expands one document's nodes and counts them, as aliases can multiply without end."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._values = 0

    def value(self, node: yaml.Node, depth: int = 0) -> Any:
        self._values += 1
        if self._values > MAX_YAML_VALUES or depth > MAX_YAML_DEPTH:
            limits = f"{MAX_YAML_VALUES:,} values or {MAX_YAML_DEPTH} levels"
            raise self._error(node, f"the file expands to more than {limits}; check its aliases")
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, depth)
        if isinstance(node, yaml.SequenceNode):
            return [self.value(item, depth + 1) for item in node.value]
        return None if node.tag.endswith(":null") else node.value

    def _mapping(self, node: yaml.MappingNode, depth: int) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, item in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self._error(key, "a key must be plain text; quote it")
            if key.value in own:
                raise self._error(key, f"{key.value!r} is given twice; keep one")
            value = self.value(item, depth + 1)
            if key.tag.endswith(":merge") and isinstance(value, dict):
                merged |= value
            else:
                own[key.value] = value
        return merged | own

    def _error(self, node: yaml.Node, problem: str) -> InputError:
        return InputError(f"{self._source}, line {node.start_mark.line + 1}: {problem}.")
