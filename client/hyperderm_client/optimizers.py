"""A site's optimizer, and its state as plain arrays."""

import torch
from torch.optim import SGD, Adam, Optimizer

from hyperderm.network import Network
from hyperderm.network.network import trainable
from hyperderm.settings import Recipe
from hyperderm.stored import Arrays


def create_optimizer(network: Network, recipe: Recipe, lr_factor: float) -> Optimizer:
    groups = [
        {"params": trainable(network.backbone.parameters()), "lr": recipe.backbone_lr * lr_factor},
        {"params": network.head_parameters(), "lr": recipe.lr * lr_factor},
    ]
    if recipe.optimizer == "sgd":
        return SGD(groups, momentum=recipe.momentum)
    return Adam(groups, fused=True)


def effective_steps(recipe: Recipe, steps: int) -> float:
    """How many plain steps these are worth: momentum repeats each gradient (Wang 2020)."""
    momentum = recipe.momentum if recipe.optimizer == "sgd" else 0
    return (steps - momentum * (1 - momentum**steps) / (1 - momentum)) / (1 - momentum)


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
