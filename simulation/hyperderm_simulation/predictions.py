"""A run's `predictions.csv`: what the final model made of each test image."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from hyperderm.calibration import Adviser
from hyperderm.data import Sample
from hyperderm.metrics.scores import Scores, score, tally
from hyperderm.network.inference import class_numbers
from hyperderm.storage.model_file import ModelCard, TrainedModel
from hyperderm.storage.text_files import write_spreadsheet

_SITE_LOGITS = "test-logits.npy"


def keep_site_logits(
    folder: Path, model: TrainedModel, samples: Sequence[Sample], logits: NDArray[np.float32]
) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    np.save(folder / _SITE_LOGITS, logits)


@dataclass(frozen=True)
class Predictions:
    card: ModelCard
    samples: list[Sample]
    """With those of classes that the model lacks."""
    logits: NDArray[np.float32]

    @classmethod
    def collect(cls, card: ModelCard, sites: Iterable[tuple[Path, list[Sample]]]) -> Self:
        """From the folders of the sites that answered, each with its samples."""
        tested, logits = [], []
        for folder, samples in sites:
            tested += [sample for sample in samples if sample.split == "test"]
            logits.append(np.load(folder / _SITE_LOGITS))
        return cls(card, tested, np.concatenate(logits))

    def scores_of(self, site: str) -> Scores:
        taxonomy, classes = self.card.taxonomy, set(self.card.taxonomy.classes)
        rows = [i for i, s in enumerate(self.samples) if s.site == site and s.label in classes]
        labels, logits = class_numbers([self.samples[i] for i in rows], taxonomy), self.logits[rows]
        probabilities = self.card.calibration.probabilities(logits)
        return score(tally(labels, logits, probabilities, taxonomy), taxonomy)

    def rows(self, with_referral: bool) -> Iterator[list[object]]:
        classes, calibration = self.card.taxonomy.classes, self.card.calibration
        probabilities = calibration.probabilities(self.logits)
        referred = Adviser(calibration, self.card.taxonomy).refer(probabilities)
        for s, chances, logits, is_referred in zip(
            self.samples, probabilities, self.logits, referred, strict=True
        ):
            flag = [int(is_referred) if calibration.referral else ""] * with_referral
            answer = classes[logits.argmax()]
            yield [str(s.path), s.lesion, s.site, s.label, answer, *chances, *logits, *flag]


def write_predictions(
    path: Path, parts: Sequence[Predictions], *, with_referral: bool = False
) -> None:
    """Of models with the same classes. If their thresholds differ, only a column tells the flag."""
    classes = parts[0].card.taxonomy.classes
    numbered = [f"{kind}_{name}" for kind in ("p", "logit") for name in classes]
    header = ["image", "lesion_id", "site", "truth", "label", *numbered, *["refer"] * with_referral]
    rows = (row for part in parts for row in part.rows(with_referral))
    write_spreadsheet(path, header, rows, private=True)
