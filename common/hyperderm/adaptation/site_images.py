"""What adaptation knows of a site's images. The backbone reads each of them once, here."""

from collections.abc import Iterator, Sequence
from itertools import compress
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hyperderm.calibration.advice import Flags, Indices
from hyperderm.calibration.out_of_distribution import ood_scores
from hyperderm.data import Sample
from hyperderm.data.sample import by_group
from hyperderm.data.splits.lots import lot_of
from hyperderm.network import Network
from hyperderm.network.inference import Scorer, class_numbers, logits_of
from hyperderm.storage.model_file import ModelCard

_FOLDS = 5


class SiteImages(NamedTuple):
    """A row for each image that can stand for those that the model will meet at the site."""

    network: Network
    samples: list[Sample]
    labels: Indices
    projected: Tensor
    ood_scores: NDArray[np.float32]
    other_labels: Indices
    """Of the images that count only toward the mix of classes."""

    @classmethod
    def of(cls, card: ModelCard, scorer: Scorer, samples: Sequence[Sample]) -> Self:
        """The model was trained on those whose split is `train`, and so does too well on them.

        A projection knows by how much, and they are moved back by that. Nothing can say the same
        of a trained backbone, or of a head with no projection: there they only count as labels.
        """
        network, channels = scorer.network, card.calibration.channels
        projection = None if card.trained_backbone else network.projection
        rows = [sample for sample in samples if projection or sample.split != "train"]
        others = [sample for sample in samples if not projection and sample.split == "train"]
        labels, projected = class_numbers(rows, card.taxonomy), scorer.projected(rows).clone()
        if projection:
            seen = np.flatnonzero([sample.split == "train" for sample in rows])
            projected[seen, : projection.discriminant] -= projection.optimism[labels[seen]]
        scores = np.zeros(len(rows), np.float32)
        if channels:
            scores = ood_scores(torch.from_numpy(scorer.channels(rows)), channels).numpy()
        return cls(network, rows, labels, projected, scores, class_numbers(others, card.taxonomy))

    def only(self, kept: Flags) -> Self:
        return self._replace(
            samples=list(compress(self.samples, kept)),
            labels=self.labels[kept],
            projected=self.projected[np.flatnonzero(kept)],
            ood_scores=self.ood_scores[kept],
        )

    def logits_under(self, network: Network) -> NDArray[np.float32]:
        return logits_of(network, self.projected, self.samples)

    def folds(self) -> Iterator[Flags]:
        """Patients or lesions are dealt out in turn, class by class. No fold is empty."""
        groups = by_group(self.samples)
        order = sorted(groups, key=lambda name: (groups[name][0].label, lot_of(name, "adapting")))
        fold_of = {name: turn % _FOLDS for turn, name in enumerate(order)}
        folds = np.array([fold_of[sample.group] for sample in self.samples])
        return (folds == number for number in np.unique(folds))
