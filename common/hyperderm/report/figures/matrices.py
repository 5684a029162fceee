"""Classes by classes, in tree order: the confusion matrix and the distance matrices."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, to_hex
from matplotlib.figure import Figure
from matplotlib.patches import Patch, PathPatch
from matplotlib.path import Path
from numpy.typing import NDArray

from hyperderm.metrics.scores import Numbers
from hyperderm.report.figures.drawing import FAINT, as_svg, inches_for, shortened, wrapped
from hyperderm.taxonomy import Taxonomy

MOST_ROOMY_CLASSES = 12
"""Up to so many, names are wrapped and not cut, and every square has its number."""

_MOST_CLASSES_WITH_COUNTS = 25
_ROOMY_INCHES, _FONT = 0.33, 7.5
_SMALLEST_FONT = 4.5
_DISTANCE_SHADES = 24
_RIGHT = "#4cc3b4"
_WRONG = LinearSegmentedColormap.from_list("severity", ["#fcd34d", "#fb923c", "#e5484d"])


@as_svg
def draw_confusion(confusion: NDArray[np.int64], taxonomy: Taxonomy) -> Figure:
    count, severity = len(confusion), taxonomy.distances()
    heights = np.unique(severity)
    key_inches = 0.1 + 0.17 * -(-len(heights) // 4)
    figure, [axes] = _grids(taxonomy, 1, most_inches=9, key_inches=key_inches)
    axes.set_title("Columns: the model's answer", size=8.5, loc="right")
    axes.annotate(
        "Rows: the truth", (0, 1), (-4, 6), "axes fraction", "offset points", size=8.5, ha="right"
    )
    shares = confusion / confusion.sum(1, keepdims=True).clip(1)
    has_counts = count <= _MOST_CLASSES_WITH_COUNTS
    sides = 0.45 + 0.55 * np.sqrt(shares)
    keys = []
    for height in heights:
        ink = to_hex(_WRONG((height - 1) / max(1, severity.max() - 1))) if height else _RIGHT
        keys.append(Patch(color=ink, label=f"severity {height}" if height else "right"))
        _fill(axes, _stretches(severity == height), ink, alpha=0.1)
        rows, columns = np.nonzero((severity == height) & (confusion > 0))
        side = sides[rows, columns]
        _fill(axes, np.c_[columns + (1 - side) / 2, rows + (1 - side) / 2, side, side], ink)
    for row, column in np.argwhere(confusion) if has_counts else ():
        text = f"{confusion[row, column]}"
        axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", size=_FONT)
    spacing = {"handlelength": 1, "handletextpad": 0.4, "columnspacing": 1, "borderpad": 0}
    figure.legend(handles=keys, loc="lower right", ncols=4, fontsize=_FONT, **spacing)
    return figure


@as_svg
def draw_distances(learned: Numbers, taxonomy: Taxonomy) -> Figure:
    """Yu's Fig. 5. Each matrix is shaded from 0 to its own largest distance."""
    figure, panels = _grids(taxonomy, 2, most_inches=4.6)
    matrices = {"Between prototypes": learned, "In the tree": taxonomy.distances().astype(float)}
    shades = colormaps["GnBu_r"].resampled(_DISTANCE_SHADES + 1)
    for axes, (title, matrix) in zip(panels, matrices.items(), strict=True):
        axes.set_title(f"{title}: 0 (dark) to {matrix.max():.3g} (pale)", size=8.5, loc="right")
        levels = np.rint(matrix / matrix.max() * _DISTANCE_SHADES).astype(int)
        for level in np.unique(levels)[::-1]:  # in layers, as abutting shapes would show seams
            _fill(axes, _stretches(levels <= level), to_hex(shades(int(level))))
        for row, column in np.ndindex(matrix.shape) if len(matrix) <= MOST_ROOMY_CLASSES else ():
            ink = "white" if levels[row, column] < _DISTANCE_SHADES / 3 else "black"
            text = f"{round(matrix.item(row, column), 2):.3g}"
            axes.text(
                column + 0.5, row + 0.5, text, ha="center", va="center", size=_FONT, color=ink
            )
    return figure


def _grids(
    taxonomy: Taxonomy, panels: int, most_inches: float, key_inches: float = 0
) -> tuple[Figure, list[Axes]]:
    """Square panels side by side, each with the names on its left and below."""
    count, grids = len(taxonomy.classes), []
    inches = min(most_inches, _ROOMY_INCHES * max(count, 6))
    names, font = _names(taxonomy, inches)
    margin = max(1, inches_for([name for _, name in names], font))
    width, height = margin + inches + 0.1, key_inches + margin + inches + 0.3
    figure = Figure(figsize=(panels * width, height))
    place_in_tile = (
        margin / width,
        (key_inches + margin) / height,
        inches / width,
        inches / height,
    )
    cells = figure.add_gridspec(1, panels)
    for panel in range(panels):
        axes = figure.add_subfigure(cells[panel], facecolor="none").add_axes(place_in_tile)
        axes.set(xlim=(0, count), ylim=(count, 0))
        axes.set_axis_off()
        gap = 0.06 * count / inches
        for place, name in names:
            below = axes.text(place, count + gap, name, ha="right", va="center", rotation=90)
            below.set(rotation_mode="anchor")
            for text in (below, axes.text(-gap, place, name, ha="right", va="center")):
                text.set(size=font, linespacing=1.05)
        edges = [start for start, _, _ in _branches(taxonomy, 1)[1:] if not taxonomy.is_flat]
        axes.hlines(edges, 0, count, color=FAINT, lw=0.7)
        axes.vlines(edges, 0, count, color=FAINT, lw=0.7)
        grids.append(axes)
    return figure, grids


def _names(taxonomy: Taxonomy, inches: float) -> tuple[list[tuple[float, str]], float]:
    """The classes' names and a font size; if they cannot be read, the branches that have room."""
    row_points = inches * 72 / len(taxonomy.classes)
    if row_points >= _SMALLEST_FONT:
        fitted = wrapped if len(taxonomy.classes) <= MOST_ROOMY_CLASSES else shortened
        words = map(taxonomy.in_words, taxonomy.classes)
        names = [(n + 0.5, fitted(name)) for n, name in enumerate(words)]
        return names, min(_FONT, row_points * 0.95)
    roomy = [each for each in _branches(taxonomy, 2) if (each[1] - each[0]) * row_points >= 7]
    return [((start + end) / 2, shortened(name)) for start, end, name in roomy] or [(0, "")], 7


def _branches(taxonomy: Taxonomy, depth: int) -> list[tuple[int, int, str]]:
    """The first class, the end and the name of each node at `depth`."""
    spans, start = [], 0
    for node, leaves in groupby(path[:depth] for path in taxonomy.paths):
        end = start + len(list(leaves))
        spans.append((start, end, taxonomy.in_words(node)))
        start = end
    return spans


def _stretches(chosen: NDArray[np.bool_]) -> NDArray[np.intp]:
    """A rectangle for each unbroken stretch of chosen cells in a row."""
    steps = np.diff(chosen.astype(int), axis=1, prepend=0, append=0)
    (rows, starts), (_, ends) = np.nonzero(steps == 1), np.nonzero(steps == -1)
    return np.column_stack([starts, rows, ends - starts, np.ones_like(rows)])


def _fill(axes: Axes, rectangles: NDArray[Any], ink: str, alpha: float = 1) -> None:
    """Rectangles (x, y, width, height) as one path, which keeps a large matrix a small file."""
    unit: Sequence[tuple[int, int]] = ((0, 0), (1, 0), (1, 1), (0, 1))
    corners = rectangles[:, None, :2] + rectangles[:, None, 2:] * np.array(unit)
    path = Path.make_compound_path_from_polys(corners)
    axes.add_artist(PathPatch(path, facecolor=ink, alpha=alpha, lw=0))
