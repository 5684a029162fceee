"""The tree's nodes in the Poincaré ball, each inside its ancestors' cones (Ganea et al. 2018)."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from hyperderm.network.geometry import squared_gaps
from hyperderm.taxonomy import Taxonomy

_K = 0.1  # sets the apertures; a cone is defined only beyond the radius 0.099
_INNERMOST, _OUTERMOST = 0.11, 0.95
_MARGIN, _STEPS, _LR = 0.5, 400, 0.03
_MOST_APEXES_A_STEP = 256


def angle_beyond_cone(apexes: Tensor, points: Tensor) -> Tensor:
    """Ξ(x, y) - ψ(x) for every pair, at curvature 1. It is negative if y is in x's cone."""
    dots = apexes @ points.T
    x2, y2 = apexes.square().sum(1, keepdim=True), points.square().sum(1)
    lengths = x2 * squared_gaps(apexes, points).clamp_min(1e-9) * (1 + x2 * y2 - 2 * dots)
    cosine = (dots * (1 + x2) - x2 * (1 + y2)) / lengths.sqrt()
    aperture = torch.asin(_K * (1 - x2) / x2.sqrt())
    return torch.acos(cosine.clamp(-1 + 1e-6, 1 - 1e-6)) - aperture


@torch.enable_grad()
def embed_nodes(taxonomy: Taxonomy, dimension: int, seed: int) -> dict[tuple[str, ...], Tensor]:
    """Learn a point for each node but the root, which has no cone, by Ganea's max-margin loss."""
    nodes = taxonomy.nodes[1:]
    entails = torch.tensor([[a != b and b[: len(a)] == a for b in nodes] for a in nodes])
    unrelated = ~entails & ~torch.eye(len(nodes), dtype=torch.bool)
    random = torch.Generator().manual_seed(seed)

    # Ganea starts from a Poincaré embedding; we start from its outcome, children beyond parents.
    own = torch.randn(len(nodes), dimension, generator=random)
    directions = normalize(own + 2 * entails.T.float() @ own).requires_grad_()
    depths = torch.tensor([len(node) for node in nodes])
    reaches = torch.logit(depths / (depths.max() + 1))[:, None].requires_grad_()

    def points() -> Tensor:
        return normalize(directions) * (_INNERMOST + (_OUTERMOST - _INNERMOST) * reaches.sigmoid())

    optimizer = torch.optim.Adam([directions, reaches], _LR)
    decay = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, _STEPS)
    for _ in range(_STEPS):
        rows = torch.randperm(len(nodes), generator=random)[:_MOST_APEXES_A_STEP]
        beyond = angle_beyond_cone(points()[rows], points())
        outside = (beyond[entails[rows]] + 0.01).relu().sum()
        intruding = (_MARGIN - beyond[unrelated[rows]]).relu().sum()
        (outside + intruding * min(1, 10 / len(nodes))).backward()
        optimizer.step()
        optimizer.zero_grad()
        decay.step()
    return dict(zip(nodes, points().detach(), strict=True))


def embed_leaves(taxonomy: Taxonomy, dimension: int, seed: int) -> Tensor:
    points = embed_nodes(taxonomy, dimension, seed)
    return torch.stack([points[path] for path in taxonomy.paths])
