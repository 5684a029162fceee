"""A site's part in calibration: losses on a grid and histograms, never a value for one image."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from hyperderm.calibration import Adviser
from hyperderm.calibration.counting import THRESHOLDS, lesion_shares, reaching
from hyperderm.calibration.fitting import DISTANCES, TEMPERATURES, node_sums
from hyperderm.calibration.out_of_distribution import ood_scores
from hyperderm.data import Sample
from hyperderm.data.splits.lots import lot_of
from hyperderm.metrics.scores import Numbers
from hyperderm.network.inference import Scorer, class_numbers
from hyperderm.wire.requests import Calibrate
from hyperderm_client.contributions import FEWEST_PATIENTS, Contributions
from hyperderm_client.policy import Policy

_IMAGES_FOR_MOMENTS = 1000  # about, over all sites


def calibration_tally(
    request: Calibrate, scorer: Scorer, samples: Sequence[Sample], folder: Path, policy: Policy
) -> dict[str, Numbers]:
    """`samples` are all of the site's."""
    known = [sample for sample in samples if sample.label in request.class_counts]
    val = [sample for sample in known if sample.split == "val"]
    logits = scorer.logits(val)
    labels, shares = class_numbers(val, request.model_taxonomy), lesion_shares(val)
    calibration, ones = request.calibration, np.ones(len(val))
    adviser = Adviser(calibration, request.model_taxonomy)
    probabilities = calibration.probabilities(logits)
    match request.kind:
        case "fit_temperature":
            train = _some_training_images(request, known, folder, policy)
            seen = scorer.channels(train).astype(np.float64)
            return {
                "lesions": np.asarray(shares.sum()),
                "losses": calibration.losses(logits, labels, TEMPERATURES),
                "moments": np.stack([(seen**power).sum(axis=0) for power in range(3)]),
            }
        case "fit_referral":
            assert calibration.channels
            ood_score = ood_scores(torch.tensor(scorer.channels(val)), calibration.channels).numpy()
            urgent_shares = shares * adviser.urgent[labels]
            return {
                "urgency": reaching(THRESHOLDS, adviser.urgency(probabilities), urgent_shares),
                "ood_score": reaching(DISTANCES, ood_score, ones),
            }
        case "fit_node":
            return node_sums(adviser, logits, labels, shares)


def _some_training_images(
    request: Calibrate, samples: Sequence[Sample], folder: Path, policy: Policy
) -> list[Sample]:
    """Never all of them: with a site missing, the survey minus this sum would be its own.

    Their moments end up in the model file, so they too are given in whole batches.
    """
    training = [sample for sample in samples if sample.split == "train"]
    share = min(0.5, _IMAGES_FOR_MOMENTS / sum(request.class_counts.values()))
    drawn = [sample for sample in training if lot_of(sample.group, "moments") < share]
    contributions = Contributions.read(folder) or Contributions.of(training)
    given = contributions.give(drawn, max(policy.fewest_patients, FEWEST_PATIENTS))
    contributions.write(folder)
    return given
