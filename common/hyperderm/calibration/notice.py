"""The words that go with every answer: research use only, and how the model was measured."""

from collections.abc import Mapping

from hyperderm.calibration.trust import Trust

RESEARCH_USE = "Research use only: not a medical device."
NOT_HELD_OUT = (
    "The scores may be too good: a bare model file cannot tell which images it was trained on, "
    "and these may be among them. The model's run folder can tell."
)


def notice(trust: Trust | None, images: str = "test images") -> str:
    """For reports, prediction pages and exports."""
    said = _referral_notice(trust, images)
    return f"{said} {NOT_HELD_OUT}" if trust and not trust.held_out else said


def _referral_notice(trust: Trust | None, images: str) -> str:
    referral = trust.referral if trust else None
    if not referral:
        return f"{RESEARCH_USE} This model has no measured referral sensitivity."
    if referral.sensitivity is None:
        return f"{RESEARCH_USE} No {referral.branch} lesion was tested: sensitivity is unknown."
    said = (
        f"{RESEARCH_USE} On {images}, the referral flag had a sensitivity of "
        f"{referral.sensitivity:.1%} on {referral.urgent_lesions:,} {referral.branch} lesions"
    )
    if referral.specificity is None:
        return f"{said}."
    others = f"{referral.other_lesions:,} others"
    return f"{said} and a specificity of {referral.specificity:.1%} on {others}."


def clinic_notice(trust: Trust | None, shares: Mapping[str, float], urgent: set[str]) -> str:
    """The rates measured for each class, weighed by a clinic's own class frequencies."""
    said = "The probabilities use your class frequencies; the label and the referral flag do not."
    if trust and trust.referral:
        rate = _weighed(trust.referral.referred, {name: shares[name] for name in sorted(urgent)})
        said += f" For your mix of classes, the expected sensitivity is {rate}."
    if trust and trust.node:
        said += f" The node's expected coverage is {_weighed(trust.node.covered, shares)}."
    return said


def _weighed(rates: Mapping[str, float | None], shares: Mapping[str, float]) -> str:
    """A class that was never tested counts as always missed."""
    mean = sum((rates[name] or 0) * share for name, share in shares.items()) / sum(shares.values())
    untested = any(rates[name] is None for name in shares)
    return f"at least {mean:.1%}, as some classes were not tested" if untested else f"{mean:.1%}"
