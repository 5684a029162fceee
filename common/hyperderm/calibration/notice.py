"""The words that go with every answer: research use only, and how the model was measured."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from hyperderm.calibration.trust import Trust
from hyperderm.metrics.counted import exact_interval

if TYPE_CHECKING:
    from hyperderm.storage.model_file import ModelCard

RESEARCH_USE = "Research use only: not a medical device."
NOT_HELD_OUT = (
    "The scores may be too good: a bare model file cannot tell which images it was trained on, "
    "and these may be among them. The model's run folder can tell."
)
_ELSEWHERE = (
    "One clinic's rates can be far from these, and this model holds none for yours: "
    "`hyperderm adapt` measures them."
)


def notice(card: "ModelCard") -> str:
    """For prediction pages and exports: the rates at a model's own site, if it has one."""
    clinic = "the clinic that it was adapted to" if card.adaptation else "the site that kept it"
    where = {
        "run": "On the test images of its whole training run",
        "site": f"On the test images of {clinic}",
        "folds": f"In a cross-validation on the images of {clinic}",
        None: "On its test images",
    }[card.tested_on]
    said = notice_of(card.trust, where)
    is_pooled = card.tested_on == "run" and card.trust and card.trust.referral
    return f"{said} {_ELSEWHERE}" if is_pooled else said


def notice_of(trust: Trust | None, where: str) -> str:
    """`where` opens the sentence on the rates."""
    said = f"{RESEARCH_USE} {_rates(trust, where)}"
    return f"{said} {NOT_HELD_OUT}" if trust and not trust.held_out else said


def _rates(trust: Trust | None, where: str) -> str:
    referral = trust.referral if trust else None
    if not referral:
        return "This model has no measured referral sensitivity."
    told, kind = [], referral.branch
    if (caught := referral.sensitivity) is not None:
        count, rate = _counted(caught, referral.urgent_lesions)
        told.append(f"referred {count} {kind} lesions (sensitivity {rate})")
    if (spared := referral.specificity) is not None:
        count, rate = _counted(spared, referral.other_lesions)
        told.append(f"left {count} other lesions unreferred (specificity {rate})")
    said = [f"{where}, the model {', and '.join(told)}."] * bool(told)
    if caught is None:
        said.append(f"No {kind} lesion was tested there, so it is not known how many it misses.")
    return " ".join(said if told else ["No image was tested, so its error rates are not known."])


def _counted(rate: float, lesions: int) -> tuple[str, str]:
    """A lesion with one of its two images referred is half referred."""
    low, high = exact_interval(rate, lesions) or (0, 1)
    count = f"{abs(rate) * lesions:,.1f}".removesuffix(".0")
    return f"{count} of {lesions:,}", f"{abs(rate):.1%}, 95% interval {low:.1%} to {high:.1%}"


def clinic_notice(trust: Trust | None, shares: Mapping[str, float], urgent: set[str]) -> str:
    """The rates measured for each class, weighed by a clinic's own class frequencies."""
    said = (
        "The probabilities allow for how common each diagnosis is at your clinic. "
        "The model's answer, and whether it refers a lesion, stay the same."
    )
    if trust and trust.referral:
        rate = _weighed(trust.referral.referred, {name: shares[name] for name in sorted(urgent)})
        branch = trust.referral.branch
        said += f" With your mix of diagnoses, expect it to refer {rate} of {branch} lesions."
    if trust and trust.node:
        rate = _weighed(trust.node.covered, shares)
        said += f" Expect its broader answer to include the true diagnosis for {rate} of pictures."
    return said


def _weighed(rates: Mapping[str, float | None], shares: Mapping[str, float]) -> str:
    """A class that was never tested counts as always missed."""
    mean = sum((rates[name] or 0) * share for name, share in shares.items()) / sum(shares.values())
    untested = any(rates[name] is None for name in shares)
    return f"at least {mean:.1%}" if untested else f"{mean:.1%}"
