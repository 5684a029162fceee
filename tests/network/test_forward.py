"""The one forward pass."""

import numpy as np
import torch

from hyperderm.network import Batch
from prediction.models import random_pictures, untrained

BATCH = Batch.of(random_pictures(16))


def test_the_outputs_follow_from_one_another():
    network = untrained(method="linear", hidden_units=8).network
    maps, features, head_input, logits = network(BATCH)
    raw = network.backbone.pool(maps.pooled)
    torch.testing.assert_close(features * network.feature_scale + network.feature_mean, raw)
    assert head_input.shape == (16, 8)
    assert torch.equal(logits, network.head.linear(head_input))


def test_known_maps_take_the_place_of_the_pictures():
    network, blank = untrained().network, Batch.of(np.zeros((16, 32, 32, 3), np.uint8))
    seen = network(BATCH)
    assert torch.equal(network(blank, seen.maps).logits, seen.logits)
    assert not torch.equal(network(blank).logits, seen.logits)


def test_autocast_lowers_the_precision_of_the_backbone_alone():
    network = untrained(hidden_units=8).network
    with torch.autocast("cpu", torch.bfloat16):
        mixed = network(BATCH)
    assert mixed.maps.stages[-1].dtype == torch.bfloat16
    assert torch.equal(mixed.logits, network(BATCH, mixed.maps).logits)
