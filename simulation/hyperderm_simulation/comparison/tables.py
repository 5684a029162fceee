"""The findings as a sentence and as tables, for the terminal, the report and LaTeX alike."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from hyperderm.metrics.bootstrap import FEWEST_IN_A_CLASS
from hyperderm.metrics.paired import Difference, Judgement, Verdict
from hyperderm.report.own_models import OWN_MODEL_EXPLAINED
from hyperderm.report.page import Cell, Row, Table
from hyperderm.report.referral import BY_LESION, rate_cell, referral_headings
from hyperderm.report.wording import (
    BALANCED_ACCURACY,
    DISTANCES,
    MACRO_SCORES,
    SCORE_HEADINGS,
    TOO_FEW,
    UNDEFINED,
    counted,
    doubt,
    figure,
    span,
)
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
_NAMING = ("balanced_accuracy", "accuracy", "macro_f1", "macro_auc")
_DISTANCES = ("mistake_severity", "hd@1", "hd@3", "ranked_hd@3")
_COSTS = {  # each with its heading, its unit and its format
    "best_round": ("Best round", 1, ",.4g"),
    "seconds": ("Wall time, s", 1, ",.1f"),
    "steps": ("Steps", 1, ",.0f"),
    "seconds_per_step": ("Seconds a step", 1, ".3f"),
    "bytes_sent": ("Sent by sites, MB", 1e6, ",.1f"),
}


def arm_name(kind: ArmKind, site: str, variant: str) -> str:
    name = {
        "alone": f"{site} alone",
        "alone_mean": "Mean site alone",
        "fine_tuned": f"Fine-tuned at {site}",
        "own": "Each site's own model",
    }.get(kind, kind.capitalize())
    return _under(name, variant)


def answer(findings: Findings) -> str:
    best = findings.best
    interval = doubt(span(best.arm("federated").intervals.get("balanced_accuracy")))
    central = best.mean("centralized")
    against = "" if central is None else f", against {central:.3f} with all images in one place"
    reach = (
        f"Federated training reaches a balanced accuracy of {figure(best.mean('federated'))}"
        f"{interval} on {counted(findings.test_images, 'test image')}{_how(findings)}{against}."
    )
    return " ".join(filter(None, [_leader(findings), reach, _gap(best), *_joining(best)]))


def score_table(findings: Findings, scores: Sequence[str] = _NAMING) -> Table:
    keys = [VALIDATION] * (len(findings.variants) > 1 and not findings.folds) + list(scores)
    notes = ["Every row is scored on the same test images, with 95% intervals."]
    if findings.folds:
        notes.append(f"They are those of {len(findings.folds)} runs together, each tested once.")
    if findings.best.mean("centralized") is not None:
        notes.append("Centralized is the same training with all images in one place.")
    if len(findings.seeds) > 1:
        notes.append(f"Means and standard deviations (±) are over {len(findings.seeds)} seeds.")
    if VALIDATION in keys:
        notes.append("Val. is balanced accuracy on validation, which ranks the federated runs.")
    caption = " ".join([*notes, BALANCED_ACCURACY, MACRO_SCORES])
    return _pooled_table("Test scores, all sites together", findings, keys, caption)


def distance_table(findings: Findings) -> Table:
    return _pooled_table("How far off the answers were", findings, _DISTANCES, DISTANCES)


def _pooled_table(title: str, findings: Findings, keys: Sequence[str], caption: str) -> Table:
    """Without the lone sites, which are judged on their own images. The CSV and JSON have them."""
    rows = [
        Row(name, [_estimate(arm, key) for key in keys], bold=arm.arm == "federated")
        for name, arm in _shown_arms(findings)
        if arm.arm in ("federated", "centralized", "own")
    ]
    return Table(title, ["", *(SCORE_HEADINGS.get(key, "Val.") for key in keys)], rows, caption)


def difference_table(findings: Findings, scores: Sequence[str] = _DIFFERENCES) -> Table:
    gaps = {v.name or "Difference": v.federated_minus_centralized for v in findings.variants}
    return _paired_table("Federated minus centralized", findings, gaps, scores)


def variant_table(findings: Findings, scores: Sequence[str] = _DIFFERENCES) -> Table:
    gaps = {variant.name: variant.federated_minus_best for variant in findings.variants}
    return _paired_table(f"Federated, minus {findings.best.name}", findings, gaps, scores)


def within_sites_table(findings: Findings, arm: ArmKind = "federated") -> Table:
    """For one arm of the best variant. The CSV and the JSON have the others."""
    sites = [each for each in findings.best.within_sites if each.arm == arm]
    has_flag = any(each.urgent_lesions is not None for each in sites)

    def row(name: str, of: ArmFindings | WithinSite, parts: Sequence[WithinSite]) -> Row:
        lesions = {
            "sensitivity": sum(part.urgent_lesions or 0 for part in parts),
            "specificity": sum(part.other_lesions or 0 for part in parts),
        }
        rates = [rate_cell(of.figures[k].mean, n, of.intervals.get(k)) for k, n in lesions.items()]
        if any(part.urgent_lesions is None for part in parts):
            rates = [Cell(UNDEFINED, "no flag" if len(parts) == 1 else "a site has no flag")] * 2
        images = counted(sum(part.images for part in parts), "test image")
        return Row(name, [*rates * has_flag, _estimate(of, "balanced_accuracy")], detail=images)

    rows = [row(each.site, each, [each]) for each in sites]
    if sites:
        rows.append(row("All sites together", findings.best.arm(arm), sites))
    caption = (
        f"The ranges are 95% intervals. {BY_LESION * has_flag} "
        f"{'Counts are means over the seeds. ' * (len(findings.seeds) > 1)}"
        "The last row can be better than any site's, as a model gains by telling the sites' "
        f"cameras apart. {BALANCED_ACCURACY}"
    )
    headings = [*referral_headings(findings.urgent_branch) * has_flag, "Balanced accuracy"]
    title = "The federated model at each site"
    if arm == "own":
        title, caption = "Each site with its own model", f"{OWN_MODEL_EXPLAINED} {caption}"
    return Table(_under(title, findings.best.name), ["Site", *headings], rows, caption)


def own_model_table(findings: Findings) -> Table:
    """For the best variant. The CSV and the JSON have the others."""
    sites = findings.best.own_models
    rivals = {"alone": "Alone", "fine_tuned": "Fine-tuned", "federated": "Federated"}
    rivals = {key: name for key, name in rivals.items() if any(getattr(s, key) for s in sites)}

    def cell(gain: Judgement | None) -> Cell:
        if not gain:
            return Cell(UNDEFINED)
        gap = _difference(gain.difference)
        lines = f"own {gap.text}", gap.detail, gain.verdict
        return Cell(figure(gain.second), "\n".join(filter(None, lines)))

    rows = [
        Row(
            site.site,
            [
                Cell(figure(site.federated.first), bold=True),
                *(cell(getattr(site, k)) for k in rivals),
            ],
            detail=counted(site.federated.images, "test image"),
        )
        for site in sites
    ]
    caption = (
        "Balanced accuracy on each site's own test images. Below each score: how far the site's "
        "own model is above it, the paired 95% interval of that, and whether the own model is "
        "better."
    ) + ("fine_tuned" in rivals) * (
        " Fine-tuned is the federated model, trained further on that site's images alone."
    )
    title = _under("Was a site's own model better?", findings.best.name)
    return Table(title, ["Site", "Own model", *rivals.values()], rows, caption)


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
        if arm.arm != "own"
    ]
    caption = "All on one machine. A federation's steps and bytes are those of all its sites."
    return Table("Cost", ["", *(heading for heading, _, _ in _COSTS.values())], rows, caption)


def joining_table(findings: Findings) -> Table:
    rows = [
        Row(
            _under(site.site, variant.name),
            [
                Cell(figure(site.alone)),
                Cell(figure(site.federated)),
                _difference(site.difference),
                Cell(site.joining_helped, is_prose=True),
            ],
            detail=counted(site.images, "test image"),
        )
        for variant in findings.variants
        for site in variant.sites
    ]
    caption = (
        f"Balanced accuracy on each site's own test images. The answer is a "
        "plain yes or no only where the paired 95% interval excludes zero, and still does without "
        f"the classes that have fewer than {FEWEST_IN_A_CLASS} test lesions there."
    )
    headings = ["Site", "Alone", "Federated", "Difference", "Joining helped"]
    return Table("Did joining beat staying alone?", headings, rows, caption)


def all_tables(findings: Findings) -> list[Table]:
    """What each site saw comes first, unless the question is which variant is best."""
    by_site = [within_sites_table(findings), joining_table(findings)]
    by_site += [within_sites_table(findings, "own"), own_model_table(findings)]
    pooled = [score_table(findings), variant_table(findings), difference_table(findings)]
    tables = pooled + by_site if len(findings.variants) > 1 else by_site + pooled
    return [
        table for table in (*tables, distance_table(findings), cost_table(findings)) if table.rows
    ]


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
    value = figure(gap.value, "+z.3f") + doubt(span(gap.interval, "+z.3f"))
    if variant.beats_centralized == TOO_FEW:
        return f"The difference is {value}, but some classes' test images are {TOO_FEW}."
    return f"The difference is {value}{'' if gap.is_clear else ', which may be chance'}."


def _joining(variant: VariantFindings) -> Iterator[str]:
    shared = [(site.difference, site.joining_helped) for site in variant.sites if site.images]
    own = [(s.alone.difference, s.alone.verdict) for s in variant.own_models if s.alone]
    for subject, gains in {"Joining": shared, "Own models": own}.items():
        if gains:
            yield f"{subject} scored above staying alone at {_tally(gains)}"


def _tally(gains: Sequence[tuple[Difference, Verdict]]) -> str:
    verdicts = Counter(verdict for _, verdict in gains)
    ahead = sum((difference.value or 0) > 0 for difference, _ in gains)
    clear = f" (clearly at {verdicts['yes'] or 'none'})" if ahead else ""
    harm = f", and was clearly worse at {verdicts['no']}" if verdicts["no"] else ""
    few = verdicts[TOO_FEW]
    untold = f" At {counted(few, 'site')}, the test images are {TOO_FEW}." if few else ""
    return f"{ahead} of {counted(len(gains), 'site')}{clear}{harm}.{untold}"


def _shown_arms(findings: Findings) -> Iterator[tuple[str, ArmFindings]]:
    """In a long table the lone sites are shown by their mean. The CSV and the JSON have each."""
    is_brief = len(findings.variants) > 1 or len(findings.best.sites) > _MOST_LONE_ROWS
    for variant in findings.variants:
        for arm in variant.arms:
            if not (is_brief and arm.site):
                yield arm_name(arm.arm, arm.site, variant.name), arm


def _under(name: str, variant: str) -> str:
    return f"{name}, {variant}" if variant else name


def _estimate(found: ArmFindings | WithinSite, key: str) -> Cell:
    mean = _spread(found.figures[key])
    return Cell(mean.text, f"{mean.detail}\n{span(found.intervals.get(key))}".strip())


def _spread(spread: Spread, unit: float = 1, form: str = ".3f") -> Cell:
    mean = figure(spread.mean and spread.mean / unit, form)
    return Cell(mean, "" if spread.sd is None else f"±{spread.sd / unit:{form}}")


def _difference(difference: Difference) -> Cell:
    return Cell(figure(difference.value, "+z.3f"), span(difference.interval, "+z.3f"))
