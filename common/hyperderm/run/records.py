"""What a run says about itself: a line of `rounds.jsonl`, and `result.json`."""

import platform
from importlib.metadata import version

from pydantic import BaseModel

from hyperderm.calibration import Trust
from hyperderm.metrics.scores import Scores

_PACKAGES = ("hyperderm", "flwr", "torch", "torchvision", "timm", "geoopt", "numpy", "pillow")


class TrainingScores(BaseModel):
    """On the images as they were drawn and augmented."""

    loss: float | None = None
    accuracy: float | None = None


class RoundRecord(BaseModel):
    round: int
    unix_time: float
    seconds: float
    """Since the launch, without the time that the run lay interrupted."""
    sites: list[str]
    """Those whose update is in this round's model; in round 0, whose statistics are."""
    bytes_up_per_site: int
    """The mean over those sites of all that each sent in the round."""
    steps: int
    train_seconds: float
    saturated: int
    lr_factor: float | None
    train: TrainingScores
    val: Scores
    val_sites: dict[str, float | None]
    """The sites in `val`, each with its own balanced accuracy if it has enough images."""
    left_out: dict[str, str]
    """Sites that were asked and are missing from the update or from `val`, with the reason."""


class Holding(BaseModel):
    """A site's images of each class."""

    train: dict[str, int] = {}
    val: dict[str, int] = {}
    test: dict[str, int] = {}


class Result(BaseModel):
    best_round: int
    seconds: float
    test: Scores
    sites: dict[str, Scores]
    left_out: dict[str, str]
    """Sites that `test` lacks, with the reason."""
    trust: Trust | None = None
    """Calibration, referral and node, on the same images as `test`."""
    confusion: list[list[int]] = []
    """Test images over all sites: a row for each true class, in the order of `test.recall`."""
    holdings: dict[str, Holding] = {}
    """By site. Empty in a real federation, whose server learns nothing by class and site."""
    versions: dict[str, str] = {}


def package_versions() -> dict[str, str]:
    return {"python": platform.python_version(), **{name: version(name) for name in _PACKAGES}}
