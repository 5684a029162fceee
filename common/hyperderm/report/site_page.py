"""The report that a site of a real federation makes for itself, on its own test images."""

from pathlib import Path

from hyperderm.metrics.assessment import Evaluation
from hyperderm.report import referral, sections
from hyperderm.report.misses import Misses
from hyperderm.report.page import Block, Page
from hyperderm.report.probabilities import probabilities_section
from hyperderm.report.readme import write_readme
from hyperderm.report.wording import counted
from hyperderm.run.folder import RunFolder
from hyperderm.run.records import package_versions
from hyperderm.storage.model_file import TrainedModel


def write_site_report(folder: Path, model: TrainedModel, found: Evaluation, unscored: int) -> None:
    """Write the report, its figures as `evaluation.json`, and the model card into `folder`.

    `unscored` counts the site's test images of classes that the model lacks.
    """
    place, misses = RunFolder(folder), Misses(model.card, [found])
    opening: list[Block] = [*referral.why_no_flag(model.card)]
    if unscored:
        opening.append(f"The scores leave out {counted(unscored, 'image')} of classes it lacks.")
    if found.n:
        models = {"The federation's model": found}
        opening.append(referral.rates_table("On this site's test images", "Model", models))
    Page(
        title="This site's own report",
        answer=f"At this site, the federation's model {referral.outcome(found)}.",
        notice=referral.caution(found.trust),
        opening=[
            *opening,
            *misses.headline(),
            "This report was made at the site, and was not sent to the server.",
        ],
        sections=[
            misses.section(),
            sections.classes(found, model.card.taxonomy),
            sections.subgroups(found),
            sections.scores(found),
            probabilities_section(found),
            sections.prototypes(model),
            sections.provenance(model.card.architecture, package_versions()),
        ],
    ).write(place.report, place.figures)
    place.write_evaluation(found)
    write_readme(place.model, model.card, "one site's own test images")
