"""What each class looks like."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Colour = tuple[float, ...]
Painting = NDArray[np.float64]
"""Side x side x RGB, from about 0 to 255."""


class Look(NamedTuple):
    colour: Colour
    radius: float
    raggedness: float
    mottling: float


TYPICAL = {
    "nv": Look((135, 85, 55), 0.45, 0.02, 0.05),
    "mel": Look((60, 40, 45), 0.62, 0.16, 0.45),
    "bkl": Look((170, 135, 70), 0.60, 0.06, 0.25),
    "bcc": Look((205, 130, 160), 0.50, 0.10, 0.15),
    "akiec": Look((215, 105, 80), 0.58, 0.15, 0.35),
    "df": Look((150, 125, 120), 0.30, 0.03, 0.08),
    "vasc": Look((150, 25, 70), 0.34, 0.05, 0.12),
}
_ATYPICAL = {  # Each takes another class's colour, so that colour alone misleads.
    "nv": Look((60, 50, 75), 0.40, 0.02, 0.06),
    "mel": Look((195, 120, 130), 0.62, 0.18, 0.45),
    "bkl": Look((80, 55, 40), 0.60, 0.04, 0.30),
    "bcc": Look((125, 90, 85), 0.48, 0.11, 0.15),
}
_ATYPICAL_SHARE = 0.3
_MOST_LEAN = 0.5


def draw_look(label: str, rng: np.random.Generator) -> Look:
    """One lesion's. It leans toward another class's, so the classes overlap."""
    is_atypical = label in _ATYPICAL and rng.random() < _ATYPICAL_SHARE
    own, other = (_ATYPICAL if is_atypical else TYPICAL)[label], TYPICAL[rng.choice(list(TYPICAL))]
    lean = rng.uniform(0, _MOST_LEAN)
    mixed = (1 - lean) * np.hstack(own) + lean * np.hstack(other)
    colour = mixed[:3] * rng.lognormal(0, 0.12)
    return Look(tuple(colour), *mixed[3:] * rng.lognormal(0, (0.14, 0.3, 0.3)))


def paint(look: Look, skin: Colour, side: int, rng: np.random.Generator) -> Painting:
    axis = np.linspace(-1, 1, side)
    x, y = np.meshgrid(axis + rng.normal(0, 0.08), axis + rng.normal(0, 0.08))
    angle = np.arctan2(y, x)
    waves = sum(np.sin(k * angle + rng.uniform(0, 2 * np.pi)) for k in (2, 3, 5, 7)) / 2
    border = look.radius * rng.uniform(0.85, 1.15) * (1 + look.raggedness * waves)
    inside = np.clip((border - np.hypot(x, y)) * 12 + 0.5, 0, 1)[..., None]
    blotches = Image.fromarray(rng.normal(size=(10, 10)).astype(np.float32)).resize((side, side))
    shade = 1 + look.mottling * np.asarray(blotches)[..., None] / 2
    lesion = (look.colour + rng.normal(0, 8, 3)) * shade
    picture = inside * lesion + (1 - inside) * (skin + rng.normal(0, 5, 3))
    return np.asarray(picture + rng.normal(0, 3, picture.shape))
