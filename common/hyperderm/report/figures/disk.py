"""The prototypes and their tree in the Poincaré disk, or in the plane for a Euclidean head."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from hyperderm.metrics.scores import Numbers
from hyperderm.report.figures.drawing import (
    COLOURS,
    FAINT,
    INK,
    PHONE_INCHES,
    TEAL,
    as_svg,
    inches_for,
    shortened,
)
from hyperderm.taxonomy import Node, Taxonomy

_MOST_NUMBERED = 16
_MOST_NAMES = 200
_LINE_INCHES = 0.17


def magnification(points: Numbers) -> int:
    """How much the middle of the disk is enlarged, when the prototypes would be a dot in it."""
    reach = np.linalg.norm(points, axis=1).max()
    return 1 if reach > 0.25 else int(0.9 / max(reach, 1e-6))


@as_svg
def draw_disk(points: Numbers, taxonomy: Taxonomy, *, hyperbolic: bool) -> Figure:
    """A few classes are numbered, with their names below; more are named around the rim."""
    names = [taxonomy.in_words(name) for name in taxonomy.classes]
    inks, is_numbered = _branch_inks(taxonomy), len(names) <= _MOST_NUMBERED
    if is_numbered:
        font, half = 8.0, PHONE_INCHES / 2
        radius, key_lines = half / 1.16, len(names) + len(inks)
    else:
        names, font, radius, key_lines = [*map(shortened, names)], 6.5, 2.8, len(inks)
        half = 1.1 * radius + inches_for(names, font)
    figure = Figure(figsize=(2 * half, 2 * half + _LINE_INCHES * (key_lines + 1)))
    share = 2 * half / figure.get_figheight()
    axes = figure.add_axes((0, 1 - share, 1, share))
    axes.set(xlim=(-half / radius, half / radius), ylim=(-half / radius, half / radius))
    axes.set_axis_off()

    scale = magnification(points) if hyperbolic else 0.9 / np.abs(points @ (1, 1j)).max()
    if hyperbolic and scale == 1:  # any other circle would be taken for the rim
        axes.add_artist(Circle((0, 0), 1, fill=False, edgecolor=INK, lw=0.8, zorder=0))
    edges = _edges(points, taxonomy, hyperbolic)
    edge_inks = [inks.get(node[0], TEAL) for node in edges]
    lines = [scale * edge for edge in edges.values()]
    axes.add_collection(LineCollection(lines, colors=edge_inks, lw=font / 8, alpha=0.6))
    x, y = scale * points.T
    leaf_inks = [inks.get(path[0], TEAL) for path in taxonomy.paths]
    axes.scatter(x, y, c=leaf_inks, s=font**2 / 2, edgecolors="white", lw=0.5, zorder=3)
    key = [(f"\N{BLACK CIRCLE} {taxonomy.in_words((top,))}", ink) for top, ink in inks.items()]
    if is_numbered:
        key += [
            (f"{n} {name}", ink)
            for n, (name, ink) in enumerate(zip(names, leaf_inks, strict=True), 1)
        ]
        names = [str(number + 1) for number in range(len(names))]
    if len(names) <= _MOST_NAMES:
        _name_around_rim(axes, scale * points, names, leaf_inks, font)
    for line, (text, ink) in enumerate(key):
        y = _LINE_INCHES * (key_lines - line) / figure.get_figheight()
        figure.text(0.02, y, shortened(text, 54), size=8, color=ink, va="center")
    return figure


def _branch_inks(taxonomy: Taxonomy) -> dict[str, str]:
    """A colour for each top branch, if there are branches, and colours enough."""
    tops = list(dict.fromkeys(path[0] for path in taxonomy.paths))
    is_worthwhile = len(tops) <= len(COLOURS) and not taxonomy.is_flat
    return dict(zip(tops, COLOURS, strict=False)) if is_worthwhile else {}


def _edges(points: Numbers, taxonomy: Taxonomy, hyperbolic: bool) -> dict[Node, Numbers]:
    """The geodesic from each node to its parent. An inner node is the midpoint of its children.

    In Klein's model geodesics are straight, and the midpoint (Einstein's) is a weighted mean.
    """
    flat = 2 * points / (1 + _squares(points)) if hyperbolic else points
    places = dict(zip(taxonomy.paths, flat, strict=True))
    children: dict[Node, list[Numbers]] = {}
    for node in reversed(taxonomy.nodes):
        if node not in places:
            below = np.array(children[node])
            weights = (1 - _squares(below)[:, 0]).clip(1e-12) ** -0.5 if hyperbolic else None
            places[node] = np.average(below, axis=0, weights=weights)
        children.setdefault(node[:-1], []).append(places[node])
    lines = {node: np.linspace(places[node[:-1]], places[node], 12) for node in taxonomy.nodes[1:]}
    return {node: _from_klein(line) if hyperbolic else line for node, line in lines.items()}


def _from_klein(points: Numbers) -> Numbers:
    return np.asarray(points / (1 + np.sqrt((1 - _squares(points)).clip(0))))


def _squares(points: Numbers) -> Numbers:
    return np.asarray((points**2).sum(1, keepdims=True))


def _name_around_rim(
    axes: Axes, points: Numbers, names: list[str], inks: list[str], font: float
) -> None:
    """Evenly spaced in the order of the points' angles, so that no two names collide."""
    angles = np.arctan2(points[:, 1], points[:, 0])
    slots = 2 * np.pi * angles.argsort().argsort() / len(angles)
    slots += np.angle(np.exp(1j * (angles - slots)).sum())
    anchors = np.c_[np.cos(slots), np.sin(slots)]
    leaders = list(np.stack([points, 1.02 * anchors], axis=1))
    axes.add_collection(LineCollection(leaders, colors=FAINT, lw=font / 12, ls=":"))
    for name, ink, slot, (x, y) in zip(names, inks, slots, 1.05 * anchors, strict=True):
        text = axes.text(x, y, name, size=font, color=ink, ha="center", va="center")
        if len(names) > _MOST_NUMBERED:
            turn = np.degrees(slot) + 180 * (x < 0)
            text.set(ha="right" if x < 0 else "left", rotation=turn, rotation_mode="anchor")
