"""A comparison's findings on the terminal, with as many scores as fit its width."""

from hyperderm.calibration.notice import NOT_HELD_OUT
from hyperderm.data.splits.history import history_of
from hyperderm_cli.page_tables import for_terminal
from hyperderm_cli.terminal import show, stderr
from hyperderm_simulation.comparison import tables
from hyperderm_simulation.comparison.findings import Findings
from hyperderm_simulation.comparison.folder import ComparisonFolder

_SCORES = ("balanced_accuracy", "accuracy", "macro_auc", "hd@3")
_DIFFERENCES = ("balanced_accuracy", "macro_auc", "hd@3")


def show_comparison(folder: ComparisonFolder, findings: Findings) -> None:
    for table in (
        tables.within_sites_table(findings),
        tables.score_table(findings, _SCORES),
        tables.difference_table(findings, _DIFFERENCES),
        tables.variant_table(findings, _DIFFERENCES),
        tables.joining_table(findings),
        tables.within_sites_table(findings, "own"),
        tables.own_model_table(findings),
        tables.cost_table(findings),
    ):
        if table.rows:
            show(for_terminal(table))
    show(tables.answer(findings))
    if not history_of([folder.path]).complete:
        stderr.print(NOT_HELD_OUT, style="yellow")
    stderr.print(f"The report, and the tables as CSV, JSON and LaTeX, are in {folder.path}.")
