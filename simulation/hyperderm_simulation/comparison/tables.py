"""The findings as a sentence and as tables, for the terminal, the report and LaTeX alike."""

from collections import Counter
from collections.abc import Iterator, Sequence

from hyperderm.report.page import Cell, Row, Table
from hyperderm.report.wording import SCORE_HEADINGS, SCORES_EXPLAINED, counted, figure, span
from hyperderm_simulation.comparison.findings import (
    VALIDATION,
    ArmFindings,
    ArmKind,
    Difference,
    Findings,
    Spread,
    VariantFindings,
)

_MOST_LONE_ROWS = 8
_DIFFERENCES = ("balanced_accuracy", "accuracy", "macro_auc", "hd@1", "hd@3")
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
        f"{counted(findings.test_images, 'test image')}{', against ' if against else ''}{against}."
    )
    return " ".join(filter(None, [_leader(findings), reach, _gap(best), _joining(best)]))


def score_table(findings: Findings, scores: Sequence[str] = tuple(SCORE_HEADINGS)) -> Table:
    keys = [VALIDATION] * (len(findings.variants) > 1) + list(scores)
    rows = [
        Row(name, [_spread(arm.figures[key]) for key in keys], bold=arm.arm == "federated")
        for name, arm in _shown_arms(findings)
    ]
    notes = ["Every row is scored on the same test images."]
    if findings.best.sites:
        notes.append("A lone site gets wrong the classes that it never saw.")
    if len(findings.seeds) > 1:
        notes.append(f"Means and standard deviations are over {len(findings.seeds)} seeds.")
    if VALIDATION in keys:
        notes.append("Val. is balanced accuracy on validation, which ranks the federated runs.")
    headings = ["", *(SCORE_HEADINGS.get(key, "Val.") for key in keys)]
    return Table("Test scores", headings, rows, " ".join([*notes, SCORES_EXPLAINED]))


def difference_table(findings: Findings, scores: Sequence[str] = _DIFFERENCES) -> Table:
    rows = [
        Row(variant.name or "Difference", [_difference(gaps[key]) for key in scores])
        for variant in findings.variants
        if (gaps := variant.federated_minus_centralized)
    ]
    caption = (
        f"With paired 95% intervals, by resampling the {findings.test_lesions:,} test lesions. "
        "They say how much the choice of test images matters, not the choice of seeds."
    )
    headings = ["", *(SCORE_HEADINGS[key] for key in scores)]
    return Table("Federated minus centralized", headings, rows, caption)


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
    makers = (score_table, difference_table, joining_table, cost_table)
    return [table for make in makers if (table := make(findings)).rows]


def _leader(findings: Findings) -> str:
    ranked = [variant.mean("federated", VALIDATION) for variant in findings.variants]
    if len(ranked) < 2:
        return ""
    standing = "ties for the lead" if ranked[0] == ranked[1] else "leads"
    return f"Of {len(ranked)} variants, {findings.best.name} {standing} on validation."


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
    ahead, sites = verdicts["yes"] + verdicts["unclear, ahead"], counted(verdicts.total(), "site")
    clear = f" (clearly at {verdicts['yes'] or 'none'})" if ahead else ""
    harm = f", and was clearly worse at {verdicts['no']}" if verdicts["no"] else ""
    return f"Joining beat staying alone at {ahead} of {sites}{clear}{harm}."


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
