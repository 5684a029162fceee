"""Faster twins of a timm model whose BatchNorm layers are frozen."""

from contextlib import nullcontext
from copy import deepcopy
from itertools import chain

import torch
from timm.models._efficientnet_blocks import SqueezeExcite
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval


class _FoldedConv(nn.Module):
    """A convolution and the BatchNorm after it, in one pass over the activations."""

    def __init__(self, conv: nn.Conv2d, norm: nn.BatchNorm2d) -> None:
        super().__init__()
        self.conv, self.norm = conv, norm

    def forward(self, inputs: Tensor) -> Tensor:
        conv, norm = self.conv, self.norm
        assert norm.running_mean is not None and norm.running_var is not None
        scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
        shift = -norm.running_mean if conv.bias is None else conv.bias - norm.running_mean
        weight, bias = conv.weight * scale.view(-1, 1, 1, 1), norm.bias + scale * shift
        outputs: Tensor = conv._conv_forward(inputs, weight, bias)
        return outputs


class _StridedDepthwise(nn.Module):
    """Stays in float32 where it passes a gradient: in bfloat16 a CPU takes 50 times as long."""

    def __init__(self, conv: nn.Module) -> None:
        super().__init__()
        self.conv = conv

    def forward(self, inputs: Tensor) -> Tensor:
        is_slow = inputs.requires_grad and inputs.is_cpu
        with torch.autocast("cpu", enabled=False) if is_slow else nullcontext():
            outputs: Tensor = self.conv(inputs.float() if is_slow else inputs)
        return outputs.to(inputs.dtype)


class _SqueezeExcite(nn.Module):
    def __init__(self, original: SqueezeExcite) -> None:
        super().__init__()
        self.gate = nn.Sequential(*original.children())

    def forward(self, inputs: Tensor) -> Tensor:
        gate: Tensor = self.gate(spatial_mean(inputs)[:, :, None, None])
        return inputs * gate


def spatial_mean(maps: Tensor) -> Tensor:
    """By a sum: the gradient of `mean` leaves channels-last order, and slows all layers below."""
    return maps.sum((2, 3)) / (maps.shape[2] * maps.shape[3])


def folded_twin(model: nn.Module, blank_input: Tensor) -> nn.Module:
    """For training: the two share all tensors."""
    return _fold(model, _foldable_pairs(model, blank_input))


def frozen_twin(model: nn.Module, blank_input: Tensor, dtype: torch.dtype) -> nn.Module:
    """For a model that no longer changes: a copy, folded once and for all."""
    pairs, twin = _foldable_pairs(model, blank_input), deepcopy(model)
    for conv_name, norm_name in pairs:
        conv, norm = twin.get_submodule(conv_name), twin.get_submodule(norm_name)
        assert isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d)
        twin.set_submodule(conv_name, fuse_conv_bn_eval(conv, norm))
        twin.set_submodule(norm_name, _activation_of(norm))
    return twin.requires_grad_(False).to(dtype)


@torch.no_grad()
def _foldable_pairs(model: nn.Module, blank_input: Tensor) -> list[tuple[str, str]]:
    """If a convolution's output has a second use, folding would change it; then none is folded."""
    pairs = _conv_norm_pairs(model, blank_input)
    if not pairs:
        return []
    # On the CPU, since a GPU may convolve in TF32, whose rounding alone would fail the trial.
    trial, blank_input = deepcopy(model).cpu(), blank_input.cpu()
    for _, name in pairs:  # fresh BatchNorm layers do nothing, and would pass any trial
        trial.get_parameter(f"{name}.bias").add_(1)
    expected, found = trial(blank_input), _fold(trial, pairs)(blank_input)
    agree = all((a - b).norm() <= 1e-3 * a.norm() for a, b in zip(expected, found, strict=True))
    return pairs if agree else []


def _activation_of(norm: nn.Module) -> nn.Module:
    """timm's BatchNorm layers hold their own."""
    return getattr(norm, "act", nn.Identity())


def _fold(model: nn.Module, pairs: list[tuple[str, str]]) -> nn.Module:
    twin = deepcopy(model, {id(each): each for each in chain(model.parameters(), model.buffers())})
    layers = dict(twin.named_modules())
    for conv_name, norm_name in pairs:
        conv, norm = layers[conv_name], layers[norm_name]
        assert isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d)
        twin.set_submodule(conv_name, _FoldedConv(conv, norm))
        twin.set_submodule(norm_name, _activation_of(norm))
    for name, layer in layers.items():
        if type(layer) is SqueezeExcite:
            twin.set_submodule(name, _SqueezeExcite(layer))
        elif isinstance(layer, nn.Conv2d) and layer.groups > 1 and layer.stride != (1, 1):
            twin.set_submodule(name, _StridedDepthwise(twin.get_submodule(name)))
    return twin


def _conv_norm_pairs(model: nn.Module, blank_input: Tensor) -> list[tuple[str, str]]:
    """The names of each plain convolution and the BatchNorm that takes its output."""
    names = {layer: name for name, layer in model.named_modules()}
    made_by: dict[Tensor, str] = {}
    pairs: dict[str, str] = {}

    def watch(layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        if type(layer) is nn.Conv2d:
            made_by[output] = names[layer]
        elif isinstance(layer, nn.BatchNorm2d) and layer.affine and inputs[0] in made_by:
            pairs[made_by[inputs[0]]] = names[layer]

    hooks = [layer.register_forward_hook(watch) for layer in names]
    model(blank_input)
    for hook in hooks:
        hook.remove()
    return list(pairs.items())
