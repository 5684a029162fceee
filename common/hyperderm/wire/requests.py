"""What the server may ask. A site checks every request, since it does not trust the server."""

from importlib.metadata import version
from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveInt, TypeAdapter

from hyperderm.calibration import Calibration
from hyperderm.calibration.fitting import Step
from hyperderm.settings.schema import Checked, Recipe, Schedule
from hyperderm.taxonomy import Taxonomy
from hyperderm.training.sampling import drawn_prior
from hyperderm.wire.fixed_point import Shapes, UpdateScale

VERSION = version("hyperderm")
FEWEST_IMAGES_FOR_PUBLIC_SCORES = 20

UpdateKind = Literal["delta", "normalized_delta"]
"""The change in the trained weights over a round, or that change for each local step."""


class Request(Checked):
    version: str = VERSION
    run: str = Field(pattern=r"^[0-9a-f]{16}$")
    """Names the run; it stays the same when the run is resumed."""
    recipe: Recipe
    schedule: Schedule = Schedule()
    """No answer depends on it. It lets a site repeat the run alone."""
    taxonomy: Taxonomy
    """The whole tree, which sites read their labels against."""
    sites: int = Field(ge=1)
    """The most sites whose answers will be summed."""


class Survey(Request):
    """Asks for class counts. With the backbone's `weights`, also for feature moments."""

    kind: Literal["survey"] = "survey"

    def shapes(self, feature_width: int) -> Shapes:
        """The statistics in an answer."""
        classes = len(self.taxonomy.classes)
        return {
            "train_counts": (classes,),
            "test_counts": (classes,),
            "class_sums": (classes, feature_width),
            "second_moment": (feature_width * (feature_width + 1) // 2,),
        }


class ModelRequest(Request):
    """A request that comes with the network's `weights`."""

    class_counts: dict[str, PositiveInt]
    """The model's classes, in order, with their training images over all sites."""
    round: int = Field(ge=0)

    @property
    def model_taxonomy(self) -> Taxonomy:
        return self.taxonomy.keep(self.class_counts)


class Train(ModelRequest):
    """Asks for a round of training. SCAFFOLD's comes with the server's `control` array."""

    kind: Literal["train"] = "train"
    lr_factor: float = Field(gt=0, le=1)
    scales: dict[UpdateKind, UpdateScale]
    """The updates that the strategy needs."""
    last_counted: dict[str, PositiveInt]
    """For each site, the last committed round that holds its update."""

    def shapes(self, running_statistics: int) -> Shapes:
        """The statistics in an answer. All but `images`, `steps` and `saturated` are weighted."""
        scalars = ("images", "steps", "saturated", "loss", "accuracy", "effective_steps")
        return dict.fromkeys(scalars, ()) | {"running": (running_statistics,)}


class Refit(ModelRequest):
    """Asks for the survey's moments again, of the features as the network standardizes them."""

    kind: Literal["refit"] = "refit"
    scale: UpdateScale
    """Of the second moment, which travels like an update and is then no larger than one."""

    def shapes(self, feature_width: int) -> Shapes:
        classes = len(self.class_counts)
        return {
            "train_counts": (classes,),
            "class_sums": (classes, feature_width),
            "squares": (feature_width,),
        }

    @property
    def class_weights(self) -> NDArray[np.float64]:
        """An image counts in the second moment as it does in training. Their mean is 1."""
        counts = list(self.class_counts.values())
        return drawn_prior(self.recipe, counts) * sum(counts) / counts


class Score(ModelRequest):
    """Asks for the tally of one split. The test split is asked for once, of the final model."""

    kind: Literal["score"] = "score"
    split: Literal["val", "test"]
    calibration: Calibration


class Calibrate(ModelRequest):
    """Asks for one step's sums over the validation split, under what has been fitted so far."""

    kind: Step
    calibration: Calibration


AnyRequest = Annotated[Survey | Train | Refit | Score | Calibrate, Field(discriminator="kind")]
REQUESTS: TypeAdapter[AnyRequest] = TypeAdapter(AnyRequest)


class ClearMetadata(Checked):
    """All that a site says in the clear."""

    size: int = Field(ge=0)
    """Its training images."""
    accuracy: float | None = Field(default=None, ge=0, le=1)
    balanced_accuracy: float | None = Field(default=None, ge=0, le=1)


def upper_triangle(width: int) -> NDArray[np.bool_]:
    """The half of a symmetric matrix that travels."""
    return ~np.tri(width, k=-1, dtype=bool)
