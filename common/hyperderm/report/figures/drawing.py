"""The look that all figures share, and their way into SVG."""

import io
import warnings
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec

from matplotlib import style
from matplotlib.figure import Figure

INK, FAINT, TEAL = "#1d2733", "#aab3bf", "#0f766e"
COLOURS = (TEAL, "#d97706", "#2563eb", "#be185d", "#7c3aed", "#65a30d", "#78350f", "#0891b2")

_LONGEST_NAME = 30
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


def as_svg(draw: Callable[Arguments, Figure]) -> Callable[Arguments, str]:
    """Draw in our style, whatever the user's matplotlibrc says, and return the `<svg>` element."""

    @wraps(draw)
    def drawn(*arguments: Arguments.args, **options: Arguments.kwargs) -> str:
        text = io.StringIO()
        with style.context(["default", _STYLE]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # the reader's fonts draw it
            draw(*arguments, **options).savefig(text, format="svg", metadata=_NO_METADATA)
        svg = text.getvalue()
        return svg[svg.index("<svg") :]

    return drawn


def colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def shortened(name: str) -> str:
    """Both ends of a long name, as classes that are named by their paths differ at either."""
    half = _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[: half - 1]}…{name[-half:]}"


def inches_for(names: list[str], font_size: float) -> float:
    """About the width of the longest name. Measuring would mean drawing everything twice."""
    widths = (sum(0.62 if letter < "\u2e80" else 1 for letter in name) for name in names)
    return (max(widths) + 1) * font_size / 72
