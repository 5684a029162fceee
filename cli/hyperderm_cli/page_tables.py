"""A report's table, drawn on the terminal."""

import re
from textwrap import fill

from rich.table import Table
from rich.text import Text

from hyperderm.report import page
from hyperderm_cli.terminal import figures_table

_HEADING_WIDTH = 13


def for_terminal(table: page.Table) -> Table:
    subject, *headings = table.headings
    drawn = figures_table(table.title, (fill(each, _HEADING_WIDTH) for each in headings), subject)
    for row in table.rows:
        name = Text(f"{row.name}\n{row.detail}".strip())
        drawn.add_row(name, *map(_text, row.cells))
    return drawn


def _text(cell: page.Cell) -> Text:
    """An interval that has no signs reads as well with a dash, and 80 columns are few."""
    detail = re.sub(r" to (?=\d)", "-", cell.detail)
    return Text(f"{cell.text}\n{detail}".strip(), "bold" if cell.bold else "")
