"""A site's part in calibration: losses on a grid and histograms, never a value for one image."""

from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hyperderm.calibration import Adviser
from hyperderm.calibration.counting import THRESHOLDS, lesion_shares, reaching
from hyperderm.calibration.fitting import DISTANCES, TEMPERATURES
from hyperderm.calibration.out_of_distribution import channel_means, ood_scores
from hyperderm.data import Sample
from hyperderm.data.splits.lots import lot_of
from hyperderm.metrics.scores import Numbers
from hyperderm.network import Network, Outputs
from hyperderm.network.flat import Vector
from hyperderm.network.inference import class_numbers, outputs_of
from hyperderm.settings.schema import Checked
from hyperderm.storage.file_format import FileFormat
from hyperderm.wire.requests import Calibrate
from hyperderm_client.contributions import FEWEST_PATIENTS, Contributions
from hyperderm_client.policy import Policy

_IMAGES_FOR_MOMENTS = 1000  # about, over all sites


class _Outputs(NamedTuple):
    logits: NDArray[np.float32]
    channels: NDArray[np.float32]


class _Key(Checked):
    digest: str


_KEPT = FileFormat("validation outputs", 1, _Key)


def calibration_tally(
    request: Calibrate,
    network: Network,
    weights: Vector,
    samples: Sequence[Sample],
    folder: Path,
    policy: Policy,
) -> dict[str, Numbers]:
    """`samples` are all of the site's. `folder` keeps the network's outputs between the steps."""
    known = [sample for sample in samples if sample.label in request.class_counts]
    val = [sample for sample in known if sample.split == "val"]
    logits, channels = _remembered_outputs(network, val, _key(request, weights, val), folder)
    labels, shares = class_numbers(val, request.model_taxonomy), lesion_shares(val)
    calibration, ones = request.calibration, np.ones(len(val))
    adviser = Adviser(calibration, request.model_taxonomy)
    probabilities = calibration.probabilities(logits)
    match request.kind:
        case "fit_temperature":
            train = _some_training_images(request, known, folder, policy)
            seen = _outputs(network, train).channels.astype(np.float64)
            return {
                "lesions": np.asarray(shares.sum()),
                "losses": calibration.losses(logits, labels, TEMPERATURES),
                "moments": np.stack([(seen**power).sum(axis=0) for power in range(3)]),
            }
        case "fit_referral":
            assert calibration.channels
            ood_score = ood_scores(torch.tensor(channels), calibration.channels).numpy()
            urgent_shares = shares * adviser.urgent[labels]
            return {
                "urgency": reaching(THRESHOLDS, adviser.urgency(probabilities), urgent_shares),
                "ood_score": reaching(DISTANCES, ood_score, ones),
            }
        case "fit_node":
            wrong = adviser.wrong_support(probabilities, logits.argmax(axis=1), labels)
            return {
                "lesions": np.asarray(shares.sum()),
                "images": np.asarray(ones.sum()),
                "misses": np.stack([reaching(THRESHOLDS, wrong, each) for each in (shares, ones)]),
            }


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


def _key(request: Calibrate, weights: Vector, samples: Sequence[Sample]) -> _Key:
    digest = sha256(weights.data)
    digest.update("".join([request.run, *(sample.digest for sample in samples)]).encode())
    return _Key(digest=digest.hexdigest())


def _remembered_outputs(
    network: Network, samples: Sequence[Sample], key: _Key, folder: Path
) -> _Outputs:
    """On disk, as the next step may reach another process."""
    file = folder / "validation.safetensors"
    if file.exists() and (kept := _KEPT.read(file))[0] == key:
        return _Outputs(**kept[1])
    outputs = _outputs(network, samples)
    folder.mkdir(parents=True, exist_ok=True)
    _KEPT.write(file, key, outputs._asdict(), private=True)
    return outputs


def _outputs(network: Network, samples: Sequence[Sample]) -> _Outputs:
    def side_by_side(outputs: Outputs) -> Tensor:
        return torch.cat([outputs.logits, channel_means(outputs.maps.stages)], dim=1)

    classes = len(network.head.taxonomy.classes)
    none = np.empty((0, classes + sum(network.backbone.stage_widths)), np.float32)
    rows = np.concatenate([none, *outputs_of(network, samples, side_by_side)])
    return _Outputs(rows[:, :classes], rows[:, classes:])
