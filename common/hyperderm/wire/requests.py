"""What the server may ask. A site checks every request, since it does not trust the server.

Each request has the schema of its answer, which both sides use.
"""

from collections.abc import Mapping
from importlib.metadata import version
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeInt, PositiveInt, TypeAdapter

from hyperderm.calibration import Calibration
from hyperderm.calibration.fitting import Step, step_shapes
from hyperderm.calibration.trust import trust_shapes
from hyperderm.metrics.scores import tally_shapes
from hyperderm.settings.schema import Checked, Recipe, Schedule
from hyperderm.taxonomy import Taxonomy
from hyperderm.training.sampling import drawn_prior
from hyperderm.wire.fixed_point import UpdateScale
from hyperderm.wire.schema import Schema, VectorForm

VERSION = version("hyperderm")
FEWEST_IMAGES_FOR_PUBLIC_SCORES = 20
_LARGEST_SCATTER = 2**14  # for one image, in squared standard deviations

Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]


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
    schema_digest: str | None = None
    """Of the server's schema for the answer. A site whose own differs gives none."""
    fixed: dict[Literal["backbone", "constants"], Digest] = Field(default_factory=dict)
    """The digests of the weights that no round changes. Each is sent to a site only once."""


class Survey(Request):
    """Asks for counts by class and by detail. With a fixed `backbone`, for feature sums too."""

    kind: Literal["survey"] = "survey"

    def answer_schema(self, feature_width: int, detail_bins: int = 0) -> Schema:
        """An unfinished run keeps its masked survey on disk, in this order."""
        classes = len(self.taxonomy.classes)
        return Schema(
            {
                "class_sums": (classes, feature_width),
                "squares": (feature_width,),
                "test_counts": (classes,),
                "train_counts": (classes,),
                "detail_counts": (classes, detail_bins),
            }
        )


class ModelRequest(Request):
    """A request that comes with the network's `weights`."""

    class_counts: dict[str, NonNegativeInt]
    """The model's classes, in order, with their training images over all sites. A class that
    only an earlier model was trained on has none."""
    round: int = Field(ge=0)

    @property
    def model_taxonomy(self) -> Taxonomy:
        return self.taxonomy.keep(self.class_counts)


class Train(ModelRequest):
    """Asks for a round of training. It also comes with the arrays that the strategy broadcasts."""

    kind: Literal["train"] = "train"
    lr_factor: float = Field(gt=0, le=1)
    scales: dict[str, UpdateScale]
    """Of each of the strategy's uploads."""
    last_counted: dict[str, PositiveInt]
    """For each site, the last committed round that holds its update."""

    def answer_schema(self, trained: slice, running: slice) -> Schema:
        """The slices are the flat weights'. Means are sent times the site's `images`."""
        counts = dict.fromkeys(("images", "steps", "saturated"), ())
        means = dict.fromkeys(("loss", "accuracy", "effective_steps"), ())
        return Schema(
            {**counts, **means, "running": (running.stop - running.start,)},
            {name: VectorForm(scale.dtype, trained.stop) for name, scale in self.scales.items()},
        )

    def decode_uploads(
        self, answer: Mapping[str, NDArray[Any]], images: float
    ) -> dict[str, NDArray[np.float32]]:
        """Their means, from the answer or the sum of answers of sites that trained on `images`."""
        return {name: scale.decode(answer[name], images) for name, scale in self.scales.items()}


class Scatter(ModelRequest):
    """Asks how the features spread about their class's mean, for the warm start.

    In place of `weights` it comes with the survey's `class_means`, and each feature's `scale`.
    """

    kind: Literal["scatter"] = "scatter"

    def answer_schema(self, feature_width: int) -> Schema:
        return Schema(
            {}, {"scatter": VectorForm(self.scale.dtype, _triangle_length(feature_width))}
        )

    @property
    def scale(self) -> UpdateScale:
        """It travels like an update, in half the bits of a statistic."""
        images = sum(self.class_counts.values())
        return UpdateScale(bits=32, bound=_LARGEST_SCATTER, total_weight=images)

    @property
    def class_weights(self) -> NDArray[np.float64]:
        """An image counts in the scatter as it does in training. Their mean is 1."""
        counts = list(self.class_counts.values())
        return drawn_prior(self.recipe, counts) * sum(counts) / counts


class Score(ModelRequest):
    """Asks for the tally of one split. The test split is asked for once, of the final model."""

    kind: Literal["score"] = "score"
    split: Literal["val", "test"]
    calibration: Calibration
    held_out: bool = True
    """False if the run began from a model whose training images the sites cannot know."""

    def answer_schema(self) -> Schema:
        classes = len(self.class_counts)
        return Schema(
            tally_shapes(classes) | (trust_shapes(classes) if self.split == "test" else {})
        )


class Calibrate(ModelRequest):
    """Asks for one step's sums over the validation split, under what has been fitted so far."""

    kind: Step
    calibration: Calibration

    def answer_schema(self, channels: int) -> Schema:
        return Schema(step_shapes(self.kind, channels))


AnyRequest = Annotated[Survey | Scatter | Train | Score | Calibrate, Field(discriminator="kind")]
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


def _triangle_length(width: int) -> int:
    return width * (width + 1) // 2
