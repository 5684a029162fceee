"""The rows that a frozen backbone makes of pictures, and their cache."""

import numpy as np
import pytest
import torch

from hyperderm.data.images.blemishes import softened
from hyperderm.network import Backbone
from hyperderm.network.encoder import Encoder
from hyperderm.settings import Architecture, Machine
from hyperderm_simulation.preparation import partition_data
from support import tiny


@pytest.fixture(scope="module")
def samples(synthetic_table):
    return partition_data(tiny(data=synthetic_table)).samples[:21]


@pytest.fixture(autouse=True)
def cache(samples, tmp_path, monkeypatch):
    monkeypatch.setenv("HYPERDERM_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def backbone_of(seed=0, **changes):
    torch.manual_seed(seed)
    return Backbone(Architecture(**{"backbone": "test_resnet", "image_size": 32} | changes))


def frozen(backbone, bfloat16=False):
    return Encoder.frozen(backbone, Machine(device="cpu"), bfloat16=bfloat16)


def rows_of(encoder, samples, blemish=None):
    return np.concatenate([np.hstack(chunk) for chunk in encoder.encode(samples, blemish)])


@pytest.mark.parametrize("place_matters", [False, True])
def test_a_row_has_the_same_bits_in_any_company(samples, cache, monkeypatch, place_matters):
    def rounding_by_place(self, pixels, run=Encoder._run):
        return run(self, pixels) + np.float32(1e-4) * np.arange(len(pixels), dtype="f4")[:, None]

    if place_matters:
        monkeypatch.setattr(Encoder, "_run", rounding_by_place)
    encoder = frozen(backbone_of())
    cold, warm = (rows_of(encoder, samples) for _ in range(2))
    monkeypatch.setenv("HYPERDERM_CACHE", str(cache.with_name("other")))
    alone, few = rows_of(encoder, samples[7:8]), rows_of(encoder, samples[::-3])
    assert len(np.unique(cold, axis=0)) == len(samples)
    np.testing.assert_equal([warm, alone, few], [cold, cold[7:8], cold[::-3]])
    np.testing.assert_equal(rows_of(encoder, samples), cold)


def test_rows_are_kept_apart_by_all_that_they_depend_on(samples, cache, bfloat16_cpu):
    other_deep_down = backbone_of()
    with torch.no_grad():  # a fresh block's last BatchNorm is zero, so no trial shows this weight
        other_deep_down.model.layer4[0].conv1.weight.add_(1)
    encoders = [
        frozen(backbone_of()),
        frozen(backbone_of(), bfloat16=True),
        frozen(other_deep_down),
        frozen(backbone_of(seed=1)),
        frozen(backbone_of(image_size=40)),
        frozen(backbone_of(image_fit="crop")),
        frozen(backbone_of(canonical_pose=False)),
        frozen(backbone_of(features="stages")),
    ]
    for encoder in [*encoders, frozen(backbone_of(method="linear"))]:
        rows_of(encoder, samples[:1])
    assert len(list(cache.glob("features-*"))) == len(encoders)


def test_a_blemished_copy_does_not_pass_for_its_picture(samples):
    encoder = frozen(backbone_of())
    blemished, clean = rows_of(encoder, samples, softened), rows_of(encoder, samples)
    assert (blemished != clean).any(axis=1).all()
    unkept = rows_of(Encoder(backbone_of(), Machine()), samples)
    np.testing.assert_allclose(clean, unkept, atol=1e-4)


def test_batch_norm_that_a_failed_round_left_learning_changes_no_row(samples):
    encoder = Encoder(backbone := backbone_of(), Machine())
    before = rows_of(encoder, samples)
    backbone.train()
    np.testing.assert_array_equal(rows_of(encoder, samples), before)


def test_only_a_frozen_backbones_rows_are_kept_and_those_privately(samples, cache):
    rows_of(Encoder(backbone_of(), Machine()), samples)
    assert not list(cache.glob("features-*"))
    rows_of(frozen(backbone_of()), samples)
    [folder] = cache.glob("features-*")
    assert [path.stat().st_mode & 0o777 for path in (folder, *folder.iterdir())] == [0o700, 0o600]
