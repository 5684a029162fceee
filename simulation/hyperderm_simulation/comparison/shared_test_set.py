"""The test images that all runs share, and each run's answers brought to the same classes."""

import csv
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hyperderm.data import Sample
from hyperderm.errors import InputError
from hyperderm.metrics.bootstrap import WeightedScores, lesion_weights
from hyperderm.metrics.scores import Numbers
from hyperderm.network.inference import class_numbers
from hyperderm.run.folder import RunFolder
from hyperderm.storage.text_files import from_spreadsheet_text
from hyperderm.taxonomy import Taxonomy
from hyperderm_simulation.comparison.findings import SCORES


class Marked(NamedTuple):
    """One run on the whole test set."""

    scores: dict[str, float | None]
    is_right: NDArray[np.bool_]


class SharedTestSet:
    """It lacks the classes that no site trains on, and has those that only some sites lack."""

    def __init__(self, samples: Sequence[Sample], taxonomy: Taxonomy) -> None:
        trained = {sample.label for sample in samples if sample.split == "train"}
        self.taxonomy = taxonomy.keep(trained)
        self.samples = [s for s in samples if s.split == "test" and s.label in trained]
        self.labels = class_numbers(self.samples, self.taxonomy)
        self.lesions = [sample.lesion for sample in self.samples]
        self.mark, self.replicates = cache(self._mark), cache(self._replicates)

    def _mark(self, run: Path) -> Marked:
        logits, probabilities = self._answers(RunFolder(run))
        scorer = WeightedScores(self.labels, logits, probabilities, self.taxonomy)
        scores = scorer(np.ones(len(self.labels))).model_dump()
        return Marked({key: scores[key] for key in SCORES}, logits.argmax(1) == self.labels)

    def _replicates(self, run: Path) -> Numbers:
        """Replicates by scores, NaN where undefined. Every run meets the same draws."""
        scorer = WeightedScores(self.labels, *self._answers(RunFolder(run)), self.taxonomy)
        drawn = (scorer(weights).model_dump() for weights in lesion_weights(self.lesions))
        return np.array([[scores[key] for key in SCORES] for scores in drawn], dtype=np.float64)

    def _answers(self, run: RunFolder) -> tuple[Numbers, Numbers]:
        """Logits and probabilities. A class that the model lacks comes last, with no chance."""
        with run.predictions.open(
            encoding="utf-8-sig", errors="surrogateescape", newline=""
        ) as file:
            by_image = {from_spreadsheet_text(row["image"]): row for row in csv.DictReader(file)}
        try:
            rows = [by_image[str(sample.path)] for sample in self.samples]
        except KeyError:
            raise InputError(
                f"{run.path} lacks some test images, so it cannot be compared; "
                "delete that folder and resume the comparison"
            ) from None

        def columns(prefix: str, lacking: str) -> Numbers:
            names = [prefix + name for name in self.taxonomy.classes]
            return np.array(
                [[row.get(name, lacking) for name in names] for row in rows], np.float64
            )

        return columns("logit_", "-inf"), columns("p_", "0")
