"""The findings as a sentence and as tables, for the terminal, the report and LaTeX alike."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from hyperderm.metrics.paired import Difference
from hyperderm.report.page import Cell, Row, Table
from hyperderm.report.wording import SCORE_HEADINGS, SCORES_EXPLAINED, counted, figure, span
from hyperderm_simulation.comparison.findings import (
    VALIDATION,
    ArmFindings,
    ArmKind,
    Findings,
    Spread,
    VariantFindings,
    WithinSite,
)

_MOST_LONE_ROWS = 8
_DIFFERENCES = ("balanced_accuracy", "accuracy", "macro_auc", "hd@1", "hd@3")
_WITHIN = {
    **{key: SCORE_HEADINGS[key] for key in ("balanced_accuracy", "macro_auc")},
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
}
_COSTS = {  # each with its heading, its unit and its format
    "best_round": ("Best round", 1, ",.4g"),
    "seconds": ("Wall time, s", 1, ",.1f"),
    "steps": ("Steps", 1, ",.0f"),
    "seconds_per_step": ("Seconds a step", 1, ".3f"),
    "bytes_sent": ("Sent by sites, MB", 1e6, ",.1f"),
}


def arm_name(kind: ArmKind, site: str, variant: str) -> str:
    name = {"alone": f"{site} alone", "alone_mean": "Mean site alone"}.get(kind, kind.capitalize())
    return _under(name, variant)


def answer(findings: Findings) -> str:
    best = findings.best
    rivals = {"centralized": best.mean("centralized"), "for a site alone": best.mean("alone_mean")}
    against = " and ".join(f"{v:.3f} {name}" for name, v in rivals.items() if v is not None)
    reach = (
        f"Federated training reaches a balanced accuracy of {figure(best.mean('federated'))} on "
        f"{counted(findings.test_images, 'test image')}{_how(findings)}"
        f"{', against ' if against else ''}{against}."
    )
    return " ".join(filter(None, [_leader(findings), reach, _gap(best), _joining(best)]))


def score_table(findings: Findings, scores: Sequence[str] = tuple(SCORE_HEADINGS)) -> Table:
    keys = [VALIDATION] * (len(findings.variants) > 1 and not findings.folds) + list(scores)
    rows = [
        Row(name, [_spread(arm.figures[key]) for key in keys], bold=arm.arm == "federated")
        for name, arm in _shown_arms(findings)
    ]
    notes = ["Every row is scored on the same test images."]
    if findings.folds:
        notes.append(f"They are those of {len(findings.folds)} runs together, each tested once.")
    if findings.best.sites:
        notes.append("A lone site gets wrong the classes that it never saw.")
    if len(findings.seeds) > 1:
        notes.append(f"Means and standard deviations are over {len(findings.seeds)} seeds.")
    if VALIDATION in keys:
        notes.append("Val. is balanced accuracy on validation, which ranks the federated runs.")
    headings = ["", *(SCORE_HEADINGS.get(key, "Val.") for key in keys)]
    return Table("Test scores", headings, rows, " ".join([*notes, SCORES_EXPLAINED]))


def difference_table(findings: Findings, scores: Sequence[str] = _DIFFERENCES) -> Table:
    gaps = {v.name or "Difference": v.federated_minus_centralized for v in findings.variants}
    return _paired_table("Federated minus centralized", findings, gaps, scores)


def variant_table(findings: Findings, scores: Sequence[str] = _DIFFERENCES) -> Table:
    gaps = {variant.name: variant.federated_minus_best for variant in findings.variants}
    return _paired_table(f"Federated, minus {findings.best.name}", findings, gaps, scores)


def within_sites_table(findings: Findings) -> Table:
    """For the best variant's federated runs. The CSV and the JSON have the others."""
    pooled = findings.best.arm("federated")
    sites = [each for each in findings.best.within_sites if each.arm == "federated"]
    urgent = [each.urgent_lesions for each in sites if each.urgent_lesions is not None]

    def row(name: str, images: int, lesions: int | None, of: ArmFindings | WithinSite) -> Row:
        count = Cell(f"{images:,}", "" if lesions is None else f"({lesions:,})")
        cells = (
            Cell(figure(of.figures[key].mean), span(of.intervals.get(key)).replace(" to ", "-"))
            for key in _WITHIN
        )
        return Row(name, [count, *cells], bold=of is pooled)

    rows = [row("All sites", findings.test_images, sum(urgent) if urgent else None, pooled)]
    rows += [row(each.site, each.images, each.urgent_lesions, each) for each in sites]
    caption = (
        "With 95% intervals, and the urgent lesions in brackets. Sensitivity and specificity are "
        "the referral flag's, by lesion. The pooled figures can be better than any site's, as a "
        "model gains by telling the sites' cameras apart."
    )
    title = _under("Federated, within each site", findings.best.name)
    return Table(title, ["Site", "Images", *_WITHIN.values()], rows, caption)


def _paired_table(
    title: str,
    findings: Findings,
    gaps: Mapping[str, Mapping[str, Difference]],
    keys: Sequence[str],
) -> Table:
    rows = [
        Row(name, [_difference(each[key]) for key in keys]) for name, each in gaps.items() if each
    ]
    caption = (
        f"With paired 95% intervals, by resampling the {findings.test_lesions:,} test lesions. "
        "They say how much the choice of test images matters, not the choice of seeds."
    )
    return Table(title, ["", *(SCORE_HEADINGS[key] for key in keys)], rows, caption)


def cost_table(findings: Findings) -> Table:
    rows = [
        Row(
            name, [_spread(arm.figures[key], unit, form) for key, (_, unit, form) in _COSTS.items()]
        )
        for name, arm in _shown_arms(findings)
    ]
    caption = "All on one machine. A federation's steps and bytes are those of all its sites."
    return Table("Cost", ["", *(heading for heading, _, _ in _COSTS.values())], rows, caption)


def joining_table(findings: Findings) -> Table:
    rows = [
        Row(
            _under(site.site, variant.name),
            [
                Cell(f"{site.images:,}"),
                Cell(figure(site.alone)),
                Cell(figure(site.federated)),
                _difference(site.difference),
                Cell(site.joining_helped),
            ],
        )
        for variant in findings.variants
        for site in variant.sites
    ]
    caption = (
        "Balanced accuracy on each site's own test images. The answer is a plain yes or no only "
        "where the paired 95% interval excludes zero."
    )
    headings = ["Site", "Images", "Alone", "Federated", "Difference", "Joining helped"]
    return Table("Did joining beat staying alone?", headings, rows, caption)


def all_tables(findings: Findings) -> list[Table]:
    makers = (
        score_table,
        within_sites_table,
        difference_table,
        variant_table,
        joining_table,
        cost_table,
    )
    return [table for make in makers if (table := make(findings)).rows]


def _leader(findings: Findings) -> str:
    ranked = [variant.mean("federated", findings.ranked_by) for variant in findings.variants]
    if len(ranked) < 2:
        return ""
    standing = "ties for the lead" if ranked[0] == ranked[1] else "leads"
    where = "in cross-validation" if findings.folds else "on validation"
    return f"Of {len(ranked)} variants, {findings.best.name} {standing} {where}."


def _how(findings: Findings) -> str:
    if not findings.folds:
        return ""
    return " of unseen sites" if findings.unseen_sites else f" in {len(findings.folds)} folds"


def _gap(variant: VariantFindings) -> str:
    gap = variant.federated_minus_centralized.get("balanced_accuracy")
    if not gap or not gap.interval:
        return ""
    doubt = "" if gap.is_clear else ", which these images cannot tell from none"
    value, interval, _ = _difference(gap)
    return f"The difference from centralized is {value} (95% interval {interval}){doubt}."


def _joining(variant: VariantFindings) -> str:
    verdicts = Counter(site.joining_helped for site in variant.sites if site.images)
    if not verdicts:
        return ""
    ahead = sum((site.difference.value or 0) > 0 for site in variant.sites)
    clear = f" (clearly at {verdicts['yes'] or 'none'})" if ahead else ""
    harm = f", and was clearly worse at {verdicts['no']}" if verdicts["no"] else ""
    few = verdicts["too few to tell"]
    doubt = f" At {few}, the test images are too few to tell." if few else ""
    sites = counted(verdicts.total(), "site")
    return f"Joining scored above staying alone at {ahead} of {sites}{clear}{harm}.{doubt}"


def _shown_arms(findings: Findings) -> Iterator[tuple[str, ArmFindings]]:
    """In a long table the lone sites are shown by their mean. The CSV and the JSON have each."""
    is_brief = len(findings.variants) > 1 or len(findings.best.sites) > _MOST_LONE_ROWS
    for variant in findings.variants:
        for arm in variant.arms:
            if not (is_brief and arm.arm == "alone"):
                yield arm_name(arm.arm, arm.site, variant.name), arm


def _under(name: str, variant: str) -> str:
    return f"{name}, {variant}" if variant else name


def _spread(spread: Spread, unit: float = 1, form: str = ".3f") -> Cell:
    mean = figure(spread.mean and spread.mean / unit, form)
    return Cell(mean, "" if spread.sd is None else f"±{spread.sd / unit:{form}}")


def _difference(difference: Difference) -> Cell:
    return Cell(figure(difference.value, "+z.3f"), span(difference.interval, "+z.3f"))
