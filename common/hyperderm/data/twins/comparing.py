"""Laying one picture over another, and asking whether their fine detail agrees."""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from hyperderm.data.images import Pixels
from hyperderm.data.thumbnails import SIDE
from hyperderm.data.twins.raster import Floats, affine, blur, filtered, grid, slopes, warp, zoom

_BLOCK = 8
_PATCH = 32
_BLANK = 0.01
"""A squared slope, in grey levels a pixel, that is too faint to mean anything."""

# The mean correlation of the blocks that is needed
_LESION_AGREES = 0.3  # to go on to the whole picture,
_WORN_AGREES = 0.35  # for a copy, at a third of the thumbnail's size,
_COPY_AGREES = 0.7  # and for a copy at full size.

_EVIDENCE = 2.0
"""The mean correlation times the root of the blocks' number. Strangers rarely reach half of it."""
_EVIDENCE_IF_COARSE = 4.0

_COPY_OVERLAP = 0.45
_EXACT_PIXELS = 0.25
_ROUGH_PIXELS = 5
_WORN_LEVELS = 2

Mask = NDArray[np.bool_]


class Verdict(IntEnum):
    STRANGERS = 0
    SAME_LESION = 1
    COPIES = 2


def compare(thumbnails: Pixels, views: Floats) -> NDArray[np.int_]:
    """A `Verdict` on each of N pairs, from 2 x N thumbnails and views that roughly match."""
    # The close-up is laid over the wider picture, as only that one's detail is in both.
    swap = (zoom(views[0]) > zoom(views[1]))[:, None, None]
    wide, close = np.where(swap, thumbnails[::-1], thumbnails).astype(np.float32)
    in_wide, in_close = np.where(swap, views[::-1], views)
    maps = in_close @ np.linalg.inv(in_wide)

    copies = _keeps_grid(maps, _ROUGH_PIXELS)
    if copies.any():
        copies[copies] = _is_worn_copy(wide[copies], close[copies], np.rint(maps[copies]))
    verdicts = np.where(copies, Verdict.COPIES, Verdict.STRANGERS)
    if (rest := ~copies).any():
        verdicts[rest] = _compare_lesions(wide[rest], close[rest], maps[rest], in_wide[rest])
    return verdicts


def _is_worn_copy(first: Floats, second: Floats, maps: Floats) -> Mask:
    """Shrinking and compressing wear the fine detail off, but leave every shade where it was."""
    first = blur(first, 1.5, _PATCH)
    second, inside = warp(blur(second, 1.5, _PATCH), maps, _PATCH)
    agreed, blocks = _agreement(first, second, inside)
    same_shades = (blur(first - second, 0.7) ** 2).mean((1, 2)) < _WORN_LEVELS**2
    return np.asarray(same_shades & (agreed > _WORN_AGREES * np.maximum(blocks, 8)))


def _compare_lesions(wide: Floats, close: Floats, maps: Floats, views: Floats) -> NDArray[np.int_]:
    """The middle of the view comes first: that is quick, and leaves out rulers and captions."""
    reach = np.clip(0.75 * zoom(views), _PATCH / SIDE, 1)
    lesion = affine(reach, 0, views[:, 0, 2], 0, reach, views[:, 1, 2])
    patch, usable = warp(blur(wide, 1), lesion, _PATCH)
    soft = blur(close, 1)
    maps = _align(patch, usable, soft, maps @ lesion, steps=4)
    laid, inside = warp(soft, maps, _PATCH)
    agreed, blocks = _agreement(patch, laid, usable & inside)

    verdicts = np.full(len(maps), Verdict.STRANGERS)
    if (likely := agreed > _LESION_AGREES * blocks).any():
        maps = maps @ np.linalg.inv(lesion)
        verdicts[likely] = _compare_whole(wide[likely], close[likely], maps[likely])
    return verdicts


def _compare_whole(wide: Floats, close: Floats, maps: Floats) -> NDArray[np.int_]:
    maps = _align(blur(wide, 1, SIDE // 2), True, blur(close, 1), maps, steps=3)
    maps = _align(wide, True, close, maps, steps=1)
    laid, inside = warp(close, maps, SIDE)
    agreed, blocks = _agreement(wide, laid, inside)
    needed = np.where(_is_coarse(wide) & _is_coarse(close), _EVIDENCE_IF_COARSE, _EVIDENCE)
    twins = agreed > needed * np.sqrt(blocks)

    # A second photograph has both moved and changed its light. A copy has done one at most.
    unmoved = _keeps_grid(maps, _EXACT_PIXELS)
    overlap = inside.mean((1, 2)) * np.minimum(zoom(maps) ** 2, 1)
    unchanged = (inside & (abs(blur(wide - laid, 1.5)) < 1)).sum((1, 2)) > inside.sum((1, 2)) / 2
    copies = (agreed > _COPY_AGREES * blocks) & (unmoved | (unchanged & (overlap > _COPY_OVERLAP)))
    return np.select([twins & copies, twins], [Verdict.COPIES, Verdict.SAME_LESION])


def _keeps_grid(maps: Floats, pixels: float) -> Mask:
    """Whether each map is, to within `pixels`, one of the eight flips and quarter turns."""
    whole = np.rint(maps)
    near = abs(maps - whole).max((1, 2)) * SIDE / 2 < pixels
    return np.asarray(near & (abs(whole).sum(1) == 1).all(1) & (zoom(whole) == 1))


def _is_coarse(pictures: Floats) -> Mask:
    """Whether each was enlarged from so few pixels that its blocks often agree by chance."""
    twists = np.diff(np.diff(blur(pictures, 0.7), axis=1), axis=2)
    finer = np.diff(np.diff(twists, axis=1), axis=2)
    return np.asarray((finer**2).mean((1, 2)) < 0.5 * (twists**2).mean((1, 2)))


def _align(fixed: Floats, usable: Mask | bool, moving: Floats, maps: Floats, steps: int) -> Floats:
    """Better `maps`, by Lucas and Kanade's method. Regions count as far as they already agree."""
    count, side, _ = fixed.shape
    target = _detail(fixed)
    by_entry = [slope.reshape(count, 1, -1) * grid(side) for slope in slopes(target * (side / 2))]
    jacobian = np.concatenate(by_entry, axis=1)
    for _ in range(steps):
        laid, inside = warp(moving, maps, side)
        detail = _detail(laid)
        weights = np.clip(blur(target * detail, 4), 0.05, 1) * (inside & usable)
        weighted = jacobian * weights.reshape(count, 1, -1)
        damped = weighted @ jacobian.swapaxes(1, 2) + 200 * np.eye(6, dtype=np.float32)
        step = np.linalg.solve(damped, weighted @ (target - detail).reshape(count, -1, 1))
        # Detail that only one picture has makes the step too short.
        maps = maps @ affine(*(1.5 * step[..., 0] + [1, 0, 0, 0, 1, 0]).T)
    return maps


def _detail(pictures: Floats) -> Floats:
    band = blur(pictures, 0.7) - blur(pictures, 2)
    return np.asarray(band / np.sqrt(blur(band * band, 3) + 0.1))


def _agreement(first: Floats, second: Floats, usable: Mask) -> tuple[Floats, Floats]:
    """The sum of the blocks' correlations, and how many blocks there are with something to see.

    Only the slopes along the nearest edge are correlated. Any two outlines, vignettes or hairs that
    lie on each other agree across their edge, but only the same skin agrees along it.
    """
    means = (np.eye(first.shape[-1] // _BLOCK).repeat(_BLOCK, 1) / _BLOCK).astype(np.float32)

    def by_block(values: Floats) -> Floats:
        return filtered(values, means, means)

    (ax, ay), (bx, by) = (slopes(blur(each, 0.7) - blur(each, 2.8)) for each in (first, second))
    xx, yy = blur(ax * ax + bx * bx, 2), blur(ay * ay + by * by, 2)
    across = np.arctan2(2 * blur(ax * ay + bx * by, 2), xx - yy) / 2
    cos, sin = np.cos(across), np.sin(across)
    a, b = cos * ay - sin * ax, cos * by - sin * bx
    power = np.sqrt(by_block(a * a) * by_block(b * b))
    counts = power / (power + _BLANK) * (by_block(usable.astype(np.float32)) > 0.9)

    evenly = 1 / (xx + yy + _BLANK)
    share = np.sqrt(by_block(a * a * evenly) * by_block(b * b * evenly)) + 1e-9
    counts *= np.minimum(share / 0.1, 1)  # A block that is all edge tells little.
    correlations = by_block(a * b * evenly) / share
    return (correlations * counts).sum((1, 2)), counts.sum((1, 2)) + 1
