"""From the sites' summed feature statistics to the few directions that tell the classes apart.

This is Fisher's linear discriminant, corrected for having thousands of features and few images.
There are p standardized features and n images. Class k has n_k images with the mean m_k, and Σ is
the covariance within classes.

1. Shrink Σ toward the identity, since with p near n it cannot be inverted as it is:

       S = (1 - λ) Σ + λ I        λ = 0.1 + 0.6 p / (p + n)

2. An image x has a score for each class, x · w_k, with w_k = S⁻¹ m_k.

3. S was fitted on the training images, so they spread less along w_k than new ones will. Taking
   one image out of S stretches its scores by 1 / (1 - its leverage), by the Sherman-Morrison
   formula. With the mean leverage, and d as the effective number of fitted directions:

       g = 1 / (1 - (1 - λ) d / n)        d = tr(S⁻¹ Σ)

4. m_k holds a sampling error with the covariance Σ / n_k, and w_k points along that very error.
   So class k's mean scores higher on w_k than its new images will, the rarer the class the more:

       C_jk = m_j · w_k - [j = k] M g d / n_k

5. Whiten the scores. With W = (w_1 ... w_K), new images have about the covariance

       M g² Wᵀ Σ W = U Λ Uᵀ

   about their class's row of C. The directions are W U Λ^-½, and the centres C U Λ^-½.

Steps 3 and 4 are approximations for Gaussian classes. The margin M and the other constants below
are heuristics, not derived values.
"""

from typing import NamedTuple

import torch
from torch import Tensor

# λ rises as images get scarce. It starts above 0 because Σ has directions with next to no variance,
# where S⁻¹ would blow up rounding, and ends below 1 so that correlations always count a little.
_LEAST_SHRINKAGE, _EXTRA_SHRINKAGE = 0.1, 0.6
# M. Real classes are not Gaussians of one shape, and a lesion's images are alike, so the errors
# are larger than n independent Gaussian draws would make them.
_MARGIN = 1.5
# Keeps g finite and positive where very few images leave a leverage near 1.
_MOST_OPTIMISM = 100
# For a class of a few images, step 4 could exceed its whole score, and would turn it around.
_MOST_CORRECTION = 0.6
# The share of S in step 5's Σ: new images also vary in directions where no training image did.
_UNSEEN_VARIANCE = 0.1


class Gaussians(NamedTuple):
    """A mean for each class, and one covariance within classes."""

    counts: Tensor
    means: Tensor
    covariance: Tensor


class Discriminant(NamedTuple):
    """Fisher's directions, scaled so that a class's unseen images spread by 1 along each."""

    directions: Tensor
    """Features x directions. There are fewer directions than classes."""
    centres: Tensor
    """Classes x directions: where each class's unseen images are expected."""


def discriminant(standard: Gaussians) -> Discriminant:
    """The five steps above. Training images look better separated than new ones will."""
    counts, means, covariance = standard
    width, images = len(covariance), counts.sum()
    shrinkage = float(_LEAST_SHRINKAGE + _EXTRA_SHRINKAGE * width / (width + images))
    shrunk = covariance.lerp(torch.eye(width).double(), shrinkage)
    root, failed = torch.linalg.cholesky_ex(shrunk)
    if failed:  # features so faint that the wire's rounding outweighs them
        root = shrunk = covariance = torch.eye(width).double()
        shrinkage = 1
    inverse = torch.cholesky_inverse(root)
    toward_classes = inverse @ means.T  # W

    fitted_directions = (inverse * covariance).sum()  # d
    leverage = (1 - shrinkage) * fitted_directions / images
    optimism = 1 / (1 - leverage).clamp_min(1 / _MOST_OPTIMISM)  # g
    scores = means @ toward_classes  # C
    own_error = _MARGIN * optimism * fitted_directions / counts
    scores -= own_error.minimum(_MOST_CORRECTION * scores.diagonal()).diag()

    noise = toward_classes.T @ covariance.lerp(shrunk, _UNSEEN_VARIANCE) @ toward_classes
    variances, axes = torch.linalg.eigh(_MARGIN * optimism**2 * noise)
    # The K means are centred, so one axis holds only rounding; more do if classes coincide.
    real = variances > 1e-9 * variances.max() + 1e-12
    whitening = axes[:, real] / variances[real].sqrt()
    return Discriminant(toward_classes @ whitening, scores @ whitening)
