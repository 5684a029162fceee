"""Where to look in a picture, so that twins show the same thing however they were framed.

A view is a map from the unit disc into the picture. Two are fixed in the frame, for copies. The
others each fit an ellipse to a dark blob, which undoes a shift, a zoom and a squash, and leaves a
turn and a flip. No one way of picking the blob is steady on all lesions, so there are three.
"""

from typing import NamedTuple

import numpy as np

from hyperderm.data.images import Pixels
from hyperderm.data.twins.raster import Floats, affine, blur, grid, slopes


class _Blob(NamedTuple):
    must_be_round: bool
    sizes: slice
    """Which of `_SIZES` it may have."""
    off_centre: float
    """The squared distance from the middle at which a blob counts for 1/e."""
    window: float
    """How far around it pixels count for its ellipse, in standard deviations."""
    refits: int
    reach: float
    """The view's radius, in standard deviations."""


_BLOBS = (
    _Blob(True, slice(1, None), off_centre=0.15, window=2.6, refits=2, reach=4),
    _Blob(False, slice(1, None), off_centre=0.6, window=2.4, refits=1, reach=4),
    _Blob(True, slice(0, 1), off_centre=0.6, window=2.4, refits=2, reach=5),
)
_FIXED = (
    affine(0.9, 0, 0, 0, 0.9, 0),
    affine(0.6, 0, 0, 0, 0.825, 0),  # Round in a photograph of 4:3 or 3:2, so any turn keeps it.
)
VIEWS = len(_FIXED) + len(_BLOBS)

_SIZES = [0.07 * 1.4**step for step in range(6)]
_SIDE = 48


def without_vignette(thumbnails: Pixels) -> Floats:
    """The pictures, with the skin continued over whatever black reaches in from the sides."""
    pictures = thumbnails.astype(np.float32)
    quarter = pictures.shape[-1] // 4
    skin = np.quantile(pictures[:, quarter:-quarter:4, quarter:-quarter:4], 0.75, axis=(1, 2))
    dark = pictures < 0.45 * skin[:, None, None]
    black = np.logical_and.accumulate(dark, 2)
    black |= np.logical_and.accumulate(dark[..., ::-1], 2)[..., ::-1]
    some = black.any((1, 2))
    if some.any():
        kept = (blur(black[some].astype(np.float32), 1.5) < 0.05).astype(np.float32)
        rest = pictures[some] * kept
        mean = rest.sum((1, 2), keepdims=True) / (kept.sum((1, 2), keepdims=True) + 1)
        filling = (blur(rest, 4) + 1e-3 * mean) / (blur(kept, 4) + 1e-3)
        pictures[some] = rest + (1 - kept) * filling
    return pictures


def find_views(pictures: Floats) -> Floats:
    """VIEWS x N maps."""
    small = blur(pictures, 1.5, _SIDE)
    levels = [blur(small, size * _SIDE / 2) for size in (*_SIZES, _SIZES[-1] * 1.4)]
    darkness = np.diff(np.stack(levels, 1), axis=1)
    roundness = np.stack([_hollow(levels[n]) * size**2 for n, size in enumerate(_SIZES)], 1)
    evenly_lit = blur(pictures, 2, 32) - blur(pictures, 20, 32)
    x, y, _ = grid(_SIDE)
    views = [view.repeat(len(pictures), 0) for view in _FIXED]
    for blob in _BLOBS:
        strength = (roundness if blob.must_be_round else darkness)[:, blob.sizes]
        strength = strength * np.exp(-(x * x + y * y) / blob.off_centre).reshape(_SIDE, _SIDE)
        level, at = np.divmod(strength.reshape(len(pictures), -1).argmax(1), _SIDE**2)
        size = np.array(_SIZES[blob.sizes], np.float32)[level]
        view = affine(size, 0, x[at], 0, size, y[at])
        for _ in range(blob.refits):
            view = _refit(evenly_lit, view, blob.window)
        views.append(view @ affine(blob.reach, 0, 0, 0, blob.reach, 0))
    return np.stack(views)


def _hollow(pictures: Floats) -> Floats:
    """The root of the Hessian's determinant in dark spots. Edges and hairs have none."""
    across, down = slopes(pictures)
    (xx, xy), (_, yy) = slopes(across), slopes(down)
    return np.asarray(np.sqrt(np.maximum(xx * yy - xy * xy, 0)) * (xx > 0))


def _refit(pictures: Floats, ellipses: Floats, window: float) -> Floats:
    """The mean and covariance of what is darker than the rim of a window about each ellipse."""
    points, values = grid(pictures.shape[-1]), pictures.reshape(len(pictures), -1)
    far = ((np.linalg.inv(ellipses)[:, :2] @ points) ** 2).sum(1) / window**2
    within = np.exp(-np.minimum(far * far, 30))
    rim = np.average(values, axis=1, weights=within * far, keepdims=True)
    mass = (np.maximum(rim - values, 0) + 1e-4) * within
    moments = (mass[:, None] * points) @ points.T / mass.sum(1)[:, None, None]
    x, y = moments[:, 0, 2], moments[:, 1, 2]
    xx, yy = moments[:, 0, 0] - x * x + 1e-3, moments[:, 1, 1] - y * y + 1e-3
    xy = moments[:, 0, 1] - x * y
    area = np.sqrt(xx * yy - xy * xy)
    scale = np.sqrt(xx + yy + 2 * area)  # The covariance's square root, in closed form.
    return affine((xx + area) / scale, xy / scale, x, xy / scale, (yy + area) / scale, y)
