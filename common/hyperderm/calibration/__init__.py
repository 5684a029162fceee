"""What turns a network's logits into probabilities."""

import numpy as np
from numpy.typing import NDArray
from pydantic import Field
from scipy.special import softmax

from hyperderm.settings.schema import Checked


class Calibration(Checked):
    offsets: tuple[float, ...]
    """Added to each class's logit, to bring in the training population's class frequencies."""
    temperature: float = Field(1.0, gt=0)

    def probabilities(self, logits: NDArray[np.float32]) -> NDArray[np.float64]:
        scaled = logits.astype(np.float64) / self.temperature + self.offsets
        return np.asarray(softmax(scaled, axis=1))
