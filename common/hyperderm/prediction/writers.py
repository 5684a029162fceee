"""Predictions as CSV or JSON Lines, a row at a time."""

import csv
import json
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, TextIO

from hyperderm.prediction.answer import Prediction
from hyperderm.prediction.predictor import Predictor
from hyperderm.storage.text_files import spreadsheet_text


class Columns:
    """The flat form of one model's predictions. What the model cannot give has no column."""

    def __init__(
        self, predictor: Predictor, top: int, refer: bool, vectors: Sequence[str] = ()
    ) -> None:
        """`vectors` may name `embedding` and `features`, which get a column for each number."""
        lengths = predictor.vector_lengths() if vectors else {}
        self._vectors = {v: [f"{v}_{n + 1}" for n in range(lengths[v])] for v in vectors}
        calibration, classes = predictor.card.calibration, predictor.classes
        ranks = range(predictor.adviser.longest_differential(top))
        self._ranks = [f"differential_{rank + 1}" for rank in ranks]
        self._classes = [f"p_{name}" for name in classes]
        # A class called malignant keeps its column. If it is the whole branch, that serves both.
        is_whole = predictor.adviser.urgent.tolist() == [name == "malignant" for name in classes]
        is_taken = "p_malignant" in self._classes and not is_whole
        self._urgency = "p_malignant_branch" if is_taken else "p_malignant"
        optional = {
            "node": calibration.node,
            "refer": refer and calibration.referral,
            self._urgency: predictor.adviser.urgent.any(),
            "unfamiliar": calibration.ood_threshold,
        }
        given = [name for name, is_given in optional.items() if is_given]
        names = ["image", "label", *given, *self._ranks, *self._classes, "error"]
        self.names = list(dict.fromkeys(chain(names, *self._vectors.values())))

    def of(self, prediction: Prediction) -> dict[str, Any]:
        cells = {
            "image": prediction.image,
            "label": prediction.label,
            "node": prediction.node_name,
            "refer": prediction.refer,
            self._urgency: prediction.p_malignant,
            "unfamiliar": prediction.unfamiliar,
            **dict(zip(self._ranks, prediction.differential, strict=False)),
            **dict(zip(self._classes, prediction.probabilities.values(), strict=False)),
            "error": prediction.error,
        }
        for name, columns in self._vectors.items():
            if (vector := getattr(prediction, name)) is not None:
                # Through text, for the fewest digits that give the same float32.
                cells.update(zip(columns, map(float, vector.astype(str)), strict=True))
        return {name: cells.get(name) for name in self.names}


def write_csv(predictions: Iterable[Prediction], columns: Columns, out: TextIO) -> None:
    plain = csv.writer(out, lineterminator="\n")
    # Python 3.11 leaves a carriage return unquoted, and readers would start a new row at it.
    quoted = csv.writer(out, lineterminator="\n", quoting=csv.QUOTE_ALL)
    plain.writerow(columns.names)
    for each in predictions:
        (quoted if "\r" in each.image else plain).writerow(
            map(_csv_cell, columns.of(each).values())
        )


def write_json_lines(predictions: Iterable[Prediction], columns: Columns, out: TextIO) -> None:
    out.writelines(json.dumps(columns.of(each)) + "\n" for each in predictions)


def _csv_cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    return spreadsheet_text(value) if isinstance(value, str) else value
