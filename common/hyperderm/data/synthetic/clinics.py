"""Four sites, which see different patients through different cameras."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter

from hyperderm.data.synthetic.lesions import Colour, Painting

POPULATION = {"nv": 30, "mel": 16, "bkl": 14, "bcc": 12, "akiec": 10, "df": 9, "vasc": 9}
"""Of a hundred lesions."""


class Camera(NamedTuple):
    tint: Colour = (1, 1, 1)
    vignette: float = 0
    blur: float = 0
    """As a share of the side."""

    def photograph(self, painting: Painting) -> Painting:
        side = len(painting)
        squares = np.linspace(-1, 1, side) ** 2
        light = 1 - self.vignette * np.add.outer(squares, squares)[..., None] / 2
        blurred = gaussian_filter(painting, self.blur * side, axes=(0, 1))
        return np.asarray(blurred * light * self.tint)


class Clinic(NamedTuple):
    share: float
    """Of the images."""
    skin: Colour
    camera: Camera
    bias: dict[str, float]
    """How much more often than in the population it sees a class."""

    @property
    def mix(self) -> dict[str, float]:
        return {name: count * self.bias.get(name, 1) for name, count in POPULATION.items()}


CLINICS = {
    "north": Clinic(0.4, (228, 188, 170), Camera(), {"nv": 1.5, "akiec": 0.3, "bcc": 0.3}),
    "east": Clinic(
        0.3,
        (220, 176, 150),
        Camera((1.05, 0.98, 0.9), vignette=0.5),
        {"nv": 0.4, "akiec": 2, "bcc": 2, "vasc": 0.2},
    ),
    "south": Clinic(
        0.2, (208, 166, 140), Camera((0.92, 1, 1.1), blur=0.008), {"mel": 1.5, "df": 0.2, "vasc": 2}
    ),
    "west": Clinic(
        0.1,
        (232, 196, 186),
        Camera((0.88, 0.88, 0.86), vignette=0.2, blur=0.005),
        {"bkl": 2, "df": 2, "akiec": 0.5},
    ),
}
