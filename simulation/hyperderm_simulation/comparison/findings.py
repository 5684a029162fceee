"""What a comparison found: the content of `comparison.json`."""

from collections.abc import Sequence
from statistics import fmean, stdev
from typing import Literal, Self

from pydantic import BaseModel

from hyperderm.metrics.bootstrap import Interval
from hyperderm.metrics.scores import Scores

SCORES = tuple(Scores().model_dump(exclude={"n", "loss", "recall"}))
"""Not the loss, which has no bound for a lone site that lacks a class."""
COSTS = ("best_round", "seconds", "steps", "seconds_per_step", "bytes_sent")
VALIDATION = "val_balanced_accuracy"

ArmKind = Literal["centralized", "federated", "alone", "alone_mean"]
Verdict = Literal["yes", "unclear, ahead", "tie", "unclear, behind", "no", "untested"]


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


class Difference(BaseModel):
    value: float | None
    interval: Interval | None
    """Paired, 95%, by a bootstrap over the test lesions."""

    @property
    def is_clear(self) -> bool:
        return self.interval is not None and (self.interval[0] > 0 or self.interval[1] < 0)


class ArmFindings(BaseModel):
    arm: ArmKind
    site: str
    runs: list[str]
    """The folder under `runs/` of each seed."""
    figures: dict[str, Spread]


class SiteFindings(BaseModel):
    """Balanced accuracy on the site's own test images."""

    site: str
    images: int
    federated: float | None
    alone: float | None
    difference: Difference
    joining_helped: Verdict


class VariantFindings(BaseModel):
    name: str
    arms: list[ArmFindings]
    federated_minus_centralized: dict[str, Difference]
    sites: list[SiteFindings]

    def arm(self, kind: ArmKind) -> ArmFindings:
        return next(each for each in self.arms if each.arm == kind)

    def mean(self, kind: ArmKind, figure: str = "balanced_accuracy") -> float | None:
        """None if the figure is undefined, or that arm was not run."""
        return next((a.figures[figure].mean for a in self.arms if a.arm == kind), None)


class Findings(BaseModel):
    seeds: list[int]
    test_images: int
    test_lesions: int
    variants: list[VariantFindings]
    """From the best down, by the federated runs' balanced accuracy on validation."""

    @property
    def best(self) -> VariantFindings:
        return self.variants[0]
