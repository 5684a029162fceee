"""Numbers, names and scores as a report words them."""

from collections.abc import Callable, Mapping
from typing import Final

import numpy as np

from hyperderm.metrics.bootstrap import Interval
from hyperderm.taxonomy import Taxonomy

UNDEFINED = "\N{EN DASH}"
TOO_FEW: Final = "too few to tell"
SCORE_HEADINGS = {
    "balanced_accuracy": "Balanced accuracy",
    "accuracy": "Accuracy",
    "macro_f1": "Macro F1",
    "macro_auc": "Macro AUC",
    "mistake_severity": "Mistake severity",
    "hd@1": "HD@1",
    "hd@3": "HD@3",
    "ranked_hd@3": "Ranked HD@3",
}
BALANCED_ACCURACY = (
    "Balanced accuracy is the share of images that the model names correctly, with each class "
    "counting equally."
)
MACRO_SCORES = "Macro scores are means over the classes."
DISTANCES = (
    "Severity is how many levels up the tree of diagnoses a wrong answer meets the truth. HD@k is "
    "that distance over the first k answers for every image, and ranked HD@k orders the answers to "
    "keep it small. For these distances lower is better."
)

_HYPERBOLIC = "a prototype for each class in hyperbolic space"
_METHODS = {
    "linear": "a plain linear classifier",
    "soft_labels": "a linear classifier that gives related diagnoses partial credit",
    "multi_branch": "a linear classifier for each level of the tree of diagnoses",
    "euclidean": "a prototype for each class in flat space, spaced like the tree of diagnoses",
    "hyperbolic_flat": f"{_HYPERBOLIC}, with no use of the tree of diagnoses",
    "hyperbolic_fixed": f"{_HYPERBOLIC}, fixed in advance from the tree of diagnoses",
    "hyperbolic_hcd": f"{_HYPERBOLIC}, spaced like an embedding of the tree of diagnoses",
    "hyperbolic_lcd": f"{_HYPERBOLIC}, spaced like the tree of diagnoses",
}


def figure(value: float | None, form: str = ".3f") -> str:
    return UNDEFINED if value is None else format(value, form)


def span(interval: Interval | None, form: str = ".3f") -> str:
    return " to ".join(format(end, form) for end in interval or ())


def percent(share: float | None) -> str:
    """Never rounded to 100% or 0%, which would hide the one that was missed."""
    if share is None:
        return UNDEFINED
    if not 1e-6 < share < 1 - 1e-6 or 0.005 < share < 0.995:
        return f"{abs(share):.0%}"
    return f"{min(max(share, 0.001), 0.999):.1%}"


def small_percent(share: float) -> str:
    """To two digits, however small, as a threshold can be."""
    return f"{np.format_float_positional(100 * share, 2, fractional=False, trim='-')}%"


def percent_span(interval: Interval | None) -> str:
    return f"{percent(interval[0]).removesuffix('%')} to {percent(interval[1])}" if interval else ""


def doubt(interval: str) -> str:
    """What follows a figure in a sentence."""
    return f" (95% interval {interval})" if interval else ""


def amount(lesions: float) -> str:
    """A lesion with one of its two images referred is half referred."""
    return f"{abs(lesions):,.1f}".removesuffix(".0")


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def capitalized(text: str) -> str:
    return text[:1].upper() + text[1:]


def class_heading(taxonomy: Taxonomy, name: str) -> str:
    return capitalized(taxonomy.in_words(name))


def commonest(counts: Mapping[str, float], words: Callable[[str], str], most: int = 4) -> str:
    """As in `nevus (12), dermatofibroma (1)`."""
    ranked = sorted(((n, name) for name, n in counts.items() if n), key=lambda each: -each[0])
    told = [f"{words(name)} ({amount(n)})" for n, name in ranked[:most]]
    if rest := sum(n for n, _ in ranked[most:]):
        told.append(f"others ({amount(rest)})")
    return ", ".join(told)


def method_in_words(method: str) -> str:
    return _METHODS.get(method, "a classifier from a plug-in")
