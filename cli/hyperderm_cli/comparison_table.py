"""A comparison's findings on the terminal, with as many scores as fit its width."""

from rich import box
from rich.table import Table
from rich.text import Text

from hyperderm_cli.terminal import show, stderr
from hyperderm_server.report import page
from hyperderm_simulation.comparison import tables
from hyperderm_simulation.comparison.findings import Findings
from hyperderm_simulation.comparison.folder import ComparisonFolder

_SCORES = ("balanced_accuracy", "accuracy", "macro_auc", "mistake_severity", "hd@1", "hd@3")
_DIFFERENCES = ("balanced_accuracy", "macro_auc", "hd@3")


def show_comparison(folder: ComparisonFolder, findings: Findings) -> None:
    for table in (
        tables.score_table(findings, _SCORES),
        tables.difference_table(findings, _DIFFERENCES),
        tables.joining_table(findings),
        tables.cost_table(findings),
    ):
        if table.rows:
            show(_for_terminal(table))
    show(tables.answer(findings))
    stderr.print(f"The report, and the tables as CSV, JSON and LaTeX, are in {folder.path}.")


def _for_terminal(table: page.Table) -> Table:
    drawn = Table(
        title=Text(table.title), box=box.SIMPLE_HEAD, title_justify="left", collapse_padding=True
    )
    drawn.add_column(table.headings[0], overflow="fold")
    for heading in table.headings[1:]:
        drawn.add_column("\n".join(heading.rsplit(" ", 1)), justify="right", no_wrap=True)
    for name, cells, _ in table.rows:
        drawn.add_row(Text(name), *(Text(f"{c.text}\n{c.detail}".strip()) for c in cells))
    return drawn
