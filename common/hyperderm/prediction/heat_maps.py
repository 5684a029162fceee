"""Where the model looked: gradient times activation, summed over the maps (HiResCAM)."""

import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d

from hyperderm.network import Batch, Network
from hyperderm.network.backbone import Maps
from hyperderm.network.backbone.pose import Pose


def heat_maps(network: Network, batch: Batch, seen: Maps) -> Tensor | None:
    """N x H x W from 0 to 1: how much more than average each place speaks for the label.

    None for a backbone whose output has no places. Only the head is differentiated.
    """
    _, _, height, width = seen.stages[-2:][0].shape  # finer stages show texture, not the lesion
    if height * width == 1:
        return None
    maps = [each.detach().float().requires_grad_() for each in seen.pooled]
    with torch.enable_grad():
        logits = network(batch, seen._replace(pooled=maps)).logits
        margins = logits.amax(dim=1) - logits.mean(dim=1)
        slopes = torch.autograd.grad(margins.sum(), maps, materialize_grads=True)
    # Without each channel's mean, which would only redraw the window of the centre's features.
    contrasts = [each - each.mean(dim=(2, 3), keepdim=True) for each in map(Tensor.detach, maps)]
    # On the CPU from here: Apple's GPUs cannot pool to a size that does not divide the map's.
    evidence = [(a * b).sum(dim=1).cpu() for a, b in zip(slopes, contrasts, strict=True)]
    heat = torch.stack(
        [adaptive_avg_pool2d(each, (height, width)) * each.shape[1:].numel() for each in evidence]
    ).sum(dim=0)
    if network.backbone.architecture.canonical_pose:
        heat = Pose.of(batch.pictures.cpu()).undo(heat[:, None])[:, 0]
    heat = (heat - heat.mean(dim=(1, 2), keepdim=True)).relu()
    return heat / heat.amax(dim=(1, 2), keepdim=True).clamp_min(1e-12)
