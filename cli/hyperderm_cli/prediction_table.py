"""Predictions as a table on the terminal, printed as they come."""

from collections.abc import Iterable

from rich.table import Table
from rich.text import Text

from hyperderm.calibration import Adviser
from hyperderm.prediction import Prediction
from hyperderm.prediction.phrases import Phrases, percent
from hyperderm_cli.terminal import show

_SHARES_OF_WIDTH = {"Image": 4, "Answer": 5, "Differential": 5, "Urgent": 2}


def show_predictions(predictions: Iterable[Prediction], adviser: Adviser, refer: bool) -> None:
    phrases = Phrases(adviser)
    for number, prediction in enumerate(predictions):
        # Widths that do not depend on the content keep the rows in line.
        table = Table(box=None, expand=True, show_header=not number, pad_edge=False)
        for heading, share in _SHARES_OF_WIDTH.items():
            table.add_column(heading, ratio=share, overflow="fold")
        table.add_row(*_cells(prediction, phrases, refer))
        show(table)


def _cells(answer: Prediction, phrases: Phrases, refer: bool) -> list[Text]:
    name = Text("".join(letter if letter.isprintable() else "?" for letter in answer.image))
    if answer.error:
        return [name, Text(f"not read: {answer.error}", "red")]
    urgent = Text("-" if answer.p_malignant is None else percent(answer.p_malignant))
    if refer and answer.refer:
        urgent.append(" refer", "bold red")
    chances = "\n".join(
        f"{percent(answer.probabilities[each]):>4} {phrases.name(each)}"
        for each in answer.differential
    )
    said = Text(phrases.answer(answer), "red" if answer.unfamiliar else "")
    return [name, said, Text(chances), urgent]
