"""Where in a photo a lesion may be, by contrast with the skin around it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter
from scipy import ndimage

Grid = NDArray[np.float32]

# Lengths are in cells of a grid that has this many along the photo's short side.
_SHORT_SIDE = 32
_LONGEST_SIDE = 512
_RADII = (2, 4, 7)
_MIDDLE = 4  # from the centre

# Distances in RGB, whose levels run to 255.
_FAINTEST = 20
_CLEAR = 50
_BARE = 14

_LONE = 5  # times the middle's distance from the skin's colour
_RIVAL = 0.4  # of the strongest spot, for another to count
_OUTLINE = 0.4  # of a spot's strength, where its patch ends
_SMALL = 0.2  # of the square on the short side; a larger patch in the middle needs no closer look
_MOST_SPOTS = 3
_AROUND = [(down, across) for down in range(3) for across in range(3) if (down, across) != (1, 1)]


class Spot(NamedTuple):
    """A place, as shares of the photo's width and height."""

    x: float
    y: float


CENTRE = Spot(0.5, 0.5)


def spots_in(photo: Image.Image) -> list[Spot]:
    """The patches that stand out, the strongest first. One that reaches the middle is `CENTRE`."""
    small = _on_grid(photo)
    return _spots(small, _offsets(small), _FAINTEST)


def lone_spots_in(photo: Image.Image) -> list[Spot]:
    """Only clear ones, and only if the middle is bare skin. A well framed lesion gives none."""
    small = _on_grid(photo)
    offsets = _offsets(small)
    middle = float(np.linalg.norm(_middle_of(offsets), axis=2).mean())
    spots = _spots(small, offsets, max(_CLEAR, _LONE * middle)) if middle < _BARE else []
    return [spot for spot in spots if spot != CENTRE]


def _spots(small: Image.Image, offsets: Grid, least: float) -> list[Spot]:
    darkness = np.linalg.norm(offsets.clip(max=0), axis=2)
    strength = np.minimum(_contrast(small), darkness)
    spots = list[Spot]()
    while len(spots) < _MOST_SPOTS and strength.max() >= least:
        peak = np.unravel_index(strength.argmax(), strength.shape)
        patches, _ = ndimage.label(darkness >= _OUTLINE * strength[peak])
        patch = patches == patches[peak]
        if is_central := _middle_of(patch).any():
            found = CENTRE if patch.sum() < _SMALL * _SHORT_SIDE**2 else None
        elif patch[:: small.height - 1, :: small.width - 1].any():
            found = None  # a dermatoscope's dark corner
        else:
            row, column = ndimage.center_of_mass(patch)
            found = Spot((column + 0.5) / small.width, (row + 0.5) / small.height)
        if found and found not in spots:
            spots.append(found)
        if found or is_central:
            least = max(least, _RIVAL * strength[peak])
        strength[ndimage.binary_dilation(patch, iterations=2)] = 0
    return spots


def _offsets(small: Image.Image) -> Grid:
    """From the colour of the skin."""
    levels = np.asarray(small, np.float32)
    return np.asarray(levels - np.median(levels[::2, ::2], axis=(0, 1)))


def _on_grid(photo: Image.Image) -> Image.Image:
    sides = (min(_LONGEST_SIDE, round(_SHORT_SIDE * each / min(photo.size))) for each in photo.size)
    width, height = sides
    return photo.resize((width, height), Image.Resampling.BOX, reducing_gap=2)


def _middle_of(grid: NDArray[Any]) -> NDArray[Any]:
    top, left = (side // 2 - _MIDDLE for side in grid.shape[:2])
    return grid[top : top + 2 * _MIDDLE, left : left + 2 * _MIDDLE]


def _contrast(small: Image.Image) -> Grid:
    """How much each place differs from five of the eight around it, at the size that suits it.

    Beyond the edge the photo goes on as it ends, so that a dark corner or border is no spot.
    """
    by_size = []
    for radius in _RADII:
        blurred = np.asarray(small.filter(ImageFilter.BoxBlur(radius)), np.float32)
        reach = 2 * radius + 1
        padded = np.pad(blurred, ((reach, reach), (reach, reach), (0, 0)), "edge")
        around = [
            padded[reach * down :, reach * across :][: small.height, : small.width]
            for down, across in _AROUND
        ]
        by_size.append(np.sort(np.linalg.norm(np.stack(around) - blurred, axis=3), axis=0)[3])
    return np.asarray(np.max(by_size, axis=0))
