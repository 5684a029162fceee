"""The Poincaré ball {x : c‖x‖² < 1}, as Yu 2022 uses it."""

from contextlib import AbstractContextManager
from typing import Any, NamedTuple
from unittest.mock import patch

import torch
from torch import Tensor, nn

# geoopt decorates its functions with TorchScript, which PyTorch has dropped. They need none.
with patch("torch.jit.script", lambda function: function, create=True):
    from geoopt.manifolds.stereographic import math as stereographic

_TINY = 1e-15


def clip_norm(vectors: Tensor, limit: float) -> Tensor:
    """Shorten the vectors that are longer than `limit`, however long they are."""
    vectors = vectors.clamp(-1e15, 1e15)  # so that the sum of squares stays finite
    lengths: Tensor = vectors.norm(dim=-1, keepdim=True)
    return vectors / (lengths / limit).clamp_min(1)


def to_ball(tangents: Tensor, curvature: float) -> Tensor:
    """Eq. 3 at the origin: exp₀(v) = tanh(√c‖v‖) v / (√c‖v‖)."""
    k = tangents.new_full((), -curvature)
    with _same_bits_every_call():
        points: Tensor = stereographic.project(stereographic.expmap0(tangents, k=k), k=k)
    return points


def mobius_linear(points: Tensor, weight: Tensor, bias: Tensor, curvature: float) -> Tensor:
    """Eq. 6: ψ ⊗ (x ⊕ b), with the Möbius sum of Eq. 2 and the Möbius product of Eq. 4."""
    k = points.new_full((), -curvature)
    with _same_bits_every_call():
        shifted = stereographic.project(stereographic.mobius_add(points, bias, k=k), k=k)
        mapped: Tensor = stereographic.project(
            stereographic.mobius_matvec(weight, shifted, k=k), k=k
        )
    return mapped


def squared_gaps(left: Tensor, right: Tensor) -> Tensor:
    """‖x - y‖² for every pair, by one matrix product, and never quite 0: its root has a slope."""
    squares = left.square().sum(-1, keepdim=True) + right.square().sum(-1)
    return (squares - 2 * left @ right.T).clamp_min(_TINY)


def ball_distances(left: Tensor, right: Tensor, curvature: float) -> Tensor:
    """Eq. 1 for every pair, as (2/√c) asinh √(c‖x - y‖² / ((1 - c‖x‖²)(1 - c‖y‖²))).

    This equals (2/√c) atanh(√c‖-x ⊕ y‖), and needs no tensor of pairs by dimensions.
    """
    left_room = 1 - curvature * left.square().sum(-1, keepdim=True)
    right_room = 1 - curvature * right.square().sum(-1)
    ratio = curvature * squared_gaps(left, right) / (left_room * right_room)
    return torch.asinh(ratio.sqrt()) * float(2 / curvature**0.5)


class Prototypes(NamedTuple):
    """A point for each class, in the ball or, at curvature 0, in flat space."""

    tangents: Tensor
    """Classes x dimensions. In the ball, each point is the exponential map of its row."""
    curvature: float = 0

    def points(self) -> Tensor:
        return to_ball(self.tangents, self.curvature) if self.curvature else self.tangents

    def distances(self) -> Tensor:
        """Between each two of them."""
        points = self.points()
        return self._between(points, points)

    def distances_from(self, embeddings: Tensor) -> Tensor:
        return self._between(embeddings, self.points())

    def _between(self, left: Tensor, right: Tensor) -> Tensor:
        if self.curvature:
            return ball_distances(left, right, self.curvature)
        return 2 * squared_gaps(left, right).sqrt()  # doubled, as the ball's are near its origin


def traced(module: nn.Module, example: Tensor) -> nn.Module:
    """The operations that `module` performs on `example`, in a form that exports to ONNX.

    geoopt branches on the sign of the curvature, which the exporter cannot follow. A trace with
    real numbers keeps the branch taken, and the curvature is the same for every input.
    """
    from torch.fx.experimental.proxy_tensor import make_fx  # slow, and only exports need it

    rewrites: dict[Any, Any] = {
        # ONNX has no product of booleans, and a view to the same shape would fix the batch size.
        torch.ops.aten.prod.dim_int: lambda x, dim, keepdim, dtype: x.all(dim, keepdim),
        torch.ops.aten.view.default: lambda x, to: (
            x.clone() if list(x.shape) == to else NotImplemented
        ),
    }
    trace = make_fx(module, rewrites, _error_on_data_dependent_ops=False)(example)
    trace.graph.eliminate_dead_code()
    trace.recompile()
    return trace


def _same_bits_every_call() -> AbstractContextManager[None]:
    # A program that imported geoopt first has its TorchScript, which rounds otherwise when warm.
    return torch.jit.optimized_execution(False)  # type: ignore[attr-defined]
