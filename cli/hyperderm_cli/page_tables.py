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
        cells = (f"{cell.text}\n{_narrowed(cell.detail)}" for cell in row.cells)
        drawn.add_row(*(Text(each.strip()) for each in (f"{row.name}\n{row.detail}", *cells)))
    return drawn


def _narrowed(detail: str) -> str:
    """An interval that has no signs reads as well with a dash, and 80 columns are few."""
    return re.sub(r" to (?=\d)", "-", detail)
