"""Calibrating the final model on the sites' validation images, through three sums."""

from collections.abc import Callable, Sequence

from hyperderm.calibration import Adviser, Calibration
from hyperderm.calibration import fitting as fit
from hyperderm.metrics.scores import Tally
from hyperderm.network.flat import Vector
from hyperderm.progress import advance
from hyperderm.settings import Settings
from hyperderm.taxonomy import Taxonomy
from hyperderm.wire.requests import Calibrate
from hyperderm_server.aggregation.exchange import Broadcast
from hyperderm_server.federation import Federation
from hyperderm_server.rounds.strategy import SummingStrategy

Ask = Callable[[fit.Step, Calibration], Tally]

_TITLES: dict[fit.Step, str] = {
    "fit_temperature": "the calibration of probabilities",
    "fit_referral": "the calibration of the referral",
    "fit_node": "the calibration of the node",
}


def calibrate(
    federation: Federation,
    strategy: SummingStrategy,
    round_number: int,
    weights: Vector,
    stage_widths: Sequence[int],
) -> Calibration:
    """Each sum brings its own counts, so a site may be missing from any of them."""

    def ask(step: fit.Step, so_far: Calibration) -> Tally:
        advance("Calibrating", list(_TITLES).index(step), len(_TITLES))
        request = Calibrate(**strategy.request_fields(round_number), kind=step, calibration=so_far)
        shapes = fit.step_shapes(step, sum(stage_widths))
        broadcast = Broadcast(
            _TITLES[step], request, {"weights": weights}, federation.sites(), shapes
        )
        return federation.exchange.sum(broadcast).statistics()

    settings, taxonomy = federation.settings, strategy.taxonomy
    start = strategy.prior_calibration().changed(urgent_branch=settings.urgent_branch)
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
