"""A site's temperature and thresholds, from logits of images that nothing was fitted on.

Each lies between the federation's and what those images alone would give, and the nearer to the
federation's the fewer they are.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit, ndtri

from hyperderm.adaptation.site_images import SiteImages
from hyperderm.calibration import Adviser, Calibration
from hyperderm.calibration import fitting as fit
from hyperderm.calibration.advice import Indices
from hyperderm.calibration.counting import THRESHOLDS, lesion_shares, reaching
from hyperderm.calibration.parameters import Threshold
from hyperderm.settings import Schedule
from hyperderm.storage.model_file import ModelCard

_TEMPERATURE_SPREAD = 0.3  # of its logarithm, from site to site
_FEDERATIONS_WORTH = 10  # its threshold counts as much as one set on so many of the site's lesions
_LOG_ODDS_SPREAD = 2  # among lesions, roughly; it moves that threshold to another aim
_FAMILIAR_SHARE, _FAMILIAR_MARGIN = 0.95, 1.2  # not nearer to all: a folder may hold some junk


class Targets(NamedTuple):
    sensitivity: float
    coverage: float

    @classmethod
    def of(cls, schedule: Schedule) -> Self:
        return cls(schedule.sensitivity, schedule.coverage)

    @classmethod
    def asked(cls, calibration: Calibration, schedule: Schedule) -> Self:
        """A model's own aims, but for those that the user has set."""
        had = {"sensitivity": calibration.referral, "coverage": calibration.node}
        kept = {k: v.target for k, v in had.items() if v and k not in schedule.model_fields_set}
        return cls.of(schedule)._replace(**kept)


def with_temperature(
    calibration: Calibration, logits: NDArray[np.float32], labels: Indices, federations: float
) -> Calibration:
    temperatures = federations * fit.TEMPERATURES
    surprise = (np.log(fit.TEMPERATURES) / _TEMPERATURE_SPREAD) ** 2 / 2
    best = np.argmin(calibration.losses(logits, labels, temperatures) + surprise)
    return calibration.changed(temperature=float(temperatures[best]))


def recalibrate(
    card: ModelCard,
    own: Calibration,
    images: SiteImages,
    logits: NDArray[np.float32],
    aims: Targets,
) -> Calibration:
    """`card` is the federation's, and `own` its calibration under the site's mix of classes."""
    labels, shares = images.labels, lesion_shares(images.samples)
    own = with_temperature(own, logits, labels, card.calibration.temperature)
    if own.ood_threshold and shares.sum() >= fit.FEWEST_LESIONS:
        usual = float(np.quantile(images.ood_scores, _FAMILIAR_SHARE)) * _FAMILIAR_MARGIN
        own = own.changed(ood_threshold=max(own.ood_threshold, usual))
    if (adviser := Adviser(own, card.taxonomy)).has_urgent_branch:
        own = own.changed(referral=_referral(card, adviser, images, logits, aims.sensitivity))
    sums = fit.node_sums(Adviser(own, card.taxonomy), logits, labels, shares)
    return own.changed(node=_node(fit.fit_node(sums, aims.coverage), own.node))


def _node(sites: Threshold | None, federations: Threshold | None) -> Threshold | None:
    if not sites or not federations or sites.target != federations.target:
        return sites or federations
    return sites.changed(value=_leaning(sites.value, federations.value, sites.lesions))


def _referral(
    card: ModelCard, adviser: Adviser, images: SiteImages, logits: NDArray[np.float32], aim: float
) -> Threshold | None:
    is_urgent, own = adviser.urgent[images.labels], adviser.calibration
    urgency = adviser.urgency(own.probabilities(logits))[is_urgent]
    shares = lesion_shares(images.samples)[is_urgent]
    if not own.referral:
        return fit.fit_referral({"urgency": reaching(THRESHOLDS, urgency, shares)}, aim)
    to_the_aim = _LOG_ODDS_SPREAD * (ndtri(own.referral.target) - ndtri(aim))
    log_odds = _log_odds(own.referral.value) + _change_of_odds(card, adviser) + to_the_aim
    if lesions := shares.sum():
        # Of n lesions, the kth lowest has k / (n + 1) of new ones below it, on average.
        rank, order = (1 - aim) * (lesions + 1), urgency.argsort()
        sites = float(np.interp(rank, shares[order].cumsum(), [*map(_log_odds, urgency[order])]))
        if rank < 1:  # too few to raise the threshold, but one miss can lower it
            sites = min(_log_odds(urgency.min()), log_odds)
        log_odds = _leaning(sites, log_odds, lesions)
    return Threshold(value=min(expit(log_odds), 0.5), target=aim, lesions=round(lesions))


def _change_of_odds(card: ModelCard, own: Adviser) -> float:
    """Where urgent lesions are rarer, the same evidence gives lower odds."""
    factors = np.exp(np.subtract(own.calibration.offsets, card.calibration.offsets))
    mixes = card.class_shares, card.class_shares * factors
    before, after = (logit(mix[own.urgent].sum() / mix.sum()) for mix in mixes)
    return float(after - before)


def _leaning(sites: float, federations: float, lesions: float) -> float:
    return float(np.average([sites, federations], weights=[lesions, _FEDERATIONS_WORTH]))


def _log_odds(probability: float) -> float:
    return float(logit(np.clip(probability, THRESHOLDS[1], THRESHOLDS[-1])))
