"""The reliability diagram and the referral curve."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from hyperderm.calibration import Trust
from hyperderm.metrics.scores import Numbers
from hyperderm.report.figures.drawing import FAINT, PHONE_INCHES, TEAL, as_svg, colour


@as_svg
def draw_reliability(trust: Trust) -> Figure:
    figure, axes = _unit_square("Probability of the likeliest class", "Share that is right")
    bins = np.array([(each.confidence, each.accuracy, each.images) for each in trust.reliability])
    confidence, accuracy, images = bins.T
    axes.plot((0, 1), (0, 1), "--", color=FAINT, lw=1)
    axes.scatter(confidence, accuracy, 8 + 160 * images / images.max(), TEAL, clip_on=False, lw=0)
    return figure


@as_svg
def draw_referral(trust: Trust, sites: Sequence[Trust]) -> Figure:
    figure, axes = _unit_square("Specificity", "Sensitivity")
    curve = np.array([(point.specificity, point.sensitivity) for point in trust.referral_curve])
    axes.plot(*curve.T, color=TEAL, lw=1.6, clip_on=False)
    if trust.referral:
        axes.axhline(trust.referral.target, ls="--", color=FAINT, lw=1, label="its aim")
        axes.plot(*_rates([trust]), "o", color=colour(1), clip_on=False, label="its own threshold")
        if sites:
            label = "that threshold at each site"
            axes.plot(*_rates(sites), "x", color=colour(2), clip_on=False, label=label)
        axes.legend(loc="lower left")
    return figure


def _rates(trusts: Sequence[Trust]) -> Numbers:
    referrals = [each.referral for each in trusts if each.referral]
    return np.array([(each.specificity, each.sensitivity) for each in referrals], dtype=float).T


def _unit_square(across: str, up: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(PHONE_INCHES, 3))
    axes = figure.add_axes((0.18, 0.15, 0.76, 0.81))
    axes.set(xlim=(0, 1), ylim=(0, 1), xlabel=across, ylabel=up)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.grid()
    axes.set_axisbelow(True)
    return figure, axes
