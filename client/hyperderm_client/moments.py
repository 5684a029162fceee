"""The feature statistics that the warm start is fitted on. They add up over sites."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hyperderm.data import Sample
from hyperderm.data.images.blemishes import BLEMISHES, Blemish
from hyperderm.data.splits.lots import lot_of
from hyperderm.network.encoder import Encoder
from hyperderm.network.inference import class_numbers
from hyperderm.wire.packet import Arrays
from hyperderm.wire.requests import Scatter, upper_triangle
from hyperderm.wire.schema import Answer

_COPIES, _MOST_COPIED = 150, 0.1  # with each blemish, over all sites; and as a share of the images
_BLEMISH_WEIGHT, _SITE_WEIGHT = 2, 100  # against the spread within classes
_CHANCE_MARGIN = 3  # a lesion's images are alike, so their mean strays more than chance predicts


def feature_sums(
    encoder: Encoder, samples: Sequence[Sample], labels: NDArray[np.intp], classes: int
) -> dict[str, NDArray[np.float64]]:
    """Each class's sum of features, and each feature's sum of squares."""
    sums, squares = (
        torch.zeros(classes, encoder.width).double(),
        torch.zeros(encoder.width).double(),
    )
    for rows, features in _numbered(encoder, samples):
        sums.index_add_(0, torch.from_numpy(labels[rows]), features)
        squares += features.square().sum(dim=0)
    return {"class_sums": sums.numpy(), "squares": squares.numpy()}


def scatter_answer(
    request: Scatter, arrays: Arrays, encoder: Encoder, samples: Sequence[Sample]
) -> Answer:
    """The sum of outer products of all that a head should see past.

    That is how images differ from their class's mean, how a blemish moves them, and how this
    site's images lean as a whole. Fisher's discriminant avoids the directions where it is large.
    """
    means, scale = torch.tensor(arrays["class_means"]), torch.tensor(arrays["scale"])
    labels, width = class_numbers(samples, request.model_taxonomy), len(scale)
    roots = torch.from_numpy(request.class_weights[labels]).sqrt()
    # A centralized run holds the images of several sites.
    _, sites, sizes = np.unique([s.site for s in samples], return_inverse=True, return_counts=True)
    scatter, leans = torch.zeros(width, width).double(), torch.zeros(len(sizes), width).double()
    squares = np.zeros(len(samples))

    def add(rows: Tensor) -> None:
        scatter.add_(rows.float().T @ rows.float())

    for rows, features in _numbered(encoder, samples):
        residuals = (features - means[labels[rows]]) / scale
        add(residuals * roots[rows, None])
        leans.index_add_(0, torch.from_numpy(sites[rows]), residuals)
        squares[rows] = residuals.square().sum(dim=1).numpy()
    if request.recipe.site_blind and samples:
        add(_beyond_chance(leans, np.bincount(sites, squares), sizes) * _SITE_WEIGHT**0.5)
    share = min(_MOST_COPIED, _COPIES / sum(request.class_counts.values()))
    for blemish in BLEMISHES:
        for moves in _moves(encoder, samples, blemish, share):
            add(moves / scale * (_BLEMISH_WEIGHT / share) ** 0.5)
    upper = scatter.numpy()[upper_triangle(width)]
    return Answer({}, {"scatter": request.scale.encode_term(upper)})


def _numbered(encoder: Encoder, samples: Sequence[Sample]) -> Iterator[tuple[slice, Tensor]]:
    start = 0
    for features, _ in encoder.encode(samples):
        yield slice(start, start + len(features)), torch.from_numpy(features).double()
        start += len(features)


def _beyond_chance(sums: Tensor, squares: NDArray[np.number], sizes: NDArray[np.intp]) -> Tensor:
    """Each site's mean residual times the root of its size, less what chance explains."""
    by_chance = _CHANCE_MARGIN * torch.from_numpy(squares)
    real = (1 - by_chance / sums.square().sum(dim=1).clamp_min(1e-30)).relu()
    return sums * (real / torch.from_numpy(sizes)).sqrt()[:, None]


def _moves(
    encoder: Encoder, samples: Sequence[Sample], blemish: Blemish, share: float
) -> Iterator[Tensor]:
    """How the blemish changes the features of that share of the images."""
    drawn = [sample for sample in samples if lot_of(sample.digest, blemish.__name__) < share]
    for before, after in zip(encoder.encode(drawn), encoder.encode(drawn, blemish), strict=True):
        yield torch.from_numpy(after.features - before.features).double()
