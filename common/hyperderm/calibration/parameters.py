"""What a model file keeps of the calibration. A part that validation could not support is None."""

import numpy as np
from numpy.typing import NDArray
from pydantic import Field
from scipy.special import softmax

from hyperderm.settings.schema import Checked


class Threshold(Checked):
    value: float = Field(ge=0, le=1)
    target: float = Field(gt=0, lt=1)
    """The rate that it was set to reach."""
    lesions: int = Field(ge=0)
    """The validation lesions that it was set on."""


class Calibration(Checked):
    offsets: tuple[float, ...]
    """Added to each class's logit, to bring in the training population's class frequencies."""
    temperature: float = Field(1.0, gt=0)
    urgent_branch: str = "malignant"
    referral: Threshold | None = None
    """An image is referred if the urgent branch is at least this probable."""
    node: Threshold | None = None
    """A node is given as the answer if it is at least this probable."""

    def probabilities(self, logits: NDArray[np.floating]) -> NDArray[np.float64]:
        scaled = logits.astype(np.float64) / self.temperature + self.offsets
        return np.asarray(softmax(scaled, axis=1))
