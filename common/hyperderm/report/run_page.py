"""The report on one run."""

from collections.abc import Iterator

from hyperderm.metrics.assessment import Evaluation
from hyperderm.report import referral, sections
from hyperderm.report.figures.curves import History
from hyperderm.report.misses import Misses
from hyperderm.report.own_models import own_models_table
from hyperderm.report.page import Block, Page
from hyperderm.report.probabilities import probabilities_section
from hyperderm.report.readme import write_readme
from hyperderm.report.sites import bare_scores, sites_section
from hyperderm.report.wording import counted
from hyperderm.run.folder import RunFolder
from hyperderm.run.own_models import read_own_models
from hyperderm.run.records import Result
from hyperderm.storage.model_file import ModelCard, read_model

SYNTHETIC = "The pictures are the built-in synthetic ones, so the scores mean nothing."
_POOLED_ONLY = (
    "These rates are of all sites together, and a site's own can be far from them. The server "
    "learns only sums, so each site has its rates in its own report."
)
_FORMAT_1 = (
    "These rates are of all sites together, as this run is from an earlier release. For each "
    "site's own, run: hyperderm evaluate RUN RUN/images.csv"
)


def write_report(run: RunFolder) -> None:
    """Write the run's `report.html`, its figures and its model card."""
    result, model, rounds, found = (
        run.result(),
        read_model(run.model),
        run.rounds(),
        run.evaluation(),
    )
    history, settings = History(rounds, result.best_round), run.job.settings
    sites = {site for record in rounds for site in record.sites}
    how = "centrally" if run.job.centralized else f"across {counted(len(sites), 'site')}"
    misses = Misses(model.card, [found])
    training = (
        f"It was trained {how} for {counted(rounds[-1].round, 'round')}, "
        f"in {result.seconds:,.0f} s."
    )
    naming = f"At naming the class, it has {referral.balanced_accuracy(found)}."
    Page(
        title="Centralized run" if run.job.centralized else "Federated run",
        answer=_answer(found, result),
        notice=referral.caution(found.trust),
        opening=[
            *_warnings(run, result, model.card),
            *_rates(run, found, result),
            *misses.headline(),
            f"The model chooses among {counted(len(found.recall), 'class', 'classes')}. "
            f"{naming * bool(found.trust.referral and found.n)} {training}",
        ],
        sections=[
            misses.section(),
            sections.classes(found, model.card.taxonomy),
            sections.subgroups(found),
            sites_section(result, model.card),
            sections.scores(found),
            probabilities_section(found),
            sections.training({"": [history]}, settings),
            sections.prototypes(model),
            sections.provenance(settings, result.versions),
        ],
    ).write(run.report, run.figures)
    pooled = len(result.sites) > 1
    write_readme(run.model, model.card, "the test images" + " of all sites together" * pooled)


def _answer(found: Evaluation, result: Result) -> str:
    opening = "Over all sites together, the" if len(result.sites) > 1 and found.n else "The"
    by_site = referral.outcome_by_site(found.by.get("site", {}))
    return by_site or f"{opening} model {referral.outcome(found)}."


def _rates(run: RunFolder, found: Evaluation, result: Result) -> Iterator[Block]:
    if not found.n:
        return
    if sites := found.by.get("site"):
        own = read_own_models(run)
        title = "At each site, the one model that all share" if own else "At each site"
        yield referral.rates_table(title, "Site", sites, found)
        if own:
            yield own_models_table(own)
            yield "The rest of this page is about the shared model."
    elif len(result.sites) > 1 and not run.evaluation_file.exists():
        yield referral.rates_table("On the test images", "", {}, found)
        yield _FORMAT_1 if result.holdings else _POOLED_ONLY
        yield from bare_scores(result)
    else:
        yield referral.rates_table("On the test images", "", {"All images": found})


def _warnings(run: RunFolder, result: Result, card: ModelCard) -> Iterator[str]:
    """What a reader must know before trusting the scores."""
    if run.job.settings.data is None and run.job.engine != "deployment":
        yield SYNTHETIC
    for site, reason in result.left_out.items():
        yield f"The scores lack site {site}: {reason}."
    known = set(card.taxonomy.classes)
    tested = (pair for held in result.holdings.values() for pair in held.test.items())
    if unscored := sum(count for name, count in tested if name not in known):
        yield f"The scores leave out {counted(unscored, 'test image')} of classes never trained on."
    yield from referral.why_no_flag(card)
