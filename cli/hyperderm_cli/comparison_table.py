"""A comparison's findings on the terminal, with as many scores as fit its width."""

from rich.table import Table
from rich.text import Text

from hyperderm.calibration.notice import NOT_HELD_OUT
from hyperderm.data.splits.history import history_of
from hyperderm.report import page
from hyperderm_cli.terminal import figures_table, show, stderr
from hyperderm_simulation.comparison import tables
from hyperderm_simulation.comparison.findings import Findings
from hyperderm_simulation.comparison.folder import ComparisonFolder

_SCORES = ("balanced_accuracy", "accuracy", "macro_auc", "mistake_severity", "hd@1", "hd@3")
_DIFFERENCES = ("balanced_accuracy", "macro_auc", "hd@3")


def show_comparison(folder: ComparisonFolder, findings: Findings) -> None:
    for table in (
        tables.score_table(findings, _SCORES),
        tables.within_sites_table(findings),
        tables.difference_table(findings, _DIFFERENCES),
        tables.variant_table(findings, _DIFFERENCES),
        tables.joining_table(findings),
        tables.cost_table(findings),
    ):
        if table.rows:
            show(_for_terminal(table))
    show(tables.answer(findings))
    if not history_of([folder.path]).complete:
        stderr.print(NOT_HELD_OUT, style="yellow")
    stderr.print(f"The report, and the tables as CSV, JSON and LaTeX, are in {folder.path}.")


def _for_terminal(table: page.Table) -> Table:
    subject, *headings = table.headings
    in_two_lines = ("\n".join(heading.rsplit(" ", 1)) for heading in headings)
    drawn = figures_table(table.title, in_two_lines, subject)
    for name, cells, _ in table.rows:
        drawn.add_row(Text(name), *(Text(f"{c.text}\n{c.detail}".strip()) for c in cells))
    return drawn
