"""The report that a site of a real federation makes for itself, on its own test images."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from hyperderm.calibration.notice import notice
from hyperderm.report import sections
from hyperderm.report.page import Block, Page
from hyperderm.report.tables import interval_table
from hyperderm.report.trust import trust_section
from hyperderm.report.wording import counted, outcome
from hyperderm.run.folder import RunFolder
from hyperderm.run.records import package_versions
from hyperderm.storage.model_file import TrainedModel

if TYPE_CHECKING:
    from hyperderm.metrics.evaluation import Assessment


def write_site_report(
    folder: Path, model: TrainedModel, found: "Assessment", answers: Sequence[tuple[str, str]]
) -> None:
    """Write `report.html` into `folder`. `answers` has each test image's truth and answer."""
    taxonomy, place, counts = model.card.taxonomy, RunFolder(folder), Counter(answers)
    confusion = [[counts[truth, said] for said in taxonomy.classes] for truth in taxonomy.classes]
    opening: list[Block] = [interval_table(found, found.intervals)]
    if unscored := len(answers) - (found.n or 0):
        opening.append(f"The scores leave out {counted(unscored, 'image')} of classes it lacks.")
    Page(
        title="This site's own report",
        answer=f"At this site, the federation's model {outcome(found)}.",
        notice=notice(found.trust),
        opening=[*opening, "This report was made at the site, and was not sent to the server."],
        sections=[
            sections.mistakes(confusion, taxonomy, {}, {}),
            trust_section(found.trust),
            sections.prototypes(model),
            sections.provenance(model.card.architecture, package_versions()),
        ],
    ).write(place.report, place.figures)
