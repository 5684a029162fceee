"""What a comparison found: the content of `comparison.json`."""

from collections.abc import Sequence
from statistics import fmean, stdev
from typing import Literal, Self

from pydantic import BaseModel

from hyperderm.metrics.bootstrap import Interval
from hyperderm.metrics.paired import Difference, Judgement, Verdict
from hyperderm.metrics.scores import Scores

SCORES = (*Scores().model_dump(exclude={"n", "loss", "recall"}), "sensitivity", "specificity")
"""Not the loss, which has no bound for a lone site that lacks a class."""
COSTS = ("best_round", "seconds", "steps", "seconds_per_step", "bytes_sent")
VALIDATION = "val_balanced_accuracy"

ArmKind = Literal["centralized", "federated", "own", "fine_tuned", "alone", "alone_mean"]


class Spread(BaseModel):
    """One figure over the seeds."""

    mean: float | None
    sd: float | None
    """The sample standard deviation; None with one seed."""
    by_seed: list[float | None]

    @classmethod
    def of(cls, by_seed: Sequence[float | None]) -> Self:
        known = [value for value in by_seed if value is not None]
        sd = stdev(known) if len(known) > 1 else None
        return cls(mean=fmean(known) if known else None, sd=sd, by_seed=list(by_seed))


class ArmFindings(BaseModel):
    arm: ArmKind
    site: str
    runs: list[str]
    """The folder under `runs/` of each seed and fold."""
    figures: dict[str, Spread]
    """Scores are over all folds' test images together, and costs are a run's mean."""
    intervals: dict[str, Interval] = {}
    """95%, by a bootstrap over the test lesions. Lone sites have none."""


class WithinSite(BaseModel):
    """An arm's scores on one site's test images, as that clinic would see them."""

    site: str
    arm: ArmKind
    images: int
    urgent_lesions: int | None
    other_lesions: int | None = None
    figures: dict[str, Spread]
    intervals: dict[str, Interval]


class SiteFindings(BaseModel):
    """Balanced accuracy on the site's own test images."""

    site: str
    images: int
    federated: float | None
    alone: float | None
    difference: Difference
    joining_helped: Verdict


class OwnModelFindings(BaseModel):
    """A site's own model against each other way, by balanced accuracy on its test images."""

    site: str
    federated: Judgement
    fine_tuned: Judgement | None
    alone: Judgement | None


class VariantFindings(BaseModel):
    name: str
    arms: list[ArmFindings]
    federated_minus_centralized: dict[str, Difference]
    beats_centralized: Verdict | None = None
    """By balanced accuracy."""
    federated_minus_best: dict[str, Difference] = {}
    """Against the best variant's federated runs."""
    sites: list[SiteFindings]
    within_sites: list[WithinSite]
    own_models: list[OwnModelFindings] = []

    def arm(self, kind: ArmKind) -> ArmFindings:
        return next(each for each in self.arms if each.arm == kind)

    def mean(self, kind: ArmKind, figure: str = "balanced_accuracy") -> float | None:
        """None if the figure is undefined, or that arm was not run."""
        return next((a.figures[figure].mean for a in self.arms if a.arm == kind), None)


class Findings(BaseModel):
    seeds: list[int]
    folds: list[str]
    """Empty if the runs had the data's one split."""
    unseen_sites: bool
    """Whether each fold tested a site that took no part in training."""
    test_images: int
    test_lesions: int
    urgent_branch: str
    ranked_by: str
    variants: list[VariantFindings]
    """From the best down, by that figure of the federated runs."""

    @property
    def best(self) -> VariantFindings:
        return self.variants[0]
