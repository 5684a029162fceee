"""Each row of Yu's Table 1 differs from plain cross-entropy in the way that it should."""

import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy

from hyperderm.network.geometry import ball_distances
from hyperderm.network.heads import LossInputs, create_head
from hyperderm.network.heads.entailment_cones import (
    angle_beyond_cone,
    embed_leaves,
    embed_nodes,
)
from hyperderm.network.losses import distortion
from hyperderm.settings import Recipe
from hyperderm.taxonomy import Taxonomy, read_taxonomy

RAGGED = Taxonomy.from_paths([("x", "p", "a"), ("x", "p", "b"), ("x", "c"), ("d",)])
LABELS = torch.tensor([0, 1, 2, 3, 0])


def losses(method, taxonomy=RAGGED, **changes):
    """The head, its features, its loss and the plain cross-entropy of its logits."""
    torch.manual_seed(0)
    recipe, features = Recipe(method=method, dimension=4, **changes), torch.randn(5, 6)
    head = create_head(6, recipe, taxonomy)
    logits = head(features)
    loss = head.total_loss(
        LossInputs(features, logits, LABELS, torch.zeros(len(taxonomy.classes))), recipe
    )
    return head, features, loss, cross_entropy(logits, LABELS)


@pytest.mark.parametrize("method", ["linear", "hyperbolic_flat", "hyperbolic_fixed"])
def test_some_methods_have_no_other_loss(method):
    *_, loss, plain = losses(method)
    assert loss == plain


def test_soft_labels_fall_off_with_the_height_of_the_common_ancestor():
    head, features, loss, plain = losses("soft_labels", soft_label_beta=3)
    heights = np.array([[0, 1, 2, 3], [1, 0, 2, 3], [2, 2, 0, 3], [3, 3, 3, 0]])
    targets = torch.tensor(np.exp(-heights) / np.exp(-heights).sum(1, keepdims=True))
    expected = -(targets[LABELS] * head(features).log_softmax(1)).sum(1).mean()
    assert loss.item() == pytest.approx(expected.item())
    assert loss.item() != pytest.approx(plain.item())


def test_multi_branch_adds_a_loss_for_each_upper_level():
    head, features, loss, plain = losses("multi_branch")
    top = cross_entropy(head.branches[0](features), torch.tensor([0, 0, 0, 1, 0]))
    middle = cross_entropy(head.branches[1](features), torch.tensor([0, 0, 1, 2, 0]))
    assert loss.item() == pytest.approx((plain + top + middle).item())


@pytest.mark.parametrize("method", ["euclidean", "hyperbolic_lcd", "hyperbolic_hcd"])
def test_the_distortion_loss_arranges_the_prototypes_like_the_tree(method):
    head, features, _, _ = losses(method)
    before = distortion(head.class_prototypes().distances(), head.target_distances)
    optimizer = torch.optim.Adam([head.prototypes], 0.01)
    for _ in range(100):
        logits = head(features)
        loss = head.total_loss(LossInputs(features, logits, LABELS, torch.zeros(4)), Recipe())
        optimizer.zero_grad()
        (loss - cross_entropy(logits, LABELS)).backward()
        optimizer.step()
    assert distortion(head.class_prototypes().distances(), head.target_distances) < 0.05 < before


def test_a_flat_tree_turns_the_hierarchy_off():
    *_, loss, plain = losses("hyperbolic_lcd", Taxonomy.from_paths("abcd"))
    assert loss == plain


def test_cones_are_seeded():
    assert torch.equal(embed_leaves(RAGGED, 4, seed=1), embed_leaves(RAGGED, 4, seed=1))
    assert not torch.equal(embed_leaves(RAGGED, 4, seed=1), embed_leaves(RAGGED, 4, seed=2))


def test_a_cone_opens_away_from_the_origin():
    apex = torch.tensor([[0.5, 0.0]])
    beyond = angle_beyond_cone(apex, torch.tensor([[0.8, 0.0], [0.2, 0.0]]))
    aperture = np.arcsin(0.1 * 0.75 / 0.5)
    assert beyond[0].tolist() == pytest.approx([-aperture, np.pi - aperture], abs=0.01)


@pytest.fixture(params=["fitzpatrick17k.csv", "isic-diagnoses.txt"])
def large_tree(request, real_data):
    return read_taxonomy(real_data / "taxonomies" / request.param)


def test_cones_learn_large_trees(large_tree):
    points = embed_nodes(large_tree, 16, seed=0)
    stacked = torch.stack(list(points.values()))
    entails = torch.tensor([[a != b and b[: len(a)] == a for b in points] for a in points])
    inside = (angle_beyond_cone(stacked, stacked) < 0).fill_diagonal_(False)
    assert inside[entails].float().mean() > 0.95
    assert inside[~entails].float().mean() < 0.01

    leaves = torch.stack([points[path] for path in large_tree.paths])
    learned, heights = ball_distances(leaves, leaves, 1), torch.tensor(large_tree.distances())
    assert learned[heights == 1].mean() < learned[heights == heights.max()].mean()


@pytest.mark.parametrize("method", ["soft_labels", "multi_branch", "euclidean", "hyperbolic_lcd"])
def test_tree_losses_take_large_trees(large_tree, method):
    head, _, loss, plain = losses(method, large_tree)
    loss.backward()
    assert loss.item() != pytest.approx(plain.item())
    assert all(each.grad.isfinite().all() for each in head.parameters())
