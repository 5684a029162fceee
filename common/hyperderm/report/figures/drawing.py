"""The look that all figures share, and their way into SVG."""

import io
import re
import textwrap
import warnings
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec

from matplotlib import style
from matplotlib.figure import Figure

from hyperderm.report.page import Drawing, Tile

INK, FAINT, TEAL = "#1d2733", "#aab3bf", "#0f766e"
COLOURS = (TEAL, "#d97706", "#2563eb", "#be185d", "#7c3aed", "#65a30d", "#78350f", "#0891b2")

PHONE_INCHES = 3.6
"""The widest drawing, or tile of one, that a phone shows whole."""

_LONGEST_NAME, _LONGEST_LINE, _MOST_LINES = 36, 20, 3
_STYLE = {
    "text.parse_math": False,  # a `$` in a name is a dollar
    "svg.fonttype": "none",
    "svg.hashsalt": "hyperderm",
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "font.size": 9,
    "text.color": INK,
    "axes.edgecolor": FAINT,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "axes.titley": 1.0,
    "grid.color": "#e9edf1",
    "legend.frameon": False,
}
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))

Arguments = ParamSpec("Arguments")


def as_svg(draw: Callable[Arguments, Figure]) -> Callable[Arguments, Drawing]:
    """Draw in our style, whatever the user's matplotlibrc says. Each subfigure becomes a tile."""

    @wraps(draw)
    def drawn(*arguments: Arguments.args, **options: Arguments.kwargs) -> Drawing:
        text = io.StringIO()
        with style.context(["default", _STYLE]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # the reader's fonts draw it
            figure = draw(*arguments, **options)
            figure.savefig(text, format="svg", metadata=_NO_METADATA)
        svg, points = text.getvalue(), 72 / figure.dpi
        boxes = [part.bbox for part in figure.subfigs] or [figure.bbox]
        tiles = [(box.x0, figure.bbox.height - box.y1, box.width, box.height) for box in boxes]
        fonts = re.findall(r'<text style="font[^"]*?([\d.]+)px', svg)
        return Drawing(
            svg[svg.index("<svg") :],
            [Tile(*(float(each * points) for each in tile)) for tile in tiles],
            min(map(float, fonts), default=9),
        )

    return drawn


def colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def shortened(name: str, longest: int = _LONGEST_NAME) -> str:
    """Both ends of a long name, as classes that are named by their paths differ at either."""
    half = longest // 2
    return name if len(name) <= longest else f"{name[: half - 1]}…{name[-half:]}"


def wrapped(name: str) -> str:
    """In a few short lines."""
    lengths = range(_LONGEST_LINE * _MOST_LINES, 0, -4)
    tries = (textwrap.wrap(shortened(name, longest), _LONGEST_LINE) for longest in lengths)
    return "\n".join(next(lines for lines in tries if len(lines) <= _MOST_LINES))


def inches_for(names: list[str], font_size: float) -> float:
    """About the width of the longest line. Measuring would mean drawing everything twice."""
    lines = (line for name in names for line in name.split("\n"))
    widths = (sum(0.56 if letter < "\u2e80" else 1 for letter in line) for line in lines)
    return (max(widths) + 1) * font_size / 72
