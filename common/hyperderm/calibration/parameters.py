"""What a model file keeps of the calibration. A part that validation could not support is None."""

from types import ModuleType
from typing import TYPE_CHECKING, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import AliasChoices, Field, PositiveFloat, PositiveInt, model_validator
from scipy.special import log_softmax, softmax

from hyperderm.settings.schema import Checked

if TYPE_CHECKING:
    from torch import Tensor

Rows = TypeVar("Rows", NDArray[np.float64], "Tensor")
"""A row for each image. An export runs the same lines as `predict`, on tensors."""


class Threshold(Checked):
    value: float = Field(ge=0, le=1)
    target: float = Field(gt=0, lt=1)
    """The rate that it was set to reach."""
    lesions: int = Field(ge=0)
    """The validation lesions that it was set on."""


class Channels(Checked):
    """Of the mean output of each backbone channel, over training images."""

    widths: tuple[PositiveInt, ...]
    """The channels of each stage."""
    mean: tuple[float, ...]
    spread: tuple[PositiveFloat, ...]

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        if not sum(self.widths) == len(self.mean) == len(self.spread):
            raise ValueError("each channel needs one mean and one spread")
        return self


class Calibration(Checked):
    offsets: tuple[float, ...]
    """Added to each class's logit, to bring in the training population's class frequencies."""
    temperature: float = Field(1.0, gt=0)
    urgent_branch: str = "malignant"
    referral: Threshold | None = None
    """An image is referred if the urgent branch is at least this probable."""
    node: Threshold | None = None
    """A node is given as the answer if it is at least this probable."""
    channels: Channels | None = None
    ood_threshold: float | None = Field(
        None, gt=0, validation_alias=AliasChoices("ood_threshold", "strange_beyond")
    )
    """A picture with a higher out-of-distribution score is unlike the training data."""

    def probabilities(self, logits: NDArray[np.floating]) -> NDArray[np.float64]:
        return np.asarray(softmax(self.scaled(logits.astype(np.float64)), axis=1))

    def losses(
        self,
        logits: NDArray[np.floating],
        labels: NDArray[np.intp],
        temperatures: NDArray[np.float64],
    ) -> NDArray[np.float64]:
        """The summed cross-entropy at each of `temperatures`."""
        truths = np.arange(len(labels)), labels
        scaled = (self.scaled(logits.astype(np.float64), each) for each in temperatures)
        return np.array([-log_softmax(each, axis=1)[truths].sum() for each in scaled])

    def scaled(self, logits: Rows, temperature: float | None = None, xp: ModuleType = np) -> Rows:
        """The calibrated logits. `xp` is the library of `logits`: numpy or torch."""
        offsets: Rows = xp.asarray(self.offsets, dtype=logits.dtype)
        return logits / (temperature or self.temperature) + offsets
