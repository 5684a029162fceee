"""Predictions as a table on the terminal, printed as they come."""

from collections.abc import Iterable

from rich.table import Table
from rich.text import Text

from hyperderm.prediction import Prediction
from hyperderm_cli.terminal import show

_SHARES_OF_WIDTH = {"Image": 5, "Label": 2, "Node": 5, "Differential": 4, "Urgent": 2}


def show_predictions(predictions: Iterable[Prediction], refer: bool) -> None:
    for number, prediction in enumerate(predictions):
        # Widths that do not depend on the content keep the rows in line.
        table = Table(box=None, expand=True, show_header=not number, pad_edge=False)
        for heading, share in _SHARES_OF_WIDTH.items():
            table.add_column(heading, ratio=share, overflow="fold")
        table.add_row(*_cells(prediction, refer))
        show(table)


def _cells(answer: Prediction, refer: bool) -> list[Text]:
    name = Text("".join(letter if letter.isprintable() else "?" for letter in answer.image))
    if answer.error:
        return [name, Text("-"), Text(f"not read: {answer.error}", "red")]
    if answer.unfamiliar:
        name.append("\nunlike the training data", "red")
    urgent = Text("-" if answer.p_malignant is None else f"{answer.p_malignant:.1%}")
    if refer and answer.refer:
        urgent.append(" refer", "bold red")
    chances = ", ".join(f"{each} {answer.probabilities[each]:.0%}" for each in answer.differential)
    return [name, Text(answer.label or "-"), Text(answer.node_name or "-"), Text(chances), urgent]
