"""What the network is shown of a photo: its frame, and closer looks where that is not enough.

A network learns from lesions that fill the middle of the frame. One that lies near the edge, or is
squeezed with a wide photo, looks harmless to it.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from hyperderm.data import Frame
from hyperderm.data.images import Pixels
from hyperderm.data.images.framing import framed
from hyperderm.prediction.spots import CENTRE, Spot, lone_spots_in, spots_in

_WIDE = 1.55  # beyond 3:2, either way up
_HEAT_GRID = 48

Box = tuple[float, float, float, float]


class View(NamedTuple):
    pixels: Pixels
    """The network's input."""
    shown: Pixels
    """What a person is shown: the same, or for a closer look the whole photo."""
    aspect: float
    """Width over height of what `shown` shows, before it was stretched."""
    box: Box | None = None
    """Of a closer look: its left, top, right and bottom, as shares of the photo's sides."""
    roll: tuple[float, float] = (0, 0)
    """How far that window was rolled, across and down, as shares of its sides."""
    only_to_refer: bool = False
    """A photo of the usual shape keeps the frame's answer, unless that would miss a referral."""

    def placed(self, heat: NDArray[np.float32]) -> NDArray[np.float32]:
        """A heat map over `pixels`, as one over `shown`."""
        if not self.box:
            return heat
        finer = Image.fromarray(heat).resize((_HEAT_GRID, _HEAT_GRID), Image.Resampling.BILINEAR)
        heat = _rolled(np.asarray(finer), -self.roll[0], -self.roll[1])
        left, top, right, bottom = self.box
        across, down = heat.shape[1] / (right - left), len(heat) / (bottom - top)
        extent = (-left * across, -top * down, (1 - left) * across, (1 - top) * down)
        moved = Image.fromarray(heat).transform(
            (_HEAT_GRID, _HEAT_GRID), Image.Transform.EXTENT, extent, Image.Resampling.BILINEAR
        )
        return np.array(moved)


def views_of(photo: Image.Image, frame: Frame) -> list[View]:
    """The first is the picture as training and `evaluate` see it."""
    pixels = framed(photo, frame)
    is_wide = max(photo.size) > _WIDE * min(photo.size)
    spots = spots_in(photo) if is_wide else lone_spots_in(photo)
    if frame.fit == "crop":  # which is the closer look at the centre
        spots = [spot for spot in spots if spot != CENTRE]
    whole = framed(photo, frame._replace(fit="stretch")) if spots else pixels
    looks = (_closer_look(photo, frame, spot, whole) for spot in spots)
    aspect = frame.width / frame.height if frame.fit == "crop" else photo.width / photo.height
    first = View(pixels, pixels, aspect)
    return [first, *(each._replace(only_to_refer=not is_wide) for each in looks)]


def _closer_look(photo: Image.Image, frame: Frame, spot: Spot, whole: Pixels) -> View:
    """The largest window of the frame's shape about `spot`, rolled to bring that to its middle.

    To pad beyond the photo's edge instead, with a mirror or a plain colour, refers far more nevi.
    """
    sides = np.array([frame.width, frame.height])
    size = np.ceil(sides * np.min(photo.size / sides)).clip(max=photo.size)
    wanted = np.multiply(spot, photo.size) - size / 2
    corner = wanted.round().clip(0, photo.size - size)
    window = framed(photo.crop((*corner, *corner + size)), frame)
    across, down = ((corner - wanted) / size).tolist()
    left, top, right, bottom = (np.append(corner, corner + size) / (photo.size * 2)).tolist()
    box, aspect = (left, top, right, bottom), photo.width / photo.height
    return View(_rolled(window, across, down), whole, aspect, box, (across, down))


def _rolled(grid: NDArray[Any], across: float, down: float) -> NDArray[Any]:
    return np.roll(grid, (round(down * grid.shape[0]), round(across * grid.shape[1])), (0, 1))
