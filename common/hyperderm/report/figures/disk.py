"""The prototypes and their tree in the Poincaré disk, or in the plane for a Euclidean head."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Circle

from hyperderm.metrics.scores import Numbers
from hyperderm.report.figures.drawing import (
    COLOURS,
    FAINT,
    INK,
    TEAL,
    as_svg,
    inches_for,
    shortened,
)
from hyperderm.taxonomy import Node, Taxonomy

_MOST_LEVEL_NAMES = 16
_MOST_NAMES = 200


def magnification(points: Numbers) -> int:
    """How much the middle of the disk is enlarged, when the prototypes would be a dot in it."""
    reach = np.linalg.norm(points, axis=1).max()
    return 1 if reach > 0.25 else int(0.9 / max(reach, 1e-6))


@as_svg
def draw_disk(points: Numbers, taxonomy: Taxonomy, *, hyperbolic: bool) -> Figure:
    names = [shortened(name) for name in taxonomy.classes]
    radius, font = (2.2, 9) if len(names) <= _MOST_LEVEL_NAMES else (3.2, 6.5)
    half = 1.1 * radius + inches_for(names, font)
    figure = Figure(figsize=(2 * half + 2.2, 2 * half))
    axes = figure.add_axes((0, 0, 2 * half / figure.get_figwidth(), 1))
    axes.set(xlim=(-half / radius, half / radius), ylim=(-half / radius, half / radius))
    axes.set_axis_off()

    scale = magnification(points) if hyperbolic else 0.9 / np.abs(points @ (1, 1j)).max()
    rim = INK if hyperbolic and scale == 1 else "none"
    axes.add_artist(Circle((0, 0), 1, facecolor="#f6f8fa", edgecolor=rim, lw=0.8, zorder=0))
    inks = _branch_inks(taxonomy)
    edges = _edges(points, taxonomy, hyperbolic)
    edge_inks = [inks.get(node[0], TEAL) for node in edges]
    lines = [scale * edge for edge in edges.values()]
    axes.add_collection(LineCollection(lines, colors=edge_inks, lw=font / 8, alpha=0.6))
    x, y = scale * points.T
    leaf_inks = [inks.get(path[0], TEAL) for path in taxonomy.paths]
    axes.scatter(x, y, c=leaf_inks, s=font**2 / 2, edgecolors="white", lw=0.5, zorder=3)
    if len(names) <= _MOST_NAMES:
        _name_around_rim(axes, scale * points, names, leaf_inks, font)
    keys = [Line2D([], [], color=ink, marker="o", label=shortened(k)) for k, ink in inks.items()]
    for key, text in zip(keys, figure.legend(keys, [" "] * len(keys)).get_texts(), strict=True):
        text.set_text(str(key.get_label()))  # given as a label, a name like `_a` would be hidden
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
        turn = np.degrees(slot) + 180 * (x < 0) if len(names) > _MOST_LEVEL_NAMES else 0
        place = {"ha": "right" if x < 0 else "left", "va": "center", "rotation_mode": "anchor"}
        axes.text(x, y, name, size=font, color=ink, rotation=turn).set(**place)
