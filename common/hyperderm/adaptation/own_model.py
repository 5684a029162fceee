"""A site's own model with what was measured of it, and its files."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hyperderm.adaptation.fitting import adapt
from hyperderm.adaptation.site_images import SiteImages
from hyperderm.adaptation.thresholds import Targets
from hyperderm.calibration import Adviser
from hyperderm.calibration.trust import measure_trust
from hyperderm.data import Sample
from hyperderm.data.splits.history import History
from hyperderm.metrics.evaluation import tally_of
from hyperderm.network.inference import Scorer
from hyperderm.storage.model_file import ModelCard, TrainedModel, write_model


class OwnModel(NamedTuple):
    model: TrainedModel
    fitted_on: list[Sample]
    tested: list[Sample]
    logits: NDArray[np.float32]
    """Of the tested images."""


def own_model(
    card: ModelCard, scorer: Scorer, samples: Sequence[Sample], targets: Targets, held_out: bool
) -> OwnModel:
    """Adapt with a site's training and validation images, and measure on its test images."""
    known = [sample for sample in samples if sample.label in card.taxonomy.classes]
    fitted_on = [sample for sample in known if sample.split != "test"]
    tested = [sample for sample in known if sample.split == "test"]
    card, network = adapt(card, SiteImages.of(card, scorer, fitted_on), targets)
    logits = Scorer(network, scorer.encoder).logits(tested)
    adviser = Adviser(card.calibration, card.taxonomy)
    trust = measure_trust(tally_of(card, tested, logits), adviser, held_out)
    model = TrainedModel(card.model_copy(update={"trust": trust, "tested_on": "site"}), network)
    return OwnModel(model, fitted_on, tested, logits)


def write_own_model(
    path: Path, model: TrainedModel, fitted_on: Sequence[Sample], history: History
) -> None:
    """With its model card, and the record by which `evaluate` leaves out the images behind it."""
    from hyperderm.report.readme import write_readme  # the package imports matplotlib

    path.parent.mkdir(parents=True, exist_ok=True)
    history.moved(sample._replace(split="train") for sample in fitted_on).write_beside(path)
    write_model(path, model, private=True)
    write_readme(path, model.card)
