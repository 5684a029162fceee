"""What a report leads with: how the referral flag did at each site, or in any other group."""

from collections.abc import Mapping

from hyperderm.calibration import Adviser, Trust
from hyperderm.calibration.notice import NOT_HELD_OUT, RESEARCH_USE
from hyperderm.metrics.assessment import Assessment
from hyperderm.metrics.bootstrap import Interval
from hyperderm.report.page import Cell, Row, Table
from hyperderm.report.wording import (
    BALANCED_ACCURACY,
    UNDEFINED,
    amount,
    capitalized,
    counted,
    doubt,
    figure,
    percent,
    percent_span,
    span,
)
from hyperderm.storage.model_file import ModelCard

BY_LESION = "Each lesion counts once: with one of its two images referred, it is half referred."


def caution(trust: Trust) -> str:
    return RESEARCH_USE if trust.held_out else f"{RESEARCH_USE} {NOT_HELD_OUT}"


def why_no_flag(card: ModelCard) -> list[str]:
    lacks = Adviser(card.calibration, card.taxonomy).lacks()
    return [lack for lack in lacks if "referral" in lack]


def rates_table(
    title: str, subject: str, groups: Mapping[str, Assessment], pooled: Assessment | None = None
) -> Table:
    """A row for each of `groups`, such as a site or a site's own model, and one for `pooled`."""
    rows = [*groups.items(), *([("All sites together", pooled)] if pooled else [])]
    referral = next(filter(None, (found.trust.referral for _, found in rows)), None)
    lines = [
        Row(
            name,
            [
                *(_referral_cells(found) if referral else ()),
                Cell(
                    figure(found.balanced_accuracy), span(found.intervals.get("balanced_accuracy"))
                ),
            ],
            detail=counted(found.n or 0, "test image"),
        )
        for name, found in rows
    ]
    headings = [subject, *(referral_headings(referral.branch) if referral else ())]
    caption = f"The ranges are 95% intervals. {BY_LESION * bool(referral)} {BALANCED_ACCURACY}"
    return Table(title, [*headings, "Balanced accuracy"], lines, caption)


def referral_headings(branch: str) -> tuple[str, str]:
    return (
        f"{capitalized(branch)} lesions referred (sensitivity)",
        "Other lesions not referred (specificity)",
    )


def rate_cell(rate: float | None, lesions: float, interval: Interval | None) -> Cell:
    if rate is None:
        return Cell(UNDEFINED, "none tested")
    count = f"{amount(rate * lesions)} of {amount(lesions)}"
    return Cell(percent(rate), f"{count}\n{percent_span(interval)}".strip())


def outcome(found: Assessment) -> str:
    """What follows "the model" in a sentence on one group of images."""
    if not found.n:
        return "had no image to be tested on"
    referral, told = found.trust.referral, []
    if referral and referral.sensitivity is not None:
        told.append(
            f"referred {_rate(found, 'sensitivity', referral.urgent_lesions, referral.branch)}"
        )
    if referral and referral.specificity is not None:
        told.append(f"did not refer {_rate(found, 'specificity', referral.other_lesions, 'other')}")
    return ", and ".join(told) or f"has {balanced_accuracy(found)}"


def outcome_by_site(sites: Mapping[str, Assessment]) -> str:
    """The range over the sites, and where it was worst. Empty with nothing to range over."""
    rates = {name: found.trust.referral for name, found in sites.items() if found.trust.referral}
    caught = {name: r.sensitivity for name, r in rates.items() if r.sensitivity is not None}
    spared = {name: r.specificity for name, r in rates.items() if r.specificity is not None}
    if len(caught) < 2 or not spared:
        return ""
    lax, wary = min(caught, key=caught.__getitem__), min(spared, key=spared.__getitem__)
    branch, target = rates[lax].branch, percent(rates[lax].target)
    sensitivity = _rate(sites[lax], "sensitivity", rates[lax].urgent_lesions, branch)
    specificity = _rate(sites[wary], "specificity", rates[wary].other_lesions, "other")
    return (
        f"Depending on the site, the model referred {_range(caught)} of the {branch} lesions "
        f"(its aim is {target}), and spared {_range(spared)} of the others a referral. At worst, "
        f"it referred {sensitivity} at {lax}, and spared {specificity} at {wary}."
    )


def balanced_accuracy(found: Assessment) -> str:
    interval = doubt(span(found.intervals.get("balanced_accuracy")))
    images = counted(found.n or 0, "test image")
    return f"a balanced accuracy of {figure(found.balanced_accuracy)}{interval} on {images}"


def _referral_cells(found: Assessment) -> list[Cell]:
    if not (referral := found.trust.referral):
        return [Cell(UNDEFINED, "no flag")] * 2
    return [
        rate_cell(referral.sensitivity, referral.urgent_lesions, found.intervals["sensitivity"]),
        rate_cell(referral.specificity, referral.other_lesions, found.intervals["specificity"]),
    ]


def _rate(found: Assessment, key: str, lesions: int, kind: str) -> str:
    rate = getattr(found.trust.referral, key)
    return (
        f"{percent(rate)} of {counted(lesions, f'{kind} lesion')}"
        f"{doubt(percent_span(found.intervals[key]))}"
    )


def _range(rates: Mapping[str, float]) -> str:
    low, high = percent(min(rates.values())), percent(max(rates.values()))
    return low if low == high else f"between {low} and {high}"
