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
    assert head_input.shape == (16, 4 + 8)  # Fisher's directions for five classes, and the units
    assert torch.equal(logits, network.head.linear(head_input))


def test_known_maps_take_the_place_of_the_pictures():
    network, blank = untrained().network, Batch.of(np.zeros((16, 32, 32, 3), np.uint8))
    seen = network(BATCH)
    assert torch.equal(network(blank, seen.maps).logits, seen.logits)
    assert not torch.equal(network(blank).logits, seen.logits)


def test_cached_features_enter_halfway_and_give_the_same_logits():
    network = untrained().network
    projected = network.project(network.standardize(network.backbone(BATCH).features))
    assert torch.equal(network.classify(projected)[1], network(BATCH).logits)


def test_the_backbone_alone_runs_in_bfloat16_and_stays_close():
    network = untrained().network
    exact = network(BATCH)
    network.backbone.settle(torch.bfloat16)
    mixed = network(BATCH)
    assert (mixed.maps.stages[-1].dtype, mixed.features.dtype) == (torch.bfloat16, torch.float32)
    assert {each.dtype for each in network.parameters()} == {torch.float32}
    assert 0 < (mixed.features - exact.features).norm() < 0.05 * exact.features.norm()
