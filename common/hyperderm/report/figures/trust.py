"""The reliability diagram and the referral curve."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hyperderm.calibration import Trust
from hyperderm.report.figures.drawing import FAINT, TEAL, as_svg, colour


@as_svg
def draw_reliability(trust: Trust) -> Figure:
    figure, axes = _unit_square("Probability of the likeliest class", "Share that is right")
    bins = np.array([(each.confidence, each.accuracy, each.images) for each in trust.reliability])
    confidence, accuracy, images = bins.T
    axes.plot((0, 1), (0, 1), "--", color=FAINT, lw=1)
    axes.scatter(confidence, accuracy, 8 + 160 * images / images.max(), TEAL, clip_on=False, lw=0)
    return figure


@as_svg
def draw_referral(trust: Trust) -> Figure:
    figure, axes = _unit_square("Specificity", "Sensitivity")
    curve = np.array([(point.specificity, point.sensitivity) for point in trust.referral_curve])
    axes.plot(*curve.T, color=TEAL, lw=1.6, clip_on=False)
    if (chosen := trust.referral) and (chosen.sensitivity, chosen.specificity) != (None, None):
        axes.axhline(chosen.target, ls="--", color=FAINT, lw=1, label="target")
        point = np.array([chosen.specificity, chosen.sensitivity], dtype=float)
        axes.plot(*point, "o", color=colour(1), clip_on=False, label="the model's threshold")
        axes.legend(loc="lower left")
    return figure


def _unit_square(across: str, up: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(4.6, 3.6))
    axes = figure.add_axes((0.12, 0.13, 0.84, 0.83))
    axes.set(xlim=(0, 1), ylim=(0, 1), xlabel=across, ylabel=up)
    axes.grid()
    axes.set_axisbelow(True)
    return figure, axes
