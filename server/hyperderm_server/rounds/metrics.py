"""What a round's training and its validation report, to and from Flower's `MetricRecord`."""

import math
from collections.abc import Mapping
from typing import Any, Self
from urllib.parse import quote, unquote

from flwr.app import MetricRecord
from pydantic import BaseModel

from hyperderm.metrics.scores import Scores
from hyperderm.run.records import TrainingScores
from hyperderm.wire.faults import Fault


class _Metrics(BaseModel):
    """A record holds only numbers, so its keys are paths, as in `scores/loss`, and None is NaN."""

    faults: dict[str, Fault] = {}
    """The sites that were asked and are not in the sum."""

    @property
    def left_out(self) -> dict[str, str]:
        return explained(self.faults)

    def to_record(self) -> MetricRecord:
        return MetricRecord(_flattened(self.model_dump(mode="json")))

    @classmethod
    def from_record(cls, record: MetricRecord) -> Self:
        nested: dict[str, Any] = {}
        for path, value in record.items():
            *branches, leaf = map(unquote, path.split("/"))
            level = nested
            for branch in branches:
                level = level.setdefault(branch, {})
            level[leaf] = None if isinstance(value, float) and math.isnan(value) else value
        return cls.model_validate(nested)


class TrainingMetrics(_Metrics):
    steps: int = 0
    saturated: int = 0
    lr_factor: float | None = None
    scores: TrainingScores = TrainingScores()


class ValidationMetrics(_Metrics):
    scores: Scores
    sites: dict[str, float | None] = {}
    """The sites in `scores`, each with its own balanced accuracy if it has enough images."""
    sizes: dict[str, int] = {}
    """The training images of every site that was heard from."""


def explained(faults: Mapping[str, Fault]) -> dict[str, str]:
    return {site: fault.explanation for site, fault in sorted(faults.items())}


def _flattened(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in values.items():
        path = prefix + quote(key, safe=" @")  # a site's or a class's name may hold a slash
        if isinstance(value, dict):
            flat |= _flattened(value, f"{path}/")
        else:
            flat[path] = math.nan if value is None else value
    return flat
