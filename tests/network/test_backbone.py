import pytest
import timm
import torch
from safetensors.torch import save_file
from torch import nn

from hyperderm.errors import InputError
from hyperderm.network import Backbone, Batch, Network
from hyperderm.network.backbone.blocks import block_features, block_means
from hyperderm.network.backbone.folding import folded_twin
from hyperderm.network.flat import FlatWeights
from hyperderm.settings import Architecture, Recipe
from hyperderm.taxonomy import Taxonomy

FAMILIES = ["test_resnet", "test_efficientnet", "test_convnext", "test_vit", "test_mambaout"]


def small(backbone, **changes):
    return Architecture(backbone=backbone, image_size=64, **changes)


@pytest.mark.parametrize("name", [*FAMILIES, "tf_mobilenetv3_small_075", "convit_tiny"])
def test_the_folded_twin_gives_the_same_features_and_gradients(name):
    torch.manual_seed(0)
    backbone, pictures = Backbone(small(name)), torch.rand(2, 3, 64, 64) * 255

    def features_and_gradient():
        features = backbone(Batch(pictures)).features
        return features, *torch.autograd.grad(features.sum(), next(backbone.parameters()))

    plain = Backbone(small(name))
    backbone.fold()
    for layer in plain.modules():  # changed after folding: the twin must follow
        if isinstance(layer, nn.BatchNorm2d):
            for each in (layer.running_mean, layer.running_var, layer.weight, layer.bias):
                nn.init.uniform_(each, 0.5, 1)
    backbone.load_state_dict(plain.state_dict())
    folded, backbone = features_and_gradient(), plain
    assert folded[0].shape == (2, plain.width)
    for found, expected in zip(folded, features_and_gradient(), strict=True):
        assert (found - expected).norm() <= 1e-3 * expected.norm()


@pytest.mark.parametrize("name", [*FAMILIES, "test_resnet+test_vit"])
def test_the_frozen_twin_gives_the_same_features_and_nearly_so_in_bfloat16(name):
    torch.manual_seed(0)
    backbone, batch = Backbone(small(name)), Batch(torch.rand(2, 3, 64, 64) * 255)
    for layer in backbone.batch_norms():
        for each in (layer.running_mean, layer.running_var, layer.weight, layer.bias):
            nn.init.uniform_(each, 0.5, 1)
    expected, weights = backbone(batch).features, backbone.weights_file()
    for dtype, most in ((torch.float32, 1e-4), (torch.bfloat16, 0.03)):
        backbone.settle(dtype)
        maps, features = backbone(batch)
        assert maps.stages[-1].dtype == dtype
        assert (features - expected).norm() <= most * expected.norm()
    assert backbone.weights_file() == weights


def test_backbones_side_by_side_each_see_what_they_would_alone():
    pair = Backbone(small("test_resnet+test_vit"))
    pictures, expected = torch.rand(2, 3, 64, 64) * 255, []
    for name, model in zip(("test_resnet", "test_vit"), pair.model.models, strict=True):
        (alone := Backbone(small(name))).model.load_state_dict(model.state_dict())
        expected += alone.maps(pictures).pooled
    torch.testing.assert_close(pair.maps(pictures).pooled, expected, atol=1e-4, rtol=1e-4)


def test_a_pair_takes_no_file_of_one_backbone(tmp_path):
    (file := tmp_path / "one.safetensors").write_bytes(Backbone(small("test_vit")).weights_file())
    with pytest.raises(InputError, match=r"does not fit test_resnet\+test_vit"):
        Backbone(small("test_resnet+test_vit"), str(file))


def test_a_convolution_whose_output_is_used_twice_is_not_folded():
    class Skipping(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv, self.norm = nn.Conv2d(3, 3, 1), nn.BatchNorm2d(3)

        def forward(self, inputs):
            hidden = self.conv(inputs)
            return [hidden + self.norm(hidden)]

    model, inputs = Skipping().eval(), torch.randn(1, 3, 4, 4)
    twin = folded_twin(model, torch.zeros(1, 3, 4, 4))
    nn.init.constant_(model.norm.bias, 2)
    torch.testing.assert_close(twin(inputs), model(inputs))


def test_frozen_stages_are_not_among_the_weights_that_travel_back():
    network = Network(Backbone(small("test_resnet")), Taxonomy.from_paths("ab"))
    flat = FlatWeights(network, Recipe(backbone_lr=1e-4, frozen_stages=2))
    trained = {name for name, each in network.named_parameters() if each.requires_grad}
    stages = {name.split(".")[2] for name in trained if name.startswith("backbone")}
    assert stages == {"layer2", "layer3", "layer4"}
    assert flat.trained.stop == sum(network.get_parameter(name).numel() for name in trained)


@pytest.mark.parametrize(
    ("name", "blocks"), [("mobilenetv3_large_100", 15), ("resnet18", 1 + 8), ("test_vit", 6)]
)
@pytest.mark.parametrize("features", ["block_means", "blocks"])
def test_features_come_from_every_block_and_keep_to_their_limit(name, blocks, features):
    backbone = Backbone(small(name, features=features, most_features=500))
    assert len(backbone.maps(torch.zeros(1, 3, 64, 64)).pooled) == blocks
    assert 350 < backbone.width < 550


def test_a_backbone_without_residual_blocks_gives_its_stages():
    maps = Backbone(small("densenet121")).maps(torch.zeros(1, 3, 64, 64))
    assert list(map(id, maps.pooled)) == list(map(id, maps.stages))


@pytest.mark.parametrize(
    "name", ["tiny_vit_5m_224", "pvt_v2_b0", "mobilevit_xxs", "mobilenetv4_conv_small"]
)
def test_blocks_in_any_layout_cover_every_stage_and_take_crops(name):
    backbone = Backbone(Architecture(backbone=name, image_size=160))
    maps = backbone.maps(torch.zeros(2, 3, 128, 128))
    assert backbone.pool(maps.pooled).shape == (2, backbone.width)
    assert {each.shape[2:] for each in maps.pooled} == {each.shape[2:] for each in maps.stages}


def test_block_features_tell_the_centre_from_the_edge():
    maps = torch.zeros(2, 1, 5, 5)
    maps[0, 0, 2, 2] = maps[1, 0, 0, 0] = 25
    at_centre, at_edge = block_features([maps], most=100).tolist()
    assert at_centre[:2] == at_edge[:2] == pytest.approx([1, 48 / 25])
    assert at_centre[2] > 4 and at_edge[2] == pytest.approx(-1, abs=0.05)
    torch.testing.assert_close(block_means([maps], 100), block_features([maps], 100)[:, ::2])


def test_layers_that_feed_no_feature_are_not_trained():
    backbone = Backbone(small("mobilenetv3_large_100"))
    backbone.freeze(0)
    idle = {name for name, each in backbone.model.named_parameters() if not each.requires_grad}
    assert {name[:8] for name in idle} == {"blocks.6"}


def test_weights_come_from_a_local_file(tmp_path):
    source = timm.create_model("mobilenetv3_small_050")
    save_file(source.state_dict(), tmp_path / "own.safetensors")
    backbone = Backbone(small("mobilenetv3_small_050"), str(tmp_path / "own.safetensors"))
    assert torch.equal(backbone.model.conv_stem.weight, source.conv_stem.weight)


@pytest.mark.parametrize("name", ["mobilenetv3_small_050", "test_resnet"])
def test_weights_never_fall_back_to_random(tmp_path, name):
    save_file({"other": torch.zeros(1)}, tmp_path / "other.safetensors")
    (tmp_path / "text.safetensors").write_text("not weights")
    for file in ("other", "text", "missing"):
        with pytest.raises(InputError, match="weights"):
            Backbone(small(name), str(tmp_path / f"{file}.safetensors"))


def test_a_model_with_no_pretrained_weights_is_refused():
    with pytest.raises(InputError, match="cannot load the weights"):
        Backbone(small("mobilenetv3_large_075"), "pretrained")


def test_a_misspelt_backbone_names_the_nearest():
    with pytest.raises(InputError, match="did you mean 'resnet18'"):
        Backbone(small("resnet_18"))
