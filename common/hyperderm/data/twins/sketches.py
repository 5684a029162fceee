"""A view in 240 bytes: the harmonics of its rings, in which a turn is a change of phase."""

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from hyperderm.data.images import Pixels
from hyperderm.data.twins.raster import Floats, Indices, affine, blur, filtered, gaussian, sample
from hyperderm.data.twins.views import VIEWS, find_views, without_vignette

_RINGS = 16
_ANGLES = 64
_HARMONICS = 12
_RADIAL_WAVES = 10
_COARSE = 8
"""How many of the radial waves, and of the harmonics, make the signature."""
_PHASES = np.outer(np.arange(1, _HARMONICS + 1), np.arange(_ANGLES)) * 2 * np.pi / _ANGLES
_CIRCLE = np.stack([np.cos(_PHASES), -np.sin(_PHASES)], 1).reshape(-1, _ANGLES).astype(np.float32)

SKETCH = np.dtype(
    [("view", np.float32, (3, 3)), ("waves", np.int8, (_RADIAL_WAVES, _HARMONICS, 2))]
)
Sketches = NDArray[np.void]
Waves = NDArray[np.complex64]


def sketch(thumbnails: Pixels) -> Sketches:
    """N x VIEWS."""
    pictures = without_vignette(thumbnails)
    logs = blur(np.log(pictures + 20), 1)
    radii = (np.arange(_RINGS, dtype=np.float32) + 0.5) / _RINGS
    disc = np.outer(radii, np.exp(2j * np.pi * np.arange(_ANGLES) / _ANGLES)).ravel()
    points = np.array([disc.real, disc.imag, np.ones(len(disc))], np.float32)
    sketches = np.empty((len(pictures), VIEWS), SKETCH)
    for number, views in enumerate(find_views(pictures)):
        places = views[:, :2] @ points
        rings = _even_contrast(sample(logs, places).reshape(-1, _RINGS, _ANGLES))
        rings *= np.clip((1.1 - abs(places).max(1)) / 0.2, 0, 1).reshape(rings.shape)  # In frame.
        waves = fft.dct(rings * np.sqrt(radii)[:, None], axis=1, norm="ortho")[:, :_RADIAL_WAVES]
        waves = fft.rfft(waves)[..., 1 : _HARMONICS + 1]
        parts = np.stack([waves.real, waves.imag], -1)
        largest = abs(parts).max((1, 2, 3), keepdims=True)
        sketches["waves"][:, number] = np.rint(parts * 127 / np.maximum(largest, 1))
        sketches["view"][:, number] = views
    return sketches


def waves_of(sketches: Sketches) -> Waves:
    """Of unit length, or zero for a blank view."""
    return _unit(sketches["waves"].astype(np.float32)).view(np.complex64)[..., 0]


def signatures(waves: Waves) -> Floats:
    """Unit vectors that no turn or flip changes: each harmonic's products of radial waves."""
    first, second = np.triu_indices(_COARSE)
    harmonics = np.empty((len(waves), _COARSE, len(first)), np.float32)
    for harmonic in range(_COARSE):
        coarse = waves[:, :_COARSE, harmonic]
        power = (abs(coarse) ** 2).sum(1, keepdims=True)
        products = (coarse[:, first] * coarse[:, second].conj()).real
        products = np.where(first == second, products - power / _COARSE, products * 2**0.5)
        harmonics[:, harmonic] = products / np.sqrt(power + 1e-9)
    return _unit(harmonics.reshape(len(waves), -1))


def best_turns(one: Waves, others: Waves) -> tuple[Floats, Indices]:
    """The highest correlation with each of `others` over all turns and flips, and that turn."""
    products = np.stack([one.T.conj(), one.T], -1)
    products = np.ascontiguousarray((others.transpose(2, 0, 1) @ products).transpose(1, 2, 0))
    by_turn = products.view(np.float32).reshape(-1, 2 * _HARMONICS) @ _CIRCLE
    by_turn = by_turn.reshape(len(others), 2 * _ANGLES)
    return by_turn.max(1), by_turn.argmax(1)


def turn_maps(turns: Indices) -> Floats:
    """From the disc of the first view into the disc of the second."""
    flipped, step = np.divmod(turns, _ANGLES)
    cos, sin = np.cos(step * 2 * np.pi / _ANGLES), np.sin(step * 2 * np.pi / _ANGLES)
    sign = 1 - 2 * flipped
    return affine(cos, -sin * sign, 0, sin, cos * sign, 0)


def _even_contrast(rings: Floats) -> Floats:
    """Detail of one strength everywhere, so that the outline does not drown the rest."""

    def smooth(values: Floats, sigma: float) -> Floats:
        around = gaussian(_ANGLES, sigma, _ANGLES, wrap=True)
        return filtered(values, gaussian(_RINGS, sigma / 3, _RINGS), around)

    rings = rings - rings.mean(2, keepdims=True)
    detail = smooth(rings, 0.7) - smooth(rings, 3)
    power = smooth(detail**2, 6)
    return np.asarray(detail / np.sqrt(power + 0.05 * power.mean((1, 2), keepdims=True) + 1e-8))


def _unit(vectors: Floats) -> Floats:
    lengths = np.sqrt((vectors**2).sum(tuple(range(1, vectors.ndim)), keepdims=True))
    return np.asarray(vectors / np.maximum(lengths, 1e-9))
