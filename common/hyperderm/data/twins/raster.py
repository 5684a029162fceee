"""Filters and warps for batches of square grey pictures.

A picture spans -1 to 1 both ways, whatever its pixels, and a map is a 3 x 3 affine matrix in those
units. The filters are matrix products, which at these sizes beat convolutions several times over.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Indices = NDArray[np.intp]


def centres(side: int) -> Floats:
    return np.asarray((np.arange(side, dtype=np.float32) * 2 + 1) / side - 1)


@cache
def grid(side: int) -> Floats:
    """The x, y and 1 of every pixel, as three rows."""
    x, y = np.meshgrid(centres(side), centres(side))
    return np.stack([x.ravel(), y.ravel(), np.ones_like(x).ravel()])


@cache
def gaussian(side: int, sigma: float, new_side: int, wrap: bool = False) -> Floats:
    """The matrix that blurs a line by `sigma` of its pixels."""
    apart = abs(centres(new_side)[:, None] - centres(side))
    sigmas = (np.minimum(apart, 2 - apart) if wrap else apart) * side / 2 / sigma
    weights = np.exp(-(sigmas**2) / 2) * (sigmas < 4)  # Denormal tails would be slow.
    return np.asarray(weights / weights.sum(1, keepdims=True), np.float32)


def blur(pictures: Floats, sigma: float, side: int | None = None) -> Floats:
    matrix = gaussian(pictures.shape[-1], sigma, side or pictures.shape[-1])
    return filtered(pictures, matrix, matrix)


def filtered(pictures: Floats, down: Floats, across: Floats) -> Floats:
    return down @ (pictures @ np.ascontiguousarray(across.T))


@cache
def _derivative(side: int) -> Floats:
    """The matrix that gives a line's slope per pixel."""
    return np.asarray(np.gradient(np.eye(side, dtype=np.float32), axis=0))


def slopes(pictures: Floats) -> tuple[Floats, Floats]:
    """Across and down."""
    matrix = _derivative(pictures.shape[-1])
    return pictures @ np.ascontiguousarray(matrix.T), matrix @ pictures


def sample(pictures: Floats, points: Floats) -> Floats:
    """Bilinear values at each picture's own rows of x and y. The border extends outwards."""
    count, side, _ = pictures.shape
    places = np.clip((points + 1) * (side / 2) - 0.5, 0, side - 1.001)
    corners = np.floor(places)
    x, y = (places - corners).swapaxes(0, 1)
    at = (corners[:, 1] * side + corners[:, 0]).astype(np.intp)
    at += np.arange(count)[:, None] * side**2
    upper, right, lower, far = (pictures.ravel()[step:].take(at) for step in (0, 1, side, side + 1))
    upper += x * (right - upper)
    lower += x * (far - lower)
    return np.asarray(upper + y * (lower - upper))


def warp(pictures: Floats, maps: Floats, side: int) -> tuple[Floats, NDArray[np.bool_]]:
    """What `maps` show of the pictures, and which of those pixels lie within them."""
    points = maps[:, :2] @ grid(side)
    inside = np.maximum(abs(points[:, 0]), abs(points[:, 1])) < 1
    return sample(pictures, points).reshape(-1, side, side), inside.reshape(-1, side, side)


def affine(*six: Floats | float) -> Floats:
    """Maps from the entries of their upper two rows."""
    entries = np.stack(np.broadcast_arrays(*six, 0, 0, 1), axis=-1)
    return entries.astype(np.float32).reshape(-1, 3, 3)


def zoom(maps: Floats) -> Floats:
    """By how much each map stretches lengths, on average."""
    return np.asarray(np.sqrt(abs(np.linalg.det(maps))))
