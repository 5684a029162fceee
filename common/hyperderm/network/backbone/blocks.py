"""Features from inside a backbone: how each residual block sees the frame and its centre."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor, nn

_CENTRE = 0.17  # the deviation of the Gaussian window, as a share of the side
_MOST_EXTRA_TOKENS = 8  # a transformer's class token and registers, which have no place

# Not on the model, since threads share that.
_outputs: ContextVar[list[Tensor] | None] = ContextVar("block outputs", default=None)


def tap_blocks(model: nn.Module) -> None:
    """Make the blocks report to `block_outputs`. timm marks them all by a stochastic depth."""
    for layer in model.modules():
        can_be_skipped = hasattr(layer, "drop_path") or hasattr(layer, "drop_path1")
        if can_be_skipped and sum(each.ndim > 1 for each in layer.parameters()) > 1:
            layer.register_forward_hook(_report)


@contextmanager
def block_outputs() -> Iterator[list[Tensor]]:
    outputs: list[Tensor] = []
    token = _outputs.set(outputs)
    try:
        yield outputs
    finally:
        _outputs.reset(token)


def block_maps(outputs: list[Tensor], stages: list[Tensor]) -> list[Tensor]:
    """The outputs that lie on a stage's grid, after the stages that have none, as N x C x H x W."""
    grids = [each.shape[2:] for each in stages]
    of_pictures = [each for each in outputs if each.shape[0] == stages[0].shape[0]]
    maps = [found for each in of_pictures if (found := _as_map(each, grids)) is not None]
    covered = [each.shape[2:] for each in maps]
    return [each for each in stages if each.shape[2:] not in covered] + maps


def _as_map(output: Tensor, grids: list[torch.Size]) -> Tensor | None:
    if output.shape[2:] in grids:
        return output
    if output.ndim == 4 and output.shape[1:3] in grids:
        return output.permute(0, 3, 1, 2)
    for grid in grids if output.ndim == 3 else ():
        if 0 <= output.shape[1] - grid.numel() <= _MOST_EXTRA_TOKENS:
            return torch.unflatten(output[:, -grid.numel() :].mT, 2, grid)
    return None


def block_means(maps: list[Tensor], most: int) -> Tensor:
    """The mean of N x C x H x W maps, and how much larger it is at the centre.

    To stay near `most`, each map gives the same share of its channels, and the next map others.
    """
    share = min(1, most / (2 * sum(each.shape[1] for each in maps)))
    features = []
    for number, each in enumerate(maps):
        _, channels, height, width = each.shape
        count = max(1, round(share * channels))
        chosen = (number * count + torch.arange(count, device=each.device)) % channels
        places, window = _places(each), _window(height, width, each.device)
        places = places.index_select(2, chosen).float()
        mean = places.sum(dim=1) / len(window)
        features += [mean, (window[:, None] * places).sum(dim=1) - mean]
    return torch.cat(features, dim=1)


def block_features(maps: list[Tensor], most: int) -> Tensor:
    """Four statistics of each map. To stay near `most`, the maps take turns with channels."""
    turns = math.ceil(4 * sum(each.shape[1] for each in maps) / most)
    features = []
    for number, each in enumerate(maps):
        _, channels, height, width = each.shape
        first, last = (channels * (number % turns + end) // turns for end in (0, 1))
        places = _places(each)[:, :, first:last]
        features += _statistics(places, _window(height, width, each.device).to(each.dtype))
    return torch.cat([each.float() for each in features], dim=1)


def _places(maps: Tensor) -> Tensor:
    """Channels stay last, as a gradient in another order would slow all layers below."""
    return maps.permute(0, 2, 3, 1).flatten(1, 2)


def _statistics(places: Tensor, window: Tensor) -> list[Tensor]:
    """The mean and the mean deviation from it, and how much larger each is at the centre."""
    mean = places.sum(dim=1) / len(window)
    offsets = places - mean[:, None]
    distances = offsets.abs()
    deviation = distances.sum(dim=1) / len(window)
    # Not `window @`: CUDA sends its gradient, an outer product, to a kernel that needs a compiler.
    centre, centre_deviation = ((window[:, None] * x).sum(dim=1) for x in (offsets, distances))
    return [mean, deviation, centre, centre_deviation - deviation]


def _window(height: int, width: int, device: torch.device) -> Tensor:
    rows, columns = (
        (torch.arange(side, device=device) + 0.5) / side - 0.5 for side in (height, width)
    )
    return (-(rows[:, None] ** 2 + columns**2) / (2 * _CENTRE**2)).flatten().softmax(dim=0)


def _report(layer: nn.Module, inputs: object, output: object) -> None:
    if (outputs := _outputs.get()) is not None and isinstance(output, Tensor):
        outputs.append(output)
