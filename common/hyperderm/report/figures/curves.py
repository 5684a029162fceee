"""Loss and accuracy as training goes on (Hu's Figs. 5 to 8)."""

from collections.abc import Callable, Mapping, Sequence
from itertools import chain

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from hyperderm.report.figures.drawing import INK, as_svg, colour
from hyperderm.run.records import RoundRecord

History = Sequence[RoundRecord]

_PANELS = {"loss": "Loss", "accuracy": "Accuracy", "balanced_accuracy": "Balanced accuracy"}
_LINES = {"val": ("validation", "-"), "train": ("training", ":")}
_CLOCKS: dict[str, Callable[[RoundRecord], float]] = {
    "Round": lambda record: record.round,
    "Wall time, seconds": lambda record: record.seconds,
}
_LEGEND_COLUMNS = 3


@as_svg
def draw_curves(histories: Mapping[str, Sequence[History]]) -> Figure:
    """A colour for each name, and a line for each of its seeds."""
    keys = [Line2D([], [], color=INK, ls=dashes, label=name) for name, dashes in _LINES.values()]
    if len(histories) > 1:
        keys += [Line2D([], [], color=colour(n), lw=3, label=k) for n, k in enumerate(histories)]
    columns = len(keys) if len(keys) <= 4 else _LEGEND_COLUMNS
    legend_inches = 0.2 * -(-len(keys) // columns)
    figure = Figure(figsize=(11, 5.2 + legend_inches))
    top = 4.85 / figure.get_figheight()
    margins = {"left": 0.05, "right": 0.99, "bottom": 0.09, "top": top, "hspace": 0.35}
    rows = figure.subplots(len(_CLOCKS), len(_PANELS), gridspec_kw=margins)
    figure.legend(handles=keys, loc="upper center", ncols=columns)
    for row, (clock_name, clock) in zip(rows, _CLOCKS.items(), strict=True):
        for axes, score in zip(row, _PANELS, strict=True):
            for number, seeds in enumerate(histories.values()):
                for history in seeds:
                    _plot(axes, history, score, clock, colour(number))
            _label(axes, clock_name)
            if score != "loss":
                axes.set_ylim(top=min(axes.get_ylim()[1], 1.005))
    for axes in rows[1]:
        axes.set_xlim(left=0)
    for axes, title in zip(rows[0], _PANELS.values(), strict=True):
        axes.set_title(title)
    return figure


def has_curves(histories: Mapping[str, Sequence[History]]) -> bool:
    records = chain.from_iterable(chain.from_iterable(histories.values()))
    return any(record.val.n or record.train.loss is not None for record in records)


def _plot(
    axes: Axes, history: History, score: str, clock: Callable[[RoundRecord], float], ink: str
) -> None:
    for part, (_, dashes) in _LINES.items():
        values = np.array([getattr(getattr(r, part), score, None) for r in history], dtype=float)
        marker = "." if len(history) < 30 else ""
        axes.plot([*map(clock, history)], values, dashes, color=ink, marker=marker, lw=1.4)


def _label(axes: Axes, clock_name: str) -> None:
    axes.set_xlabel(clock_name)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5], min_n_ticks=1))
    axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5]))
    axes.ticklabel_format(useOffset=False)
    axes.grid(axis="y")
