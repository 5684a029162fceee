"""`model.safetensors`: everything needed to use a trained model, in one file."""

from pathlib import Path
from typing import Any, NamedTuple

import torch
from pydantic import ValidationError, field_validator

from hyperderm.calibration import Calibration, Trust
from hyperderm.errors import InputError
from hyperderm.network import Backbone, Network
from hyperderm.plugins import NotInstalled
from hyperderm.settings.migration import FORMAT_1_ARCHITECTURE
from hyperderm.settings.schema import Architecture, Checked
from hyperderm.storage.file_format import MODEL_FILE_NAME, FileFormat
from hyperderm.taxonomy import Taxonomy


class ModelCard(Checked):
    architecture: Architecture
    taxonomy: Taxonomy
    """Only the classes that the model knows, in the order of its logits."""
    class_counts: tuple[int, ...]
    """Training images of each class, over all sites."""
    calibration: Calibration
    trust: Trust | None = None
    """Measured on the test split."""
    bfloat16: bool = False
    """Whether its run allowed the backbone that precision in scoring, as `predict` then does."""

    @field_validator("architecture", mode="before")
    @classmethod
    def _migrate(cls, stored: Any) -> Any:
        return FORMAT_1_ARCHITECTURE | stored if isinstance(stored, dict) else stored


class TrainedModel(NamedTuple):
    card: ModelCard
    network: Network


_FORMAT = FileFormat("model", 2, ModelCard)


def write_model(path: Path, model: TrainedModel) -> None:
    state = model.network.state_dict()
    _FORMAT.write(path, model.card, {name: each.cpu().numpy() for name, each in state.items()})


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
    try:
        network.load_state_dict({name: torch.from_numpy(each) for name, each in arrays.items()})
    except RuntimeError as error:
        raise InputError(
            f"{path} does not fit {parts} as they are here; "
            "install the versions of timm and of any plug-in that it was trained with"
        ) from error
    return TrainedModel(card, network)
