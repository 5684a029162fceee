import pytest
import timm
import torch
from safetensors.torch import save_file
from torch import nn

from hyperderm.errors import InputError
from hyperderm.network import Backbone, Network
from hyperderm.network.flat import FlatWeights
from hyperderm.network.folding import folded_twin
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
        features = backbone(pictures)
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
    flat = FlatWeights.for_training(network, Recipe(frozen_stages=2))
    trained = {name for name, each in network.named_parameters() if each.requires_grad}
    stages = {name.split(".")[2] for name in trained if name.startswith("backbone")}
    assert stages == {"layer2", "layer3", "layer4"}
    assert flat.trained.stop == sum(network.get_parameter(name).numel() for name in trained)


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
