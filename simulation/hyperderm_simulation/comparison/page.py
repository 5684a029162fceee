"""A comparison's `report.html`."""

from collections.abc import Iterator

from hyperderm.report import referral, sections
from hyperderm.report.figures.curves import History
from hyperderm.report.misses import Misses
from hyperderm.report.page import Block, Page, Section
from hyperderm.report.probabilities import probabilities_section
from hyperderm.report.run_page import SYNTHETIC
from hyperderm.report.sites import sites_section
from hyperderm.report.wording import method_in_words
from hyperderm.run.folder import RunFolder
from hyperderm.storage.model_file import read_model
from hyperderm_simulation.comparison.findings import Findings
from hyperderm_simulation.comparison.folder import ComparisonFolder
from hyperderm_simulation.comparison.plan import Plan
from hyperderm_simulation.comparison.tables import all_tables, answer, arm_name

_MOST_VARIANT_CURVES = 7
_WHAT_FOLLOWS = "The rest of this page is a closer look at the federated model."


def write_page(folder: ComparisonFolder, plan: Plan, findings: Findings) -> None:
    """The comparison first, and then a close look at the best variant's federated model."""
    first_seed = findings.best.arm("federated").runs[: len(findings.folds) or 1]
    runs = [folder.run(name) for name in first_seed]
    result, model, folds = (
        runs[0].result(),
        read_model(runs[0].model),
        [r.evaluation() for r in runs],
    )
    found, misses = folds[0], Misses(model.card, folds)
    of_one_run = [
        sections.classes(found, model.card.taxonomy),
        sections.subgroups(found),
        sites_section(result, model.card),
        probabilities_section(found),
        sections.prototypes(model),
    ]
    opening: list[Block] = [SYNTHETIC] * (plan.settings.data is None)
    Page(
        title="Comparison",
        answer=answer(findings),
        notice=referral.caution(found.trust),
        opening=[*opening, *_methods(plan), *all_tables(findings), _WHAT_FOLLOWS],
        sections=[
            _credited(misses.section(), findings, "all folds together"),
            sections.training(_histories(folder, findings), plan.settings),
            *(_credited(section, findings, "".join(findings.folds[:1])) for section in of_one_run),
            sections.provenance(plan.settings, result.versions, varied=list(plan.vary)),
        ],
    ).write(folder.report, folder.figures)


def _methods(plan: Plan) -> Iterator[str]:
    if "method" in plan.vary:
        names = dict.fromkeys(variant.settings.method for variant in plan.variants())
        told = "; ".join(f"{name} is {method_in_words(name)}" for name in names)
        yield f"Of the methods, {told}."


def _credited(section: Section, findings: Findings, folds: str) -> Section:
    """With a first line on which runs it shows, if there is a choice."""
    seed = f"seed {findings.seeds[0]}" * (len(findings.seeds) > 1)
    which = ", ".join(filter(None, [findings.best.name, folds * bool(findings.folds), seed]))
    whose = [f"From: {which}."] * bool(which and section.blocks)
    return Section(section.title, [*whose, *section.blocks])


def _histories(folder: ComparisonFolder, findings: Findings) -> dict[str, list[History]]:
    """Not the lone sites', whose validation images are not the others'."""
    return {
        arm_name(arm.arm, "", variant.name): [_history(folder.run(name)) for name in arm.runs]
        for variant in findings.variants[:_MOST_VARIANT_CURVES]
        for arm in reversed(variant.arms)
        if arm.arm == "federated" or (arm.arm == "centralized" and variant is findings.best)
    }


def _history(run: RunFolder) -> History:
    return History(run.rounds(), run.result().best_round)
