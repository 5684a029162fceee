"""The report on one run."""

from collections.abc import Iterator

from hyperderm.calibration.notice import notice
from hyperderm.report import sections
from hyperderm.report.page import Block, Page, Section
from hyperderm.report.tables import holdings_table, score_table
from hyperderm.report.trust import trust_section
from hyperderm.report.wording import counted, outcome
from hyperderm.run.folder import RunFolder
from hyperderm.run.records import Holding, Result
from hyperderm.storage.model_file import ModelCard, TrainedModel, read_model

SYNTHETIC = "The pictures are the built-in synthetic ones, so the scores mean nothing."
_SITES_SAY_LITTLE = (
    "Each site gave only these two scores, and none if it has too few test images. "
    "The server learned nothing of a site by class."
)


def write_report(run: RunFolder) -> None:
    result, model, rounds = run.result(), read_model(run.model), run.rounds()
    sites = {site for record in rounds for site in record.sites}
    how = "centrally" if run.job.centralized else f"across {counted(len(sites), 'site')}"
    chosen = "the best on validation" if any(r.val.n for r in rounds) else "as nothing validated it"
    history = (
        f"This is the model of round {result.best_round} of {rounds[-1].round}, {chosen}. "
        f"The run took {result.seconds:,.0f} s."
    )
    scores = [score_table("Test scores", [("All images", result.test)])] if result.test.n else []
    Page(
        title="Centralized run" if run.job.centralized else "Federated run",
        answer=f"Trained {how}, the {run.job.settings.method} model {outcome(result.test)}.",
        notice=notice(result.trust),
        opening=[*scores, history, *_gaps(run, result, model.card)],
        sections=[
            sections.learning({"": [rounds]}),
            *model_sections(result, model),
            sections.provenance(run.job.settings, result.versions),
        ],
    ).write(run.report, run.figures)


def model_sections(result: Result, model: TrainedModel) -> list[Section]:
    """What there is to see of a run's final model and its sites."""
    return [
        sections.mistakes(result.confusion, model.card.taxonomy, result.sites, result.holdings),
        Section("Sites", list(_sites(result, model.card))),
        trust_section(result.trust),
        sections.prototypes(model),
    ]


def _sites(result: Result, card: ModelCard) -> Iterator[Block]:
    if any(scores.accuracy is not None for scores in result.sites.values()):
        caption = "" if result.holdings else _SITES_SAY_LITTLE
        yield score_table("Test scores by site", list(result.sites.items()), caption)
    pooled = Holding(train=dict(zip(card.taxonomy.classes, card.class_counts, strict=True)))
    yield holdings_table(result.holdings or {"All sites": pooled}, card.taxonomy)


def _gaps(run: RunFolder, result: Result, card: ModelCard) -> Iterator[str]:
    """What a reader must know before trusting the scores."""
    if run.job.settings.data is None and run.job.engine != "deployment":
        yield SYNTHETIC
    for site, reason in result.left_out.items():
        yield f"The scores lack site {site}: {reason}."
    known = set(card.taxonomy.classes)
    tested = (pair for held in result.holdings.values() for pair in held.test.items())
    if unscored := sum(count for name, count in tested if name not in known):
        yield f"The scores leave out {counted(unscored, 'test image')} of classes never trained on."
