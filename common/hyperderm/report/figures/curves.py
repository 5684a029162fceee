"""Loss and accuracy as training goes on (Hu's Figs. 5 to 8)."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from hyperderm.report.figures.drawing import INK, PHONE_INCHES, as_svg, colour, shortened
from hyperderm.run.records import RoundRecord


class History(NamedTuple):
    rounds: Sequence[RoundRecord]
    chosen: int


_PANELS = {"balanced_accuracy": "Balanced accuracy", "accuracy": "Accuracy", "loss": "Loss"}
_LINES = {"val": ("validation", "-"), "train": ("training", ":")}
_CLOCKS: dict[str, Callable[[RoundRecord], float]] = {
    "Round": lambda record: record.round,
    "Seconds since the start": lambda record: record.seconds,
}
_START: dict[str, Any] = {"marker": "o", "ms": 6, "mfc": "white", "ls": ""}
_CHOSEN: dict[str, Any] = {"marker": "*", "ms": 13, "mec": INK, "mew": 0.6, "ls": ""}
_PANEL_INCHES, _LINE_INCHES = 2.5, 0.2


@as_svg
def draw_curves(histories: Mapping[str, Sequence[History]]) -> Figure:
    """A colour for each name, and a line for each of its seeds."""
    runs = [(colour(n), each) for n, seeds in enumerate(histories.values()) for each in seeds]
    chosen = f"round {runs[0][1].chosen}, chosen" if len(runs) == 1 else "the chosen round"
    keys = [Line2D([], [], color=INK, ls=dashes, label=name) for name, dashes in _LINES.values()]
    keys.append(Line2D([], [], color=INK, label="round 0, the start", **_START))
    keys.append(Line2D([], [], color=runs[0][0], label=chosen, **_CHOSEN))
    names = [shortened(name, 44) for name in histories] * (len(histories) > 1)
    heights = [_LINE_INCHES * (len(names) + 2.5), *[_PANEL_INCHES] * len(_CLOCKS)]
    figure = Figure(figsize=(PHONE_INCHES * len(_PANELS), sum(heights)))
    cells = figure.add_gridspec(len(heights), len(_PANELS), height_ratios=heights)
    key = figure.add_subfigure(cells[0, 0])
    key.legend(handles=keys, loc="lower left", ncols=2, borderpad=0)
    if names:
        inks = [Line2D([], [], color=colour(number), lw=3) for number in range(len(names))]
        key.legend(inks, names, loc="upper left", borderpad=0)
    margins = {"left": 0.14, "right": 0.96, "bottom": 0.2, "top": 0.88}
    for row, (clock_name, clock) in enumerate(_CLOCKS.items(), start=1):
        for column, (score, title) in enumerate(_PANELS.items()):
            axes = figure.add_subfigure(cells[row, column]).subplots(gridspec_kw=margins)
            for ink, history in runs:
                _plot(axes, history, score, clock, ink)
            axes.set_title(title)
            _label(axes, clock_name)
            if score != "loss":
                axes.set_ylim(top=min(axes.get_ylim()[1], 1.005))
            if row > 1:
                axes.set_xlim(left=0)
    return figure


def has_curves(histories: Mapping[str, Sequence[History]]) -> bool:
    records = (record for seeds in histories.values() for each in seeds for record in each.rounds)
    return any(record.val.n or record.train.loss is not None for record in records)


def _plot(
    axes: Axes, history: History, score: str, clock: Callable[[RoundRecord], float], ink: str
) -> None:
    times, rounds = [*map(clock, history.rounds)], history.rounds
    values = {
        part: np.array([getattr(getattr(r, part), score, None) for r in rounds], dtype=float)
        for part in _LINES
    }
    for part, (_, dashes) in _LINES.items():
        axes.plot(times, values[part], dashes, color=ink, marker="." * (len(times) < 15), lw=1.4)
    for number, mark in ((history.chosen, _CHOSEN), (0, _START)):
        axes.plot(times[number], values["val"][number], color=ink, clip_on=False, **mark)


def _label(axes: Axes, clock_name: str) -> None:
    axes.set_xlabel(clock_name)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5], min_n_ticks=1))
    axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5]))
    axes.ticklabel_format(useOffset=False)
    axes.grid(axis="y")
