"""A model card in the Hugging Face format: Markdown under YAML front matter, beside the model."""

import re
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from jinja2 import Environment, PackageLoader, StrictUndefined

from hyperderm.calibration import Adviser, Trust
from hyperderm.calibration.notice import NOT_HELD_OUT, RESEARCH_USE
from hyperderm.metrics.counted import balanced_accuracy, counted_intervals
from hyperderm.report.wording import (
    UNDEFINED,
    amount,
    class_heading,
    counted,
    figure,
    method_in_words,
    percent,
    percent_span,
    small_percent,
    span,
)
from hyperderm.settings.loading import is_path
from hyperderm.storage.files import write_atomically
from hyperderm.storage.model_file import ModelCard

_FEWEST_TOLD = 5  # a figure on fewer could be about one patient
_HIDDEN = f"fewer than {_FEWEST_TOLD}"
_TESTED_ON = {
    "run": "the test images of its whole training run",
    "site": "one site's own test images",
    "folds": "one clinic's images, in a cross-validation",
    None: "the test images of the run or the site that wrote the model",
}


class _Metric(NamedTuple):
    key: str
    name: str
    value: float
    told: str
    interval: str
    basis: str


def write_readme(model_file: Path, card: ModelCard, tested_on: str = "") -> Path:
    """Write `NAME.md` beside the model file `NAME`, from what that file says of itself."""
    path = model_file.with_name(f"{model_file.name}.md")
    tested_on = tested_on or _TESTED_ON[card.tested_on]
    write_atomically(path, readme(card, tested_on, is_onnx=model_file.suffix.lower() == ".onnx"))
    return path


def readme(card: ModelCard, tested_on: str, *, is_onnx: bool = False) -> str:
    architecture, trust = card.architecture, card.trust
    trust = trust if trust and trust.images >= _FEWEST_TOLD else None
    metrics, backbone = list(_metrics(trust)) if trust else [], architecture.backbone
    adviser = Adviser(card.calibration, card.taxonomy)
    return _TEMPLATES.get_template("readme.md").render(
        front_matter=yaml.safe_dump(_front_matter(metrics, tested_on, is_onnx), sort_keys=False),
        research_use=RESEARCH_USE,
        version=version("hyperderm"),
        is_onnx=is_onnx,
        backbone=None if is_path("backbone", backbone) else backbone,
        method=method_in_words(architecture.method),
        architecture=architecture,
        calibration=card.calibration,
        training_images=f"{sum(card.class_counts):,}",
        adapted_with=card.adaptation and f"{sum(card.adaptation.class_counts):,}",
        tested_on=tested_on,
        test_images=f"{trust.images:,}" if trust else None,
        metrics=metrics,
        classes=list(_class_rows(card, adviser)),
        class_scores=list(_class_score_rows(card, trust)) if trust else [],
        fewest=_FEWEST_TOLD,
        lacks=adviser.lacks(node=False) + [NOT_HELD_OUT] * bool(trust and not trust.held_out),
    )


def _front_matter(metrics: list[_Metric], tested_on: str, is_onnx: bool) -> dict[str, Any]:
    """It names no licence, which is for the owners of the images to choose."""
    matter: dict[str, Any] = {
        "library_name": "onnx" if is_onnx else "hyperderm",
        "pipeline_tag": "image-classification",
        "tags": ["hyperderm", "dermatology", "skin-lesion", "medical"],
    }
    if metrics:
        result = {
            "task": {"type": "image-classification"},
            "dataset": {"type": "private", "name": tested_on, "split": "test"},
            "metrics": [
                {"type": each.key, "name": each.name, "value": round(each.value, 4)}
                for each in metrics
            ],
        }
        matter["model-index"] = [{"name": "hyperderm skin-lesion classifier", "results": [result]}]
    return matter


def _metrics(trust: Trust) -> Iterator[_Metric]:
    intervals, images = counted_intervals(trust), counted(trust.images, "image")

    def rate(key: str, name: str, value: float | None, of: int, kind: str) -> Iterator[_Metric]:
        if value is not None and of >= _FEWEST_TOLD:
            count = f"{amount(value * of)} of {of:,} {kind}"
            yield _Metric(key, name, value, percent(value), percent_span(intervals[key]), count)

    def score(key: str, name: str, value: float | None) -> Iterator[_Metric]:
        if value is not None:
            interval = span(intervals.get(key)) or UNDEFINED
            yield _Metric(key, name, value, figure(value), interval, images)

    if r := trust.referral:
        urgent, others = f"{r.branch} lesions referred", "other lesions not referred"
        yield from rate(
            "sensitivity", "Referral sensitivity", r.sensitivity, r.urgent_lesions, urgent
        )
        yield from rate(
            "specificity", "Referral specificity", r.specificity, r.other_lesions, others
        )
    if balanced := balanced_accuracy(trust.classes.values()):
        right = sum(each.right for each in trust.classes.values())
        yield from score("balanced_accuracy", "Balanced accuracy", balanced.value)
        yield from rate("accuracy", "Accuracy", right / trust.images, trust.images, "images")
    yield from score("calibration_error", "Calibration error", trust.calibration_error)


def _class_rows(card: ModelCard, adviser: Adviser) -> Iterator[tuple[str, ...]]:
    for name, count, is_urgent in zip(
        card.taxonomy.classes, card.class_counts, adviser.urgent, strict=True
    ):
        images = f"{count:,}" if count >= _FEWEST_TOLD else _HIDDEN
        yield class_heading(card.taxonomy, name), name, "yes" if is_urgent else "no", images


def _class_score_rows(card: ModelCard, trust: Trust) -> Iterator[tuple[str, ...]]:
    intervals = counted_intervals(trust)
    for name, scores in trust.classes.items():
        heading = class_heading(card.taxonomy, name)
        if round(scores.lesions) < _FEWEST_TOLD:
            yield heading, _HIDDEN, UNDEFINED, UNDEFINED, UNDEFINED
            continue
        share = trust.referral.referred[name] if trust.referral else None
        yield (
            heading,
            amount(scores.lesions),
            UNDEFINED if share is None else f"{amount(share * scores.lesions)} ({percent(share)})",
            f"{scores.right:,} of {scores.images:,} ({percent(scores.sensitivity)}, "
            f"{percent_span(intervals[f'recall/{name}'])})",
            f"{figure(scores.auc)} ({span(intervals[f'auc/{name}']) or UNDEFINED})",
        )


def _as_text(value: object) -> str:
    """A user's name for a class must not become a link, a tag or another cell."""
    return re.sub(r"([\\`*_\[\]<>|&~$#!@]|:(?=/)|(?<=www)\.)", r"\\\1", str(value))


_TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters |= {"text": _as_text, "percent": small_percent}
