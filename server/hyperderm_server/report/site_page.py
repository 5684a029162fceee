"""The report that a site of a real federation makes for itself, on its own test images."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from hyperderm.data import Sample
from hyperderm.inference import class_numbers
from hyperderm.model_file import TrainedModel
from hyperderm.scores import score, tally
from hyperderm_server.records import package_versions
from hyperderm_server.report import sections
from hyperderm_server.report.page import Block, Page
from hyperderm_server.report.tables import score_table
from hyperderm_server.report.wording import counted, headline
from hyperderm_server.run_folder import RunFolder


def write_site_report(
    folder: Path, model: TrainedModel, samples: Sequence[Sample], logits: NDArray[np.float32]
) -> None:
    """Write `report.html` and its figures into `folder`, from the model's logits for `samples`."""
    taxonomy, place = model.card.taxonomy, RunFolder(folder)
    known = [row for row, sample in enumerate(samples) if sample.label in taxonomy.classes]
    labels, logits = class_numbers([samples[row] for row in known], taxonomy), logits[known]
    counts = tally(labels, logits, model.card.calibration.probabilities(logits), taxonomy)
    scores = score(counts, taxonomy)
    outcome = f"reaches {headline(scores)}" if known else "had no image to be tested on"
    opening: list[Block] = [score_table("Test scores", [("This site", scores)])]
    if unscored := len(samples) - len(known):
        opening.append(f"The scores leave out {counted(unscored, 'image')} of classes it lacks.")
    Page(
        title="This site's own report",
        answer=f"At this site, the federation's model {outcome}.",
        notice="",
        opening=[*opening, "This report was made at the site, and was not sent to the server."],
        sections=[
            sections.mistakes(counts["confusion"].tolist(), taxonomy, {}, {}),
            sections.prototypes(model),
            sections.provenance(model.card.architecture, package_versions()),
        ],
    ).write(place.report, place.figures)
