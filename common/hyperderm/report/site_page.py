"""The report that a site of a real federation makes for itself, on its own test images."""

from pathlib import Path
from typing import TYPE_CHECKING

from hyperderm.metrics.assessment import Evaluation
from hyperderm.report import referral, sections
from hyperderm.report.misses import Misses
from hyperderm.report.own_models import joining_blocks
from hyperderm.report.page import Block, Page
from hyperderm.report.probabilities import probabilities_section
from hyperderm.report.wording import counted
from hyperderm.run.folder import RunFolder
from hyperderm.run.records import package_versions
from hyperderm.storage.model_file import TrainedModel

if TYPE_CHECKING:
    from hyperderm.adaptation.joining import Joining


def write_site_report(
    folder: Path,
    model: TrainedModel,
    found: Evaluation,
    unscored: int,
    joining: "Joining | None" = None,
) -> None:
    """Write the report, and its figures as `evaluation.json`, into `folder`.

    `model` is the site's own, if it has one. `unscored` counts the site's test images of classes
    that it lacks.
    """
    place, misses = RunFolder(folder), Misses(model.card, [found])
    whose = "the site's own model" if model.card.adaptation else "the federation's model"
    opening: list[Block] = [*referral.why_no_flag(model.card)]
    if unscored:
        opening.append(f"The scores leave out {counted(unscored, 'image')} of classes it lacks.")
    if found.n and joining:
        opening += [*joining_blocks(joining), f"The rest of this page is about {whose}."]
    Page(
        title="This site's own report",
        answer=f"Here, {whose} {referral.outcome(found)}.",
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
