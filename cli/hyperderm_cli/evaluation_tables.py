"""An evaluation as tables on the terminal."""

from collections.abc import Mapping

from rich.table import Table
from rich.text import Text

from hyperderm.calibration.notice import notice_of
from hyperderm.metrics.assessment import Assessment, Evaluation
from hyperderm.report.tables import class_table, gap_table
from hyperderm.taxonomy import Taxonomy
from hyperderm_cli.page_tables import for_terminal
from hyperderm_cli.terminal import figures_table, show, stderr

_NAMES = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "macro_f1": "Macro F1",
    "macro_auc": "Macro AUC",
    "mistake_severity": "Mistake severity",
    **{f"hd@{k}": f"HD@{k}" for k in (1, 3, 5)},
    **{f"ranked_hd@{k}": f"Ranked HD@{k}" for k in (1, 3, 5)},
    "loss": "Loss",
    "calibration_error": "Calibration error",
    "sensitivity": "Referral sensitivity",
    "specificity": "Referral specificity",
    "coverage": "Broader answer holds the truth",
    "urgent_coverage": "The same, for urgent classes",
    "leaf_share": "Broader answer is one class",
    "mean_depth": "Its mean depth in the tree",
}
_BY_GROUP = ("balanced_accuracy", "macro_auc", "hd@3", "sensitivity", "specificity")


def show_evaluation(evaluation: Evaluation, taxonomy: Taxonomy) -> None:
    figures = evaluation.figures()
    table = _table(f"Scores on {evaluation.n:,} images", "Value", "95% interval")
    for key, name in _NAMES.items():
        if figures.get(key) is not None:
            table.add_row(Text(name), *_value_and_interval(evaluation, key))
    show(table, for_terminal(class_table(evaluation, taxonomy)))
    for column, groups in evaluation.by.items():
        show(_groups_table(column, groups))
    if (gaps := gap_table(evaluation)).rows:
        show(for_terminal(gaps), gaps.caption)
    stderr.print(notice_of(evaluation.trust, "On these images"))


def _groups_table(column: str, groups: Mapping[str, Assessment]) -> Table:
    headings = (_NAMES[key].replace(" ", "\n") for key in _BY_GROUP)
    table = _table(f"By {column}, with 95% intervals", "Images\n(urgent\nlesions)", *headings)
    table.padding, table.show_edge = 0, False  # to fit 80 columns
    for value, group in groups.items():
        cells = ("\n".join(_value_and_interval(group, key)) for key in _BY_GROUP)
        urgent = f"\n({referral.urgent_lesions:,})" if (referral := group.trust.referral) else ""
        table.add_row(Text(value), f"{group.n:,}{urgent}", *cells)
    return table


def _table(title: str, *headings: str) -> Table:
    table = figures_table(title, headings)
    table.collapse_padding = False
    return table


def _value_and_interval(assessment: Assessment, key: str) -> tuple[str, str]:
    value, interval = assessment.figures().get(key), assessment.intervals.get(key)
    bounds = "{:.3f}-{:.3f}".format(*interval) if interval else ""
    return "-" if value is None else f"{value:.3f}", bounds
