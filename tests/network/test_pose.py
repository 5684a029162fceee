"""The answer does not depend on how the camera was held."""

import pytest
import torch
from torch.nn.functional import adaptive_max_pool2d

from hyperderm.network import Batch
from hyperderm.network.backbone import Maps
from hyperderm.network.backbone.pose import Pose
from hyperderm.prediction.heat_maps import heat_maps
from prediction.models import random_pictures, untrained


def poses_of(maps, *, turns=True):
    flips = [maps, maps.flip(-1), maps.flip(-2), maps.flip(-1, -2)]
    return flips + [each.mT for each in flips] * turns


@pytest.mark.parametrize("canonical_pose", [True, False])
def test_all_eight_flips_and_turns_give_the_same_logits(canonical_pose):
    network = untrained(canonical_pose=canonical_pose).network
    pictures = Batch.of(random_pictures(8)).pictures
    first, *others = (network(Batch(each)).logits for each in poses_of(pictures))
    assert [torch.equal(first, each) for each in others] == [canonical_pose] * 7


@pytest.mark.parametrize("height", [64, 60], ids=["square", "square maps only"])
def test_a_heat_map_follows_the_picture(height):
    network = untrained().network
    pictures = Batch.of(random_pictures(8, 64)[:, :height]).pictures
    posed = [Batch(each) for each in poses_of(pictures, turns=height == 64)]
    heats = [heat_maps(network, batch, network(batch).maps) for batch in posed]
    assert not torch.allclose(heats[0], heats[1], atol=0.1)
    torch.testing.assert_close(heats, poses_of(heats[0], turns=height == 64))


@pytest.mark.parametrize("height", [64, 60], ids=["square", "square maps only"])
@pytest.mark.parametrize("place", [(0, 1), (1, 0), (3, 1), (2, 3)])
def test_the_heat_lies_on_the_evidence(height, place):
    """The maps here are the posed picture itself, shrunk."""
    network = untrained(method="linear", features="last", directions=0, hidden_units=0).network
    pictures, (row, column) = torch.zeros(1, 3, height, 64), place
    pictures[..., 16 * row + 5, 16 * column + 5] = 255
    spot = adaptive_max_pool2d(Pose.of(pictures).apply(pictures)[:, :1], 4)
    weights = network.head.linear.weight.detach()
    last = 10 * spot * ((weights[3] - weights.mean(0)) * network.feature_scale)[:, None, None]
    [heat] = heat_maps(network, Batch(pictures), Maps([last], [last]))
    assert heat.nonzero().tolist() == [[row, column]]
