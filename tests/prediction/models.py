"""Small untrained models with a calibration that a test chooses."""

import numpy as np
import torch

from hyperderm.calibration import Calibration
from hyperderm.calibration.parameters import Channels, Threshold
from hyperderm.network import Backbone, Batch, Network
from hyperderm.settings import Architecture
from hyperderm.storage.model_file import ModelCard, TrainedModel
from hyperderm.taxonomy import Taxonomy

TREE = Taxonomy.from_paths(
    path.split("/")
    for path in (
        "benign/melanocytic/nv",
        "benign/keratinocytic/bkl",
        "malignant/melanocytic/mel",
        "malignant/keratinocytic/akiec",
        "malignant/keratinocytic/bcc",
    )
)


def threshold(value):
    return Threshold(value=value, target=0.9, lesions=100)


def random_pictures(count, side=32):
    random = np.random.default_rng(0)
    brightest = random.integers(2, 256, size=(count, 1, 1, 3))
    return random.integers(brightest, size=(count, side, side, 3)).astype(np.uint8)


def untrained(taxonomy=TREE, *, fitted=True, **architecture):
    torch.manual_seed(0)
    architecture = Architecture(**{"backbone": "test_resnet", "image_size": 32} | architecture)
    network, classes = Network(Backbone(architecture), taxonomy), len(taxonomy.classes)
    with torch.no_grad():
        features = network.backbone(Batch.of(random_pictures(16))).features
        network.feature_mean.copy_(features.mean(0))
        network.feature_scale.copy_(features.std(0) + 0.01)
        for parameter in network.head.parameters():
            parameter.add_(0.02 * torch.randn_like(parameter))
    calibration = Calibration(offsets=np.linspace(1, -1, classes).tolist())
    if fitted:
        widths = network.backbone.stage_widths
        calibration = calibration.changed(
            temperature=1.3,
            referral=threshold(0.3),
            node=threshold(0.5),
            channels=Channels(widths=widths, mean=[0] * sum(widths), spread=[1] * sum(widths)),
            ood_threshold=0.3,
        )
    card = ModelCard(
        architecture=architecture,
        taxonomy=taxonomy,
        class_counts=range(10 * classes, 0, -10),
        calibration=calibration,
    )
    return TrainedModel(card, network)
