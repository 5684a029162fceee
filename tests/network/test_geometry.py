"""Yu's formulas, written out again in NumPy's float64, against the network's."""

import numpy as np
import pytest
import torch

from hyperderm.network import geometry
from hyperderm.network.heads import HyperbolicHead, LossInputs
from hyperderm.network.losses import distortion, distortion_loss
from hyperderm.settings import Recipe
from hyperderm.taxonomy import Taxonomy

TREE = Taxonomy.from_paths([("x", "a"), ("x", "b"), ("y", "c"), ("y", "d")])
norm = np.linalg.norm
curvatures = pytest.mark.parametrize("c", [0.01, 1.0, 3.0])


def mobius_sum(x, y, c):
    top = (1 + 2 * c * x @ y + c * y @ y) * x + (1 - c * x @ x) * y
    return top / (1 + 2 * c * x @ y + c**2 * (x @ x) * (y @ y))


def distance(x, y, c):
    return 2 / c**0.5 * np.arctanh(c**0.5 * norm(mobius_sum(-x, y, c)))


def exp0(v, c):
    return np.tanh(c**0.5 * norm(v)) * v / (c**0.5 * norm(v))


def mobius_product(psi, x, c):
    length = np.tanh(norm(psi @ x) / norm(x) * np.arctanh(c**0.5 * norm(x)))
    return length * psi @ x / (c**0.5 * norm(psi @ x))


def random_head(c, width=12):
    torch.manual_seed(0)
    head = HyperbolicHead(width, Recipe(curvature=c, dimension=5), TREE)
    torch.nn.init.normal_(head.bias, std=0.2)
    torch.nn.init.normal_(head.prototypes, std=0.2)
    return head


@curvatures
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-7), (torch.float32, 2e-4)])
def test_logits_and_loss_are_equations_5_to_11(c, dtype, tolerance):
    head, labels = random_head(c).to(dtype), [0, 3, 2]
    features = torch.randn(3, 12, dtype=dtype) * 0.7
    psi, bias, tangents = (
        each.detach().double().numpy() for each in (head.weight, head.bias, head.prototypes)
    )
    prototypes = [exp0(tangent, c) for tangent in tangents]
    shifted = [
        mobius_sum(exp0(f / 12**0.5, c), exp0(bias / 12**0.5, c), c)
        for f in features.double().numpy()
    ]
    embedded = [mobius_product(psi, point, c) for point in shifted]
    expected = np.array([[-distance(z, a, c) / 0.1 for a in prototypes] for z in embedded])
    dce = np.mean(np.log(np.exp(expected).sum(1)) - expected[range(3), labels])
    pairs = [
        (distance(prototypes[i], prototypes[j], c), 1 if i // 2 == j // 2 else 2)
        for i in range(4)
        for j in range(4)
        if i != j
    ]
    s = sum(d / D for d, D in pairs) / sum(d**2 / D**2 for d, D in pairs)
    disto = sum(((s * d - D) / D) ** 2 for d, D in pairs) / (4 * 3)

    logits = head(features)
    loss = head.total_loss(
        LossInputs(features, logits, torch.tensor(labels), torch.zeros(4)), Recipe()
    )

    np.testing.assert_allclose(logits.detach(), expected, rtol=tolerance)
    assert loss.item() == pytest.approx(dce + disto, rel=tolerance)
    assert distortion(
        head.class_prototypes().distances(), head.target_distances
    ).item() == pytest.approx(np.mean([abs(s * d - D) / D for d, D in pairs]), rel=tolerance)


@curvatures
def test_a_mobius_product_is_a_linear_map_of_the_tangent(c):
    torch.manual_seed(1)
    tangents, psi = torch.randn(6, 8).double() * 0.2, torch.randn(3, 8).double() * 0.3
    mapped = geometry.mobius_linear(geometry.to_ball(tangents, c), psi, torch.zeros(8).double(), c)
    torch.testing.assert_close(mapped, geometry.to_ball(tangents @ psi.T, c))


@curvatures
@pytest.mark.parametrize("size", [0, 1e-30, 1, 1e3, 1e20, 3e38])
def test_loss_and_gradients_are_finite_for_any_feature_norm(c, size):
    head = random_head(c)
    with torch.no_grad():
        head.prototypes[1] = head.prototypes[0]
        head.prototypes[2] *= 1e4
    features = (torch.rand(4, 12) * size).requires_grad_()
    logits = head(features)
    loss = head.total_loss(LossInputs(features, logits, torch.arange(4), torch.zeros(4)), Recipe())
    loss.backward()
    for tensor in (logits, features.grad, *(each.grad for each in head.parameters())):
        assert tensor.isfinite().all()


def test_distortion_ignores_scale_and_sees_shape():
    tree = torch.tensor(TREE.distances()).float()
    assert distortion_loss(7 * tree, tree).item() == pytest.approx(0, abs=1e-10)
    assert distortion_loss(1 - torch.eye(4), tree).item() == pytest.approx(1 / 9)
