"""The test images that all arms share, and each arm's answers brought to the same classes."""

import csv
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hyperderm.calibration import Adviser, Calibration
from hyperderm.calibration.counting import lesion_shares
from hyperderm.data import Sample
from hyperderm.errors import InputError
from hyperderm.metrics.bootstrap import WeightedScores, weight_blocks
from hyperderm.metrics.scores import Numbers
from hyperderm.network.inference import class_numbers
from hyperderm.run.folder import RunFolder
from hyperderm.storage.text_files import from_spreadsheet_text
from hyperderm.taxonomy import Taxonomy
from hyperderm_simulation.comparison.findings import SCORES

Folds = tuple[Path, ...]
"""The files of predictions of one arm and seed. Between them they have each test image once."""
Rows = tuple[int, ...] | None
"""Some of the test images, or all."""


class Answers(NamedTuple):
    logits: Numbers
    probabilities: Numbers
    is_urgent: Numbers
    is_referred: Numbers
    """1 or 0, like `is_urgent`. Both are NaN where the run has no referral threshold."""


class SharedTestSet:
    """It lacks the classes that no site trains on, and has those that only some sites lack."""

    def __init__(self, samples: Sequence[Sample], taxonomy: Taxonomy) -> None:
        """`samples` are those of all folds."""
        trained = {sample.label for sample in samples if sample.split == "train"}
        self.taxonomy = taxonomy.keep(trained)
        tested = (s for s in samples if s.split == "test" and s.label in trained)
        self.samples = sorted(tested, key=lambda sample: sample.digest)
        self.labels = class_numbers(self.samples, self.taxonomy)
        self.lesions = [sample.lesion for sample in self.samples]
        self._shares = lesion_shares(self.samples)
        self.answers, self.replicates = cache(self._answers), cache(self._replicates)

    def is_right(self, runs: Folds) -> NDArray[np.bool_]:
        return np.asarray(self.answers(runs).logits.argmax(1) == self.labels)

    def scores(self, runs: Folds, rows: Rows = None) -> Numbers:
        """In the order of `SCORES`, NaN where undefined."""
        return np.asarray(self._under(runs, rows, [np.ones((1, len(self.taken(rows))))])[0])

    def lesions_in(self, rows: Rows) -> list[str]:
        return [self.lesions[row] for row in self.taken(rows)]

    def count_lesions(self, runs: Folds, rows: Rows) -> tuple[float, float]:
        """The urgent ones and the others."""
        taken = self.taken(rows)
        urgent, shares = self.answers(runs).is_urgent[taken], self._shares[taken]
        return float(shares @ urgent), float(shares @ (1 - urgent))

    def recalls(self, is_right: Numbers, rows: Rows) -> list[tuple[float, float]]:
        """For each class that has images among `rows`, its recall and its lesions."""
        taken = self.taken(rows)
        members = (taken[self.labels[taken] == number] for number in np.unique(self.labels[taken]))
        return [(is_right[own].mean(), self._shares[own].sum()) for own in members]

    def _replicates(self, runs: Folds, rows: Rows = None) -> Numbers:
        """Replicates by scores. Every arm meets the same draws."""
        return self._under(runs, rows, weight_blocks(self.lesions_in(rows)))

    def _under(self, runs: Folds, rows: Rows, draws: Iterable[Numbers]) -> Numbers:
        taken = self.taken(rows)
        logits, probabilities, urgent, referred = (each[taken] for each in self.answers(runs))
        scorer = WeightedScores(self.labels[taken], logits, probabilities, self.taxonomy)
        lesions = self._shares[taken] * np.stack([urgent, 1 - urgent])
        right = lesions * np.stack([referred, 1 - referred])
        found = []
        for weights in draws:
            with np.errstate(invalid="ignore"):
                sensitivity, specificity = right @ weights.T / (lesions @ weights.T)
            scores = scorer(weights) | {"sensitivity": sensitivity, "specificity": specificity}
            found.append(np.column_stack([scores[key] for key in SCORES]))
        return np.concatenate(found)

    def taken(self, rows: Rows) -> NDArray[np.intp]:
        return np.arange(len(self.samples)) if rows is None else np.array(rows, np.intp)

    def _answers(self, runs: Folds) -> Answers:
        shape = (len(self.samples), len(self.taxonomy.classes))
        answers = Answers(*(np.full(size, np.nan) for size in (shape, shape, shape[0], shape[0])))
        for file in runs:
            self._fill_in(answers, file)
        if np.isnan(answers.logits).any():
            raise InputError(
                f"{' or '.join(str(f.parent) for f in runs)} lacks some test images, "
                "so it cannot be compared; delete that folder and resume the comparison"
            )
        return answers

    def _fill_in(self, answers: Answers, predictions: Path) -> None:
        """A class that the run's model lacks comes last, with no chance."""
        with predictions.open(encoding="utf-8-sig", errors="surrogateescape", newline="") as file:
            by_image = {from_spreadsheet_text(row["image"]): row for row in csv.DictReader(file)}
        classes, rows, flags = self.taxonomy.classes, [], []
        for number, sample in enumerate(self.samples):
            if row := by_image.get(str(sample.path)):
                answers.logits[number] = [row.get(f"logit_{name}", "-inf") for name in classes]
                answers.probabilities[number] = [row.get(f"p_{name}", "0") for name in classes]
                rows.append(number)
                flags.append(row.get("refer") or "nan")
        run = RunFolder(predictions.parent)
        rule = Calibration(offsets=[0] * len(classes), urgent_branch=run.job.settings.urgent_branch)
        adviser, referred = Adviser(rule, self.taxonomy), np.array(flags, np.float64)
        if predictions == run.predictions and (trust := run.result().trust) and trust.referral:
            referred[:] = adviser.urgency(answers.probabilities[rows]) >= trust.referral.threshold
        answers.is_referred[rows] = referred
        answers.is_urgent[rows] = np.where(
            np.isnan(referred), np.nan, adviser.urgent[self.labels[rows]]
        )
