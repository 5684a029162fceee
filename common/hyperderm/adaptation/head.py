"""A correction of the head: logistic regression on top of its logits, with a Gaussian prior at 0.

A few images hardly move it, and a class that the site never saw stays where it was.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax

from hyperderm.calibration.advice import Indices
from hyperderm.metrics.scores import Numbers

Floats = NDArray[np.float32]

# How far the prior expects a logit to move: for a whole class, and from image to image.
_BIAS_SPREAD, _WEIGHT_SPREAD = 0.5, 1.4
_MOST_STEPS, _TOLERANCE = 40, 1e-5


class Linear(NamedTuple):
    weight: Floats
    bias: Floats

    def __call__(self, features: Floats) -> Floats:
        return features @ self.weight + self.bias


def fit_correction(features: Floats, logits: Floats, labels: Indices) -> Linear:
    """`logits` are calibrated, for the site's own mix of classes."""
    width, classes = features.shape[1], logits.shape[1]
    if not len(labels):
        return Linear(np.zeros((width, classes), np.float32), np.zeros(classes, np.float32))
    mean, truths = features.mean(axis=0), np.eye(classes, dtype=np.float32)[labels]
    scale = _WEIGHT_SPREAD / max(1, float(np.linalg.norm(features)) / len(labels) ** 0.5)
    # In these units the prior is a standard normal.
    inputs = np.column_stack([(features - mean) * scale, np.full(len(labels), _BIAS_SPREAD, "f4")])

    def loss_and_slope(flat: Numbers) -> tuple[float, Numbers]:
        fitted = log_softmax(logits + inputs @ flat.reshape(-1, classes).astype("f4"), axis=1)
        loss = flat @ flat / 2 - (fitted * truths).sum(dtype=np.float64)
        return float(loss), flat + (inputs.T @ (np.exp(fitted) - truths)).ravel()

    start, options = np.zeros((width + 1) * classes), {"maxiter": _MOST_STEPS, "ftol": _TOLERANCE}
    found = minimize(loss_and_slope, start, jac=True, method="L-BFGS-B", options=options).x
    rows = found.reshape(-1, classes).astype(np.float32)
    weight = rows[:-1] * scale
    return Linear(weight, rows[-1] * _BIAS_SPREAD - mean @ weight)
