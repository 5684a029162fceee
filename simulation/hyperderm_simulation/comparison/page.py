"""A comparison's `report.html`."""

from hyperderm.calibration.notice import notice
from hyperderm.report import sections
from hyperderm.report.figures.curves import History
from hyperderm.report.page import Block, Page, Section
from hyperderm.report.run_page import SYNTHETIC, model_sections
from hyperderm.storage.model_file import read_model
from hyperderm_simulation.comparison.findings import Findings
from hyperderm_simulation.comparison.folder import ComparisonFolder
from hyperderm_simulation.comparison.plan import Plan
from hyperderm_simulation.comparison.tables import all_tables, answer, arm_name

_MOST_VARIANT_CURVES = 7


def write_page(folder: ComparisonFolder, plan: Plan, findings: Findings) -> None:
    """The comparison first, and then a close look at the best variant's federated model."""
    run = folder.run(findings.best.arm("federated").runs[0])
    result, name = run.result(), arm_name("federated", "", findings.best.name)
    whose = f"From one run: {', '.join([name, *findings.folds[:1]])}, seed {findings.seeds[0]}."
    close_look = [
        Section(title, [whose, *blocks])
        for title, blocks in model_sections(result, read_model(run.model))
        if blocks
    ]
    opening: list[Block] = [SYNTHETIC] * (plan.settings.data is None)
    Page(
        title="Comparison",
        answer=answer(findings),
        notice=f"{notice(result.trust)} {whose}",
        opening=[*opening, *all_tables(findings)],
        sections=[
            sections.learning(_histories(folder, findings)),
            *close_look,
            sections.provenance(plan.settings, result.versions, varied=list(plan.vary)),
        ],
    ).write(folder.report, folder.figures)


def _histories(folder: ComparisonFolder, findings: Findings) -> dict[str, list[History]]:
    """Not the lone sites', whose validation images are not the others'."""
    return {
        arm_name(arm.arm, "", variant.name): [folder.run(name).rounds() for name in arm.runs]
        for variant in findings.variants[:_MOST_VARIANT_CURVES]
        for arm in reversed(variant.arms)
        if arm.arm == "federated" or (arm.arm == "centralized" and variant is findings.best)
    }
