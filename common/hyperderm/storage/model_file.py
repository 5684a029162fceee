"""`model.safetensors`: everything needed to use a trained model, in one file."""

from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import PositiveFloat, ValidationError, field_validator

from hyperderm.calibration import Calibration, Trust
from hyperderm.errors import InputError
from hyperderm.network import Backbone, Network
from hyperderm.plugins import NotInstalled
from hyperderm.settings.migration import FORMAT_1_ARCHITECTURE
from hyperderm.settings.schema import Architecture, Checked
from hyperderm.storage.file_format import MODEL_FILE_NAME, FileFormat
from hyperderm.taxonomy import Taxonomy
from hyperderm.training.sampling import shares_of


class Adaptation(Checked):
    """What makes a model one site's own."""

    class_counts: tuple[int, ...]
    """The site's images of each class that it was adapted with."""
    class_shares: tuple[PositiveFloat, ...]
    """The mix of classes that its probabilities assume."""


class ModelCard(Checked):
    architecture: Architecture
    taxonomy: Taxonomy
    """Only the classes that the model knows, in the order of its logits."""
    class_counts: tuple[int, ...]
    """Training images of each class, over all sites."""
    calibration: Calibration
    trust: Trust | None = None
    tested_on: Literal["run", "site", "folds"] | None = None
    """Where `trust` is from: all of a run's test images, one site's, or a cross-validation over one
    site's images. Format 1 does not say."""
    adaptation: Adaptation | None = None
    trained_backbone: bool = False
    """Whether its run changed the backbone, whose features then flatter the training images."""
    bfloat16: bool = False
    """Whether its run allowed the backbone that precision in scoring, as `predict` then does."""

    @property
    def class_shares(self) -> NDArray[np.float64]:
        """The mix of classes that the probabilities assume."""
        if self.adaptation:
            return np.array(self.adaptation.class_shares)
        return shares_of(self.class_counts)

    @field_validator("architecture", mode="before")
    @classmethod
    def _migrate(cls, stored: Any) -> Any:
        return FORMAT_1_ARCHITECTURE | stored if isinstance(stored, dict) else stored


class TrainedModel(NamedTuple):
    card: ModelCard
    network: Network


_FORMAT = FileFormat("model", 2, ModelCard)


def write_model(path: Path, model: TrainedModel, *, private: bool = False) -> None:
    state = model.network.state_dict()
    arrays = {name: each.cpu().numpy() for name, each in state.items()}
    _FORMAT.write(path, model.card, arrays, private=private)


def read_card(path: Path) -> ModelCard:
    """What a model file says of itself, without building its network."""
    return _FORMAT.read(path)[0]


def read_model(path: Path) -> TrainedModel:
    """Open a model file, or the model of a run folder."""
    if path.is_dir():
        path /= MODEL_FILE_NAME
    card, arrays = _FORMAT.read(path)
    architecture = card.architecture
    parts = f"the method {architecture.method} and the backbone {architecture.backbone}"
    try:
        network = Network(Backbone(architecture), card.taxonomy)
    except NotInstalled as error:
        raise NotInstalled(
            f"{path} needs a plug-in; install its package, or in Python register it first: {error}"
        ) from error
    except ValidationError as error:
        raise InputError(f"{path} has settings that {parts} here refuse") from error
    if card.adaptation:
        network.correction = network.blank_correction()
    try:
        network.load_state_dict({name: torch.from_numpy(each) for name, each in arrays.items()})
    except RuntimeError as error:
        raise InputError(
            f"{path} does not fit {parts} as they are here; "
            "install the versions of timm and of any plug-in that it was trained with"
        ) from error
    return TrainedModel(card, network)
