"""Adaptation, in four steps: the mix of classes, the camera, the head and the thresholds."""

from copy import deepcopy

import numpy as np
import torch
from torch import Tensor

from hyperderm.adaptation.head import Floats, fit_correction
from hyperderm.adaptation.site_images import SiteImages
from hyperderm.adaptation.thresholds import Targets, recalibrate, with_temperature
from hyperderm.calibration import Calibration
from hyperderm.metrics.scores import Numbers
from hyperderm.network import Network
from hyperderm.storage.model_file import Adaptation, ModelCard, TrainedModel

# The federation's mix counts as so many images, and as this share of the site's own. So a class
# that the site has never seen keeps a chance, however large the site.
_MIX_WORTH, _MIX_SHARE = 10, 0.01
_CAMERA_WORTH = 20  # images
_CAMERA_STRENGTHS = (0, 0.5, 1)


@torch.no_grad()
def adapt(card: ModelCard, images: SiteImages, targets: Targets) -> TrainedModel:
    """The site's own model, not yet measured. It shares its backbone with `images.network`.

    It changes nothing that it is given, and draws no random number.
    """
    labels = np.concatenate([images.labels, images.other_labels])
    counts = np.bincount(labels, minlength=len(card.taxonomy.classes))
    shares = counts + (_MIX_WORTH + _MIX_SHARE * len(labels)) * card.class_shares
    shares /= shares.sum()
    offsets = card.calibration.offsets + np.log(shares / card.class_shares)
    calibration = card.calibration.changed(offsets=offsets.tolist())

    backbone = images.network.backbone
    network = deepcopy(images.network, {id(backbone): backbone})
    network.correction = network.correction or network.blank_correction()
    _take_camera_away(network, images, card.class_shares, calibration)
    logits, temperature = images.logits_under(network), calibration.temperature
    calibration = with_temperature(calibration, logits, images.labels, temperature)
    # The rounds learn their training images too well, and would set the thresholds too high.
    is_unseen = np.array([sample.split != "train" for sample in images.samples], bool)
    unseen_logits = _correct_head(network, images, calibration)[is_unseen]
    changes = {
        "calibration": recalibrate(
            card, calibration, images.only(is_unseen), unseen_logits, targets
        ),
        "adaptation": Adaptation(class_counts=counts.tolist(), class_shares=shares.tolist()),
        "trust": None,
        "tested_on": None,
    }
    return TrainedModel(card.model_copy(update=changes), network)


def _take_camera_away(
    network: Network, images: SiteImages, mix: Numbers, calibration: Calibration
) -> None:
    """As much of the site's offset as helps: a part of it may be the lesions', not the camera's."""
    assert network.correction
    offset, before = network.correction.offset, network.correction.offset.clone()
    whole, temperature = _offset(images, mix) - before, np.array([calibration.temperature])

    def loss(strength: float) -> float:
        offset.copy_(before + strength * whole)
        return calibration.losses(images.logits_under(network), images.labels, temperature).item()

    offset.copy_(before + min(_CAMERA_STRENGTHS, key=loss) * whole)


def _offset(images: SiteImages, mix: Numbers) -> Tensor:
    """The site's mean features, had it the federation's mix of classes. The federation's are 0."""
    weights = (mix / np.bincount(images.labels, minlength=len(mix)).clip(1))[images.labels]
    noise = _CAMERA_WORTH * weights @ weights  # large where a common class has few images here
    return images.projected.new_tensor(weights / (1 + noise)) @ images.projected


def _correct_head(network: Network, images: SiteImages, calibration: Calibration) -> Floats:
    """Returns each image's logits under a correction that was fitted without its fold."""
    correction = network.correction
    assert correction
    features = (images.projected - correction.offset).cpu().numpy()
    logits, labels = images.logits_under(network), images.labels
    scaled = calibration.scaled(logits.astype(np.float64)).astype(np.float32)
    for held in images.folds():
        without = fit_correction(features[~held], scaled[~held], labels[~held])
        logits[held] += calibration.temperature * without(features[held])
    weight, bias = fit_correction(features, scaled, labels)
    correction.weight += calibration.temperature * correction.weight.new_tensor(weight)
    correction.bias += calibration.temperature * correction.bias.new_tensor(bias)
    return logits
