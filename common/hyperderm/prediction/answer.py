"""What a model says of one picture."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from hyperderm.data.details import NO_DETAILS, Details
from hyperderm.data.images import Pixels
from hyperderm.taxonomy import Node

ROOT_NAME = "any"


@dataclass(frozen=True)
class Prediction:
    """What the model cannot give is None or empty; docs/predict.md explains each field."""

    image: str
    label: str | None = None
    """The class-balanced decision. It need not be the likeliest class."""
    probabilities: dict[str, float] = field(default_factory=dict)
    differential: tuple[str, ...] = ()
    """By probability: the likeliest classes, `label`, and a referral's likeliest urgent class."""
    node: Node | None = None
    """The path of the deepest node that the evidence supports and that holds `label`.
    `()` is the root."""
    p_malignant: float | None = None
    """The probability of the urgent branch."""
    refer: bool | None = None
    unfamiliar: bool | None = None
    """Whether the picture is unlike the training data, so that the rest means little."""
    error: str | None = None
    """Why the file could not be read."""
    referral_score: float | None = field(default=None, kw_only=True)
    """What met or missed the threshold: `p_malignant` without a clinic's own frequencies."""
    closer_look: tuple[float, float, float, float] | None = None
    """If the answer is for a part of the photo: its left, top, right and bottom, in shares."""
    pixels: Pixels | None = field(default=None, repr=False, compare=False)
    heat_map: NDArray[np.float32] | None = field(default=None, repr=False, compare=False)
    """From 0 to 1, on a coarse grid over `pixels`. Both are kept only if asked for."""
    aspect: float | None = field(default=None, repr=False, compare=False)
    """Width over height of what `pixels` shows, before it was stretched."""
    embedding: NDArray[np.float32] | None = field(default=None, repr=False, compare=False)
    """The point that the head classifies: in the Poincaré ball, for a hyperbolic head."""
    features: NDArray[np.float32] | None = field(default=None, repr=False, compare=False)
    """The backbone's, standardized. These two are also kept only if asked for."""
    details: Details = NO_DETAILS
    """Those of the patient's details that went into the answer."""

    @property
    def node_name(self) -> str | None:
        return None if self.node is None else " / ".join(self.node) or ROOT_NAME
