"""Every setting, with its type, limits, default and meaning.

Users see one flat set of keys. The classes group them by who needs them: a model file keeps the
`Architecture`. Sites are sent the `Recipe` and the `Schedule`, which can name no path, module or
download. A plug-in declares keys of its own, which are held beside these as pydantic's extras.
"""

import math
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from hyperderm.plugins import plugin_values
from hyperderm.settings.backbones import NAME, BackboneConfig, is_published
from hyperderm.settings.migration import with_successors

SettingsGroup = TypeVar("SettingsGroup", bound="Checked")
Column = Literal[
    "image",
    "label",
    "lesion_id",
    "patient_id",
    "site",
    "split",
    "age",
    "sex",
    "body_site",
    "skin_tone",
]

Detail = Literal["age", "sex", "body_site"]

_DEFAULT_BACKBONE = "tf_efficientnetv2_s.in21k"


def _height_and_width(size: Any) -> Any:
    sides = str(size).lower().split("x") if isinstance(size, int | str) else size
    return sides * 2 if isinstance(sides, list) and len(sides) == 1 else sides


def _shares(typed: Any) -> Any:
    return re.split("[:,/]", typed) if isinstance(typed, str) else typed


Side = Annotated[int, Field(ge=16, le=1024)]
Share = Annotated[float, Field(ge=0)]


class Checked(BaseModel):
    """Immutable, finite, and with no unknown key."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    def only(self, group: type[SettingsGroup]) -> SettingsGroup:
        """The part of these settings that `group` declares, with those of its plug-ins."""
        values = self.model_dump(include=set(group.model_fields))
        return group(
            **values | (plugin_values(self, group) if issubclass(group, Architecture) else {})
        )

    def changed(self, **changes: Any) -> Self:
        """A checked copy with some values replaced."""
        return type(self)(**self.model_dump() | changes)


class DataSettings(Checked):
    """Where the images are and how to read their labels."""

    data: Path | None = None
    """A folder or a table. With none, the synthetic set."""
    taxonomy: Path | None = None
    """The tree of diagnoses. With none, the data's own tree or the built-in dermoscopy tree."""
    images: Path | None = None
    """The folder of a table's images, if they are not beside or below the table."""
    columns: dict[Column, str] = {}
    """The table's own names for the columns, as in `{label: Diagnosis}`, or `folder_2`."""
    rename_labels: dict[str, str] = {}
    """Labels to read as another class, as in `{mole: nv}`."""
    exclude_labels: list[str] = []
    """Labels whose images are left out on purpose."""
    diagnosis_depth: int = Field(3, ge=1, le=5)
    """The level of an ISIC Archive export's tree that gives the label."""
    site_local_ids: bool | None = None
    """Whether each site numbers its own patients, so that equal ids are different people."""
    split_shares: Annotated[tuple[Share, Share, Share], BeforeValidator(_shares)] = (7, 1, 2)
    """Training, validation and test shares, where the data has no split of its own."""
    split_seed: int = Field(0, ge=0)
    """Seeds the split and the partition, so that runs with another `seed` share them."""
    max_left_out: float = Field(0.2, ge=0, le=1)
    """A run stops if a larger share of the images is unusable."""

    @field_validator("columns", "rename_labels", mode="before")
    @classmethod
    def _allow_blanks(cls, names: Any) -> Any:
        if isinstance(names, dict):
            return {key: name or "" for key, name in names.items()}
        return names or {}

    @field_validator("exclude_labels", mode="before")
    @classmethod
    def _allow_one_label(cls, labels: Any) -> Any:
        return [labels] if labels and isinstance(labels, str) else labels or []


class PartitionSettings(Checked):
    """How one machine's data is partitioned among simulated sites."""

    partition: Literal["auto", "site", "equal", "dirichlet", "size"] = "auto"
    """`auto` is `site` if the data has that column, else `equal`."""
    clients: int = Field(4, ge=1, le=1000)
    """The number of sites in a generated partition."""
    dirichlet_alpha: float = Field(0.5, gt=0)
    """Label skew of `dirichlet`: smaller is more skewed."""
    size_ratio: float = Field(10, ge=1)
    """Size skew of `size`: the largest site over the smallest."""


class Architecture(Checked):
    """The shape of the network and of its input."""

    model_config = ConfigDict(extra="allow")

    backbone: str = Field(_DEFAULT_BACKBONE, pattern=NAME)
    """The name of a timm model or of a plug-in, or timm's names joined by `+`."""
    backbone_config: BackboneConfig | None = Field(None, exclude_if=lambda config: config is None)
    """What a run read from the `config.json` of a backbone on the hub or in a folder."""
    image_size: Annotated[tuple[Side, Side], BeforeValidator(_height_and_width)] = (224, 224)
    """Pixels: one number, or height and width as in `75x100`."""
    image_fit: Literal["stretch", "crop"] = "stretch"
    """Stretch the whole picture to fit, or keep only its centre, at its true aspect."""
    canonical_pose: bool = True
    """Flip and turn each picture into one pose, so that the answer does not depend on it."""
    features: Literal["block_means", "blocks", "stages", "last", "flatten"] = "block_means"
    """The mean of every block's output over the frame and its centre; those and the deviations;
    the mean of every stage's output; the mean of the last; or the last unpooled."""
    most_features: int = Field(2500, ge=100, le=8000)
    """About the most that the blocks give; channels are left out to keep to that."""
    directions: int = Field(512, ge=0, le=8192)
    """Principal directions of the features that the warm start keeps; 0 keeps the features."""
    details: tuple[Detail, ...] = ()
    """The patient's details that are inputs beside the picture: any of `age`, `sex` and
    `body_site`. Any may be missing for any image."""
    method: str = "hyperbolic_lcd"
    """The head and its loss."""
    hidden_units: int = Field(256, ge=0, le=8192)
    """ReLU units between the features and the head; 0 for none."""
    dropout: float = Field(0.1, ge=0, lt=1)
    """On the features, with `directions=0`."""

    @field_validator("details", mode="before")
    @classmethod
    def _in_one_order(cls, typed: Any) -> Any:
        names = typed.split(",") if isinstance(typed, str) else typed or ()
        if not isinstance(names, list | tuple):
            return names
        keys = {re.sub("[ -]", "_", str(name).strip().lower()) for name in names}
        return sorted(keys - {"", "none"})


class Recipe(Architecture):
    """How a site trains."""

    seed: int = Field(0, ge=0, lt=2**32)
    """Seeds initial weights, the choice of sites, batches and augmentation."""
    optimizer: Literal["adam", "sgd"] = "adam"
    """The sites' optimizer."""
    lr: float = Field(4e-3, gt=0, le=10)
    """Learning rate of the head. With `directions`, it falls in proportion below 5,000 images."""
    backbone_lr: float = Field(0.0, ge=0, le=10)
    """Learning rate of the backbone. 0 freezes it, and its features are cached."""
    momentum: float = Field(0.0, ge=0, lt=1)
    """Of `sgd`."""
    keep_optimizer: bool = True
    """Sites keep their optimizer's state between rounds. A centralized run always does."""
    local_steps: int | None = Field(16, ge=1, le=100_000)
    """With a frozen backbone, the steps that every site takes in a round, in place of
    `batch_size`. A small site then has small batches, and its say does not shrink twice."""
    batch_size: int = Field(32, ge=1, le=4096)
    """Images in a step."""
    local_epochs: float = Field(2.0, ge=0, le=100)
    """Images drawn in a round, as a multiple of the training images."""
    resample_power: float = Field(0.5, ge=0, le=1)
    """Draw images in proportion to their class's global frequency to the minus this power.
    0 gives plain epochs."""
    images_per_class: int | None = Field(None, ge=1, le=1_000_000)
    """Make an epoch this many augmented images of each class, in place of `resample_power`."""
    adjust_logits: bool = True
    """Add the log of the class prior to the logits in the loss, for a class-balanced decision."""
    site_blind: bool = True
    """Keep the model from judging by the camera: leave out the directions in which sites differ,
    and adjust the logits by each site's own prior."""
    augmentation: Literal["light", "yu", "hu", "none"] = "light"
    """The random changes made to training images, if the backbone is trained."""
    frozen_stages: int = Field(2, ge=0, le=100)
    """Early stages of the backbone that are neither trained nor sent back."""
    freeze_batch_norm: bool = True
    """Keep the pretrained BatchNorm layers as they are, and fold them into the convolutions."""
    plain_training: bool = False
    """Train as the papers do: on whole pictures, with no warm-up of the learning rates in each
    round, and the depthwise convolutions too."""
    mixed_precision: bool = True
    """Run a frozen backbone in bfloat16 on a CPU that has the instructions. Train one in 16 bits
    on a GPU, and on such a CPU if BatchNorm is frozen, `plain_training` is off and `image_size` is
    above 80."""
    strategy: str = "fedavg"
    """How the sites' updates become the next model."""

    @property
    def scores_in_bfloat16(self) -> bool:
        """Where a CPU has the instructions. A trained backbone always scores in float32."""
        return self.mixed_precision and not self.backbone_lr

    def steps_for(self, images: int) -> int:
        """In a round that draws so many."""
        if self.local_steps and not self.backbone_lr:
            return min(images, self.local_steps)
        return math.ceil(images / self.batch_size)

    @property
    def train_crop(self) -> float:
        """The share of the side that training sees, if the backbone takes any size."""
        return 1 if self.plain_training else 0.8

    @property
    def warm_up_steps(self) -> int:
        """Over which a fresh optimizer's learning rates rise."""
        return 0 if self.plain_training else 8

    @property
    def freeze_depthwise(self) -> bool:
        """Those convolutions hold few weights, and have the slowest gradients."""
        return not self.plain_training


class Machine(Checked):
    """What a machine computes with."""

    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    """`auto` takes a GPU if there is one."""
    cores: int | None = Field(None, ge=1)
    """The most cores to use; all by default."""


class Schedule(Checked):
    """How a run goes from its first model to its last, with any number of sites."""

    rounds: int = Field(20, ge=0, le=100_000)
    """Rounds after the warm start."""
    warm_start: bool = True
    """Fit the head on the sites' summed feature statistics before the first round."""
    warm_start_steps: int = Field(400, ge=1, le=100_000)
    """Steps of that fit."""
    schedule: Literal["cosine", "step", "plateau", "constant"] = "cosine"
    """How the learning rates fall over the rounds."""
    decay_factor: float = Field(0.1, gt=0, le=1)
    """What `step` and `plateau` multiply the rates by."""
    decay_rounds: int = Field(15, ge=1)
    """Rounds between the drops of `step`; rounds with no better validation loss for `plateau`."""
    early_stop_rounds: int | None = Field(None, ge=1)
    """Stop after this many rounds with no better model."""
    urgent_branch: str = "malignant"
    """The branch of the tree that a referral is for."""
    sensitivity: float = Field(0.95, gt=0, lt=1)
    """The share of urgent lesions that the referral threshold is set to catch."""
    coverage: float = Field(0.9, gt=0, lt=1)
    """The rate at which the node given as an answer should hold the truth."""


class Settings(Schedule, Machine, Recipe, PartitionSettings, DataSettings):
    """Everything that a run is given. The keys declared here are the coordinator's."""

    model_config = ConfigDict(extra="allow")

    backbone: str = _DEFAULT_BACKBONE
    """A timm model's name, `hf-hub:OWNER/NAME`, a folder such as `./mine`, or a plug-in."""
    weights: str = "pretrained"
    """The backbone's start: `pretrained` (from the hub), the path of a file, or `random`."""
    start_from: Path | None = None
    """An earlier run or model file to start from."""
    clients_per_round: int | None = Field(None, ge=1)
    """Sites drawn to train in a round; all by default."""
    quorum: float = Field(0.5, gt=0, le=1)
    """The share of the sites asked that must answer for the run to go on."""
    deadline_s: float = Field(7200, gt=0)
    """How long a site may take over one answer."""
    masking: bool | None = None
    """Let the server learn only sums. By default on in a real federation and off in simulation."""
    processes: int = Field(4, ge=1, le=256)
    """Site processes in a simulation."""
    own_models: bool = True
    """End a simulation with a model for each site. Each is as large as the federation's."""
    tensorboard: bool = False
    """Also write the curves for TensorBoard, into the run folder."""

    def only(self, group: type[SettingsGroup]) -> SettingsGroup:
        """Sites and model files know a published backbone by its architecture alone."""
        if self.backbone_config and not issubclass(group, Settings):
            named = self.model_copy(update={"backbone": self.backbone_config.architecture})
            return Checked.only(named, group)
        return super().only(group)

    def changed(self, **changes: Any) -> Self:
        return super().changed(**changes).asked_for(self.model_fields_set)

    def asked_for(self, keys: set[str]) -> Self:
        """A copy whose `model_fields_set` says which settings the user chose."""
        copy = self.model_copy()
        copy.model_fields_set.clear()
        copy.model_fields_set.update(keys)
        return copy

    def settled(self) -> "Settings":
        """As a run keeps them: with every setting of the chosen plug-ins, and none of others.

        A published backbone's `config.json` is read now, and never again.
        """
        settings = self.only(Settings)
        if not is_published(self.backbone):
            return settings
        from hyperderm.network.backbone.published import published_config  # imports PyTorch

        return settings.changed(backbone_config=published_config(self.backbone))

    @property
    def starts_from_published(self) -> bool:
        """Whether the first weights are those beside the backbone's `config.json`."""
        return is_published(self.backbone) and self.weights == "pretrained" and not self.start_from

    @model_validator(mode="before")
    @classmethod
    def _migrate(cls, values: Any) -> Any:
        return with_successors(values) if isinstance(values, dict) else values

    @model_validator(mode="after")
    def _need_warm_start(self) -> Self:
        """Only the warm start can find the directions, unless an earlier model brings them."""
        if not self.warm_start and not self.start_from:
            self.__dict__["directions"] = 0
        return self

    @model_validator(mode="after")
    def _check_backbone(self) -> Self:
        name, config = self.backbone, self.backbone_config
        if not is_published(name) and not re.match(NAME, name):
            raise ValueError(f"backbone is '{name}': give a name, hf-hub:OWNER/NAME or ./FOLDER")
        if not is_published(name) and config and config.architecture != name:
            raise ValueError(
                f"backbone_config is of another backbone than {name}; set it to null as well"
            )
        return self

    @model_validator(mode="after")
    def _check_split(self) -> Self:
        if not self.split_shares[0]:
            raise ValueError("split_shares leaves nothing for training; try [7, 1, 2]")
        return self
