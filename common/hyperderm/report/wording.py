"""Numbers and scores as a report words them."""

from hyperderm.metrics.bootstrap import Interval
from hyperderm.metrics.scores import Scores

UNDEFINED = "\N{EN DASH}"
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
SCORES_EXPLAINED = (
    "Balanced accuracy is the mean recall of the classes. Severity is how far up the tree a wrong "
    "answer meets the truth. HD@k is that distance over the first k answers for every image, and "
    "ranked HD@k orders the answers to keep it small. For these distances lower is better."
)


def figure(value: float | None, form: str = ".3f") -> str:
    return UNDEFINED if value is None else format(value, form)


def span(interval: Interval | None, form: str = ".3f") -> str:
    return " to ".join(format(end, form) for end in interval or ())


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def outcome(scores: Scores) -> str:
    """What follows "the model" in a report's first sentence."""
    if not scores.n:
        return "had no image to be tested on"
    auc = "" if scores.macro_auc is None else f" and a macro AUC of {scores.macro_auc:.3f}"
    images = counted(scores.n, "test image")
    return f"reaches a balanced accuracy of {figure(scores.balanced_accuracy)}{auc} on {images}"
