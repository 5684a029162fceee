"""Calibrating the final model on the sites' validation images, through three sums."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from hyperderm.calibration import Adviser, Calibration
from hyperderm.calibration import fitting as fit
from hyperderm.metrics.scores import Tally
from hyperderm.network.flat import Vector
from hyperderm.progress import advance
from hyperderm.settings import Settings
from hyperderm.taxonomy import Taxonomy
from hyperderm.training.sampling import drawn_prior, logit_adjustment, shares_of
from hyperderm.wire.requests import Calibrate
from hyperderm_server.aggregation.exchange import Broadcast
from hyperderm_server.federation import Federation

Ask = Callable[[fit.Step, Calibration], Tally]

_TITLES: dict[fit.Step, str] = {
    "fit_temperature": "the calibration of probabilities",
    "fit_referral": "the calibration of the referral",
    "fit_node": "the calibration of the node",
}


def prior_calibration(settings: Settings, class_counts: Mapping[str, int]) -> Calibration:
    """Swap whatever prior training left in the logits for the population's."""
    counts = list(class_counts.values())
    learned = np.log(drawn_prior(settings, counts)) - logit_adjustment(settings, counts)
    return Calibration(offsets=(np.log(shares_of(counts)) - learned).tolist())


def calibrate(
    federation: Federation,
    class_counts: Mapping[str, int],
    round_number: int,
    weights: Vector,
    stage_widths: Sequence[int],
) -> Calibration:
    """Each sum brings its own counts, so a site may be missing from any of them."""

    fields = federation.model_fields(class_counts, round_number)

    def ask(step: fit.Step, so_far: Calibration) -> Tally:
        advance("Calibrating", list(_TITLES).index(step), len(_TITLES))
        request = Calibrate(**fields, kind=step, calibration=so_far)
        schema = request.answer_schema(sum(stage_widths))
        broadcast = Broadcast(
            _TITLES[step], request, {"weights": weights}, federation.sites(), schema
        )
        return federation.exchange.sum(broadcast).statistics()

    settings, taxonomy = federation.settings, federation.taxonomy.keep(class_counts)
    start = prior_calibration(settings, class_counts).changed(urgent_branch=settings.urgent_branch)
    calibration = fit_in_steps(ask, start, taxonomy, settings, stage_widths)
    Adviser(calibration, taxonomy).warn_of_lacks()
    return calibration


def fit_in_steps(
    ask: Ask,
    calibration: Calibration,
    taxonomy: Taxonomy,
    settings: Settings,
    stage_widths: Sequence[int],
) -> Calibration:
    sums = ask("fit_temperature", calibration)
    if round(float(sums["lesions"])) < fit.FEWEST_LESIONS:
        return calibration
    calibration = calibration.changed(
        temperature=fit.fit_temperature(sums), channels=fit.fit_channels(sums, stage_widths)
    )
    sums = ask("fit_referral", calibration)
    calibration = calibration.changed(ood_threshold=fit.fit_ood_threshold(sums))
    if Adviser(calibration, taxonomy).has_urgent_branch:
        calibration = calibration.changed(referral=fit.fit_referral(sums, settings.sensitivity))
    sums = ask("fit_node", calibration)
    return calibration.changed(node=fit.fit_node(sums, settings.coverage))
