"""How closely prototypes can follow a tree, in the Poincaré ball and in flat space.

    python benchmarks/tree_distortion.py TAXONOMY

Prototypes are fitted by the distortion loss alone. The figure is Yu's Eq. 8.
"""

import sys
from pathlib import Path

import torch

from hyperderm.network.heads import PrototypeHead, create_head
from hyperderm.network.losses import distortion, distortion_loss
from hyperderm.settings import Architecture
from hyperderm.taxonomy import Taxonomy, read_taxonomy

DIMENSIONS = (2, 4, 16, 64)
SPACES = {
    "Euclidean": Architecture(method="euclidean"),
    "Hyperbolic, c = 0.1": Architecture(curvature=0.1),
    "Hyperbolic, c = 1": Architecture(curvature=1),
}
STEPS = 800


def fitted_distortion(architecture: Architecture, taxonomy: Taxonomy) -> float:
    torch.manual_seed(0)
    head = create_head(1, architecture, taxonomy)
    assert isinstance(head, PrototypeHead)
    optimizer = torch.optim.Adam([head.prototypes], 0.1)
    decay = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, STEPS)
    for _ in range(STEPS):
        distortion_loss(head.class_prototypes().distances(), head.target_distances).backward()
        optimizer.step()
        optimizer.zero_grad()
        decay.step()
    return distortion(head.class_prototypes().distances(), head.target_distances).item()


def main() -> None:
    taxonomy = read_taxonomy(Path(sys.argv[1]))
    print(f"| Dimension | {' | '.join(map(str, DIMENSIONS))} |")
    print("|---" * (len(DIMENSIONS) + 1) + "|")
    for name, space in SPACES.items():
        found = [fitted_distortion(space.changed(dimension=each), taxonomy) for each in DIMENSIONS]
        print(f"| {name} | {' | '.join(f'{each:.3f}' for each in found)} |")


if __name__ == "__main__":
    main()
