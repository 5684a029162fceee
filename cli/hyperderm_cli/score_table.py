"""Scores as a table on the terminal."""

from collections.abc import Iterable

from rich.table import Table
from rich.text import Text

from hyperderm.calibration.notice import NOT_HELD_OUT
from hyperderm.metrics.scores import Scores
from hyperderm.report.own_models import own_models_table
from hyperderm.report.referral import rates_table
from hyperderm.run.folder import RunFolder
from hyperderm.run.own_models import read_own_models
from hyperderm_cli.page_tables import for_terminal
from hyperderm_cli.terminal import figures_table, show, stderr

_COLUMNS = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced\naccuracy",
    "macro_auc": "Macro\nAUC",
    "mistake_severity": "Mistake\nseverity",
    "hd1": "HD@1",
    "hd3": "HD@3",
}


def score_table(title: str, rows: Iterable[tuple[str, Scores]]) -> Table:
    table = figures_table(title, ["Images", *_COLUMNS.values()])
    for name, scores in rows:
        figures = [getattr(scores, key) for key in _COLUMNS]
        count = "-" if scores.n is None else f"{scores.n:,}"
        table.add_row(Text(name), count, *("-" if f is None else f"{f:.3f}" for f in figures))
    return table


def show_result(run: RunFolder) -> None:
    result = run.result()
    overall = "All sites" if not result.left_out else "Sites that answered"
    title = f"Test scores of round {result.best_round}, the best on validation"
    is_alone = len(result.sites) == 1 and not result.left_out
    rows = (
        [("All images", result.test)]
        if is_alone
        else [(overall, result.test), *result.sites.items()]
    )
    show(score_table(title, rows))
    if (found := run.evaluation()).trust.referral and (sites := found.by.get("site")):
        show(for_terminal(rates_table("At each site, with 95% intervals", "Site", sites)))
    if own := read_own_models(run):
        show(for_terminal(own_models_table(own)))
        stderr.print(f"Each site's own model is in {run.own_models}.")
    if not run.job.held_out:
        stderr.print(NOT_HELD_OUT, style="yellow")
    for site, reason in result.left_out.items():
        stderr.print(f"These scores lack site {site}: {reason}.", style="yellow")
    stderr.print(f"Finished in {result.seconds:.0f} s. The model and report are in {run.path}.")
