"""A site's optimizer, and its state as plain arrays."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch.optim import SGD, Adam, Optimizer

from hyperderm.network import Network
from hyperderm.network.network import trainable
from hyperderm.settings import Recipe
from hyperderm.storage.file_format import Arrays

_IMAGES_FOR_FULL_RATE = 5000


def create_optimizer(network: Network, recipe: Recipe, lr_factor: float, images: int) -> Optimizer:
    """`images` are the federation's. A head would learn a few by heart, and lose its warm start."""
    head_share = min(1, images / _IMAGES_FOR_FULL_RATE) if recipe.directions else 1
    groups = [
        {"params": trainable(network.backbone.parameters()), "lr": recipe.backbone_lr * lr_factor},
        {"params": network.head_parameters(), "lr": recipe.lr * head_share * lr_factor},
    ]
    if recipe.optimizer == "sgd":
        return SGD(groups, momentum=recipe.momentum)
    return Adam(groups, fused=True)


def warm_up(rising_steps: int, steps: int) -> NDArray[np.float64]:
    """Each step's share of the learning rate.

    A fresh Adam moves every weight by the full rate, whatever its gradient, and sites start
    afresh in every round.
    """
    return np.minimum(1.0, np.arange(1, steps + 1) / max(1, rising_steps))


def effective_steps(recipe: Recipe, shares: NDArray[np.float64]) -> float:
    """How many plain steps these are worth: momentum repeats each gradient (Wang 2020)."""
    momentum = recipe.momentum if recipe.optimizer == "sgd" else 0.0
    return float(shares @ (1 - momentum ** np.arange(1, len(shares) + 1)) / (1 - momentum))


def export_state(optimizer: Optimizer) -> Arrays:
    return {
        f"optimizer.{index}.{name}": tensor.cpu().numpy()
        for index, state in optimizer.state_dict()["state"].items()
        for name, tensor in state.items()
        if tensor is not None
    }


def import_state(optimizer: Optimizer, arrays: Arrays) -> None:
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    for key, array in arrays.items():
        if key.startswith("optimizer."):
            _, index, name = key.split(".")
            parameter = parameters[int(index)]
            tensor = torch.tensor(array, device=parameter.device)
            if name != "step":  # the fused kernel needs the parameter's own memory layout
                tensor = torch.empty_like(parameter).copy_(tensor)
            optimizer.state[parameter][name] = tensor
