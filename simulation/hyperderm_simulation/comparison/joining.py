"""Whether joining beat staying alone, on a site's own test images."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from hyperderm.metrics.bootstrap import interval, lesion_weights
from hyperderm.metrics.scores import Numbers
from hyperderm_simulation.comparison.findings import Difference, SiteFindings, Verdict

FEWEST_LESIONS = 10
"""For an interval. Resampling fewer gives one that is far too narrow."""


def judge_site(
    site: str, labels: NDArray[np.intp], lesions: Sequence[str], federated: Numbers, alone: Numbers
) -> SiteFindings:
    """`federated` and `alone` give, for each image, the share of the seeds that got it right."""
    if not len(labels):
        nothing = Difference(value=None, interval=None)
        return SiteFindings(
            site=site,
            images=0,
            federated=None,
            alone=None,
            difference=nothing,
            joining_helped="untested",
        )
    together, apart = (
        float(_balanced(right, labels, np.ones((1, len(labels))))[0])
        for right in (federated, alone)
    )
    gains = _balanced(federated - alone, labels, np.array(list(lesion_weights(lesions))))
    difference = paired(together - apart, gains, lesions)
    return SiteFindings(
        site=site,
        images=len(labels),
        federated=together,
        alone=apart,
        difference=difference,
        joining_helped=_verdict(difference),
    )


def paired(value: float | None, replicates: Numbers, lesions: Sequence[str]) -> Difference:
    if value is None or len(set(lesions)) < FEWEST_LESIONS:
        return Difference(value=value and round(value, 12), interval=None)
    # Rounded, so that the last bit of a sum does not break a tie.
    return Difference(value=round(value, 12), interval=interval(replicates.round(12)))


def _balanced(values: Numbers, labels: NDArray[np.intp], weights: NDArray[np.number]) -> Numbers:
    """The mean of the class means, for all the rows of `weights` at once: sites can be many."""
    members = (labels[:, None] == np.unique(labels)).astype(np.float64)
    images = weights @ members
    means = (weights * values) @ members / images.clip(1)
    return np.asarray(means.sum(1) / np.count_nonzero(images, axis=1))


def _verdict(difference: Difference) -> Verdict:
    if not difference.value:
        return "tie"
    if difference.value > 0:
        return "yes" if difference.is_clear else "unclear, ahead"
    return "no" if difference.is_clear else "unclear, behind"
