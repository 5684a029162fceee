"""CSV, TSV and xlsx files as columns of text, however they were saved."""

import zipfile
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from hyperderm.errors import InputError
from hyperderm.text_files import csv_rows, read_text

MAX_TABLE_BYTES = 500_000_000
MAX_ROWS = 2_000_000
MAX_COLUMNS = 1000
SUFFIXES = (".csv", ".tsv", ".tab", ".xlsx")

_HEADER_WITHIN_ROWS = 50
_HEADER_WITHIN_CHARACTERS = 100_000

Rows = Iterator[tuple[int, list[str]]]


class Table(NamedTuple):
    file: Path
    header: list[str]
    columns: list[list[str]]
    row_numbers: list[int]
    """As a spreadsheet shows them."""


class NoHeader(Exception):
    """No row looks like the header. `widest` is the likeliest, for the message."""

    def __init__(self, widest: list[str]) -> None:
        self.widest = widest


def read_table(file: Path, is_image_column: Callable[[str], bool]) -> Table:
    """The table that starts at the first row to name an image column; a title may stand above."""

    def is_header(cells: list[str]) -> bool:
        return _width(cells) > 1 and any(map(is_image_column, cells))

    read = _sheet_rows if file.suffix.lower() == ".xlsx" else _text_rows
    rows = read(file, is_header)
    header = next([cell.strip() for cell in cells] for _, cells in rows if is_header(cells))
    return _collect(file, header, rows)


def _width(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _with_header(readings: dict[str, Rows], is_header: Callable[[list[str]], bool]) -> list[str]:
    """Which ways to read a file, by delimiter or by sheet, show a header. The widest is first."""
    tops = {
        name: [cells for _, cells in islice(rows, _HEADER_WITHIN_ROWS)]
        for name, rows in readings.items()
    }
    widths = {name: _width(next(filter(is_header, top), [])) for name, top in tops.items()}
    if not any(widths.values()):
        raise NoHeader(
            max((cells for top in tops.values() for cells in top), key=_width, default=[])
        )
    return sorted(filter(widths.__getitem__, widths), key=widths.__getitem__, reverse=True)


def _text_rows(file: Path, is_header: Callable[[list[str]], bool]) -> Rows:
    text = read_text(file, MAX_TABLE_BYTES)
    top = text[:_HEADER_WITHIN_CHARACTERS]
    delimiter = _with_header({mark: csv_rows(top, mark, file) for mark in ",;\t|"}, is_header)[0]
    for number, cells in csv_rows(text, delimiter, file):
        # An unclosed quote swallows the following rows into one cell, without any error.
        if any("\n" in cell and _holds_rows(cell, delimiter, len(cells)) for cell in cells):
            raise InputError(f"{file}, row {number}: a quote is not closed; close or remove it.")
        yield number, cells


def _holds_rows(cell: str, delimiter: str, width: int) -> bool:
    lines = cell.split("\n")[1:]
    return cell.endswith("\n") and any(line.count(delimiter) >= max(1, width - 1) for line in lines)


def _sheet_rows(file: Path, is_header: Callable[[list[str]], bool]) -> Rows:
    import fastexcel  # With polars it takes a while to import, and few tables need it.

    def rows_of(sheet: str) -> Rows:
        content = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="string").to_polars()
        for number, cells in enumerate(content.fill_null("").iter_rows(), start=1):
            if any(cells):
                yield number, list(cells)

    try:
        with zipfile.ZipFile(file) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_TABLE_BYTES:
                raise InputError(f"{file} unpacks to over {MAX_TABLE_BYTES // 10**6} MB; use CSV.")
        book = fastexcel.read_excel(file)
        sheets = _with_header({sheet: rows_of(sheet) for sheet in book.sheet_names}, is_header)
    except (OSError, zipfile.BadZipFile, fastexcel.FastExcelError):
        raise InputError(f"Cannot read {file} as a workbook; save it again, or as CSV.") from None
    if len(sheets) > 1:
        raise InputError(
            f"{file}: the sheets {sheets[0]!r} and {sheets[1]!r} both list images; "
            "join them, or save the right one as CSV."
        )
    return rows_of(sheets[0])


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
    return table
