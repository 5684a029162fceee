"""CSV, TSV, xlsx and JSON Lines files as columns of text, however they were saved."""

import json
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from hyperderm.errors import InputError
from hyperderm.storage.text_files import csv_rows, read_text

MAX_TABLE_BYTES = 500_000_000
MAX_ROWS = 2_000_000
MAX_COLUMNS = 1000
MAX_SHEET_CELLS = 30_000_000
SUFFIXES = (".csv", ".tsv", ".tab", ".xlsx", ".xlsm", ".jsonl")
OTHER_TABLE_SUFFIXES = (".xls", ".xlsb", ".ods", ".numbers", ".parquet", ".sav", ".dta")
UNREAD_SUFFIXES = (
    *OTHER_TABLE_SUFFIXES,
    *(".json", ".xml", ".npz", ".npy", ".h5", ".hdf5", ".mat", ".pkl", ".pt", ".arrow"),
    *(".feather", ".tfrec", ".tfrecord", ".sqlite", ".accdb", ".mdb"),
)

_HEADER_WITHIN_ROWS = 50
_HEADER_WITHIN_CHARACTERS = 100_000
_FOOTER = re.compile("(grand )?totals?:?|summe:?|gesamt:?|```", re.I)
_FILLED_CELL = re.compile(rb'<c r="([A-Z]{1,3})(\d{1,7})"[^<>/]*>')

NumberedRow = tuple[int, list[str]]
Rows = Iterator[NumberedRow]
IsHeader = Callable[[list[str]], bool]


class Table(NamedTuple):
    file: Path
    header: list[str]
    columns: list[list[str]]
    row_numbers: list[int]
    """As a spreadsheet shows them."""


class NoHeader(Exception):
    """No row names an image column."""

    def __init__(self, top: list[NumberedRow]) -> None:
        widest = max(map(_width, top), default=0)
        # A title is narrower than the table, and a header may leave a cell or two empty.
        self.header = next((row[1] for row in top if _width(row) > 0.6 * widest), [])
        self.cells = [cell.strip() for _, cells in top for cell in cells]


def unread_format(file: Path) -> InputError:
    return InputError(
        f"{file} is in a format that is not read ({file.suffix}); "
        "save the labels as CSV or xlsx, and the pictures as image files"
    )


def read_table(file: Path, is_header: IsHeader, headings: list[str] | None = None) -> Table:
    """The table below the header, which is the widest of the top rows that `is_header`.

    A comma-separated table that is known to have no header is given its `headings`.
    """
    if headings:
        rows = csv_rows(read_text(file, MAX_TABLE_BYTES), ",", file)
        return _collect(file, headings, (row for row in rows if not is_header(row[1])))
    readers = {".xlsx": _read_sheet, ".xlsm": _read_sheet, ".jsonl": _read_json_lines}
    (start, header), rows = readers.get(file.suffix.lower(), _read_text)(file, is_header)
    below = ((number, cells) for number, cells in rows if number > start)
    return _collect(file, [cell.strip() for cell in header], below)


def _width(row: NumberedRow) -> int:
    return sum(bool(cell.strip()) for cell in row[1])


def _headers(readings: dict[str, Rows], is_header: IsHeader) -> dict[str, NumberedRow]:
    """The header under each way to read a file, by delimiter or by sheet, that shows one."""
    tops = {name: list(islice(rows, _HEADER_WITHIN_ROWS)) for name, rows in readings.items()}
    headers = {}
    for name, top in tops.items():
        if found := [row for row in top if _width(row) > 1 and is_header(row[1])]:
            headers[name] = max(found, key=_width)
    if not headers:
        raise NoHeader(max(tops.values(), key=lambda top: sum(map(_width, top)), default=[]))
    return headers


def _read_text(file: Path, is_header: IsHeader) -> tuple[NumberedRow, Rows]:
    text = read_text(file, MAX_TABLE_BYTES)
    top = text[:_HEADER_WITHIN_CHARACTERS]
    readings = {mark: csv_rows(top, mark, file, check_quotes=False) for mark in ",;\t|"}
    headers = _headers(readings, is_header)
    delimiter = max(headers, key=lambda mark: _width(headers[mark]))
    return headers[delimiter], csv_rows(text, delimiter, file)


def _read_json_lines(file: Path, is_header: IsHeader) -> tuple[NumberedRow, Rows]:
    records = {}
    for number, line in enumerate(read_text(file, MAX_TABLE_BYTES).split("\n"), start=1):
        if line.strip():
            try:
                records[number] = dict(json.loads(line, parse_int=str, parse_float=str).items())
            except (ValueError, AttributeError, RecursionError):
                raise InputError(f"{file}, line {number} is not a JSON object; mend it.") from None
    header = list(dict.fromkeys(key for record in records.values() for key in record))
    rows = (
        (number, ["" if record.get(key) is None else str(record[key]) for key in header])
        for number, record in records.items()
    )
    if not is_header(header):
        raise NoHeader([(0, header), *islice(rows, _HEADER_WITHIN_ROWS)])
    return (0, header), rows


def _read_sheet(file: Path, is_header: IsHeader) -> tuple[NumberedRow, Rows]:
    import fastexcel  # With polars it takes a while to import, and few tables need it.

    def rows_of(sheet: str) -> Rows:
        content = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="string").to_polars()
        for number, cells in enumerate(content.fill_null("").iter_rows(), start=1):
            if "".join(cells).strip():
                yield number, list(cells)

    try:
        _check_workbook_size(file)
        book = fastexcel.read_excel(file)
        headers = _headers({sheet: rows_of(sheet) for sheet in book.sheet_names}, is_header)
    except (OSError, zlib.error, zipfile.BadZipFile, fastexcel.FastExcelError):
        raise InputError(f"Cannot read {file} as a workbook; save it again, or as CSV.") from None
    sheet, *others = headers
    if others:
        raise InputError(
            f"{file}: the sheets {sheet!r} and {others[0]!r} both list images; "
            "join them, or save the right one as CSV."
        )
    return headers[sheet], rows_of(sheet)


def _check_workbook_size(file: Path) -> None:
    """A sheet is loaded as a full grid, so one cell in a far corner could exhaust the memory."""
    with zipfile.ZipFile(file) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_TABLE_BYTES:
            raise InputError(f"{file} unpacks to over {MAX_TABLE_BYTES // 10**6} MB; use CSV.")
        for name in (name for name in archive.namelist() if "worksheets/" in name):
            letters, rows = b"", 0
            for cell in _FILLED_CELL.finditer(archive.read(name)):
                letters, rows = max(letters, cell[1].rjust(3, b"@")), max(rows, int(cell[2]))
            columns = sum((letter - ord("@")) * 26**n for n, letter in enumerate(letters[::-1]))
            if rows * columns > MAX_SHEET_CELLS:
                raise InputError(
                    f"{file} has a sheet of {rows:,} rows by {columns:,} columns; "
                    "delete stray cells far from the table, or use CSV."
                )


def _collect(file: Path, header: list[str], rows: Rows) -> Table:
    while not header[-1]:
        header.pop()
    if len(header) > MAX_COLUMNS:
        raise InputError(f"{file} has over {MAX_COLUMNS:,} columns; keep those that matter.")
    table = Table(file, header, [[] for _ in header], [])
    texts: dict[str, str] = {}  # Most cells repeat, and are held once.
    for number, typed in rows:
        cells = [cell.strip() for cell in typed]
        if any(cells[len(header) :]):
            raise InputError(
                f"{file}, row {number} has more cells than the header's {len(header)}; "
                "name every column, and quote cells that hold the separator."
            )
        cells = cells[: len(header)] + [""] * (len(header) - len(cells))
        if cells == header:  # Tables pasted below one another.
            continue
        for column, cell in zip(table.columns, cells, strict=True):
            column.append(texts.setdefault(cell, cell))
        table.row_numbers.append(number)
        if len(table.row_numbers) > MAX_ROWS:
            raise InputError(f"{file} has over {MAX_ROWS:,} rows; divide it.")
    if table.row_numbers and _FOOTER.fullmatch(table.columns[0][-1]):
        table.row_numbers.pop()
        for column in table.columns:
            column.pop()
    return table
