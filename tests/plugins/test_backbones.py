"""Any module of the user's own, as the backbone."""

import re

import onnxruntime
import pytest
import torch
from torch import nn

from hyperderm import load
from hyperderm.errors import InputError
from hyperderm.network import Backbone, Batch, Network
from hyperderm.network.flat import FlatWeights
from hyperderm.plugins import BACKBONES, PluginSettings
from hyperderm.prediction.export import to_onnx
from hyperderm.settings import Architecture, Recipe
from hyperderm.storage.model_file import read_model
from inline import InlineRun
from prediction.models import TREE, random_pictures, untrained
from support import CHECKOUT, FINETUNE


class TwoStages(nn.Module):
    class Settings(PluginSettings):
        channels: int = 8

    mean, std, takes_any_size = (0.5, 0.5, 0.5), (0.25, 0.25, 0.25), True

    def __init__(self, architecture):
        super().__init__()
        channels = self.Settings.of(architecture).channels
        self.first, self.second = nn.Conv2d(3, channels, 3, 2), nn.Conv2d(channels, 16, 3, 2)
        self.second.bias.requires_grad_(False)

    def load_pretrained(self):
        nn.init.constant_(self.second.bias, 0.25)

    def forward(self, pictures):
        early = self.first(pictures).relu()
        return [early, self.second(early).relu()]


class Flat(nn.Module):
    """As such networks are often written: with `view`, for one size, and giving a vector."""

    def __init__(self, architecture):
        super().__init__()
        self.conv, self.out = nn.Conv2d(3, 4, 8, 8), nn.Linear(4 * 4 * 4, 700)

    def forward(self, pictures):
        hidden = self.conv(pictures).relu()
        return self.out(hidden.view(hidden.size(0), -1))


@pytest.fixture(autouse=True)
def _register(forget_plugins):
    BACKBONES.register("two_stages")(TwoStages)
    BACKBONES.register("flat")(Flat)


def test_a_module_trains_with_its_own_settings_and_frozen_parameters(tmp_path, synthetic_table):
    own = {"backbone": "two_stages", "channels": 12, "weights": "pretrained", "frozen_stages": 1}
    own |= FINETUNE
    run = InlineRun(tmp_path, synthetic_table, rounds=1, warm_start_steps=60, **own).train()
    assert run.folder.rounds()[-1].val.balanced_accuracy > 0.7
    second_stage = slice(16 * 12 * 3 * 3)  # the weights that are trained come first
    assert (run.weights != run.start)[second_stage].mean() > 0.5
    run.coordinator.finish()
    backbone = read_model(tmp_path).network.backbone
    assert backbone.stage_widths == [12, 16] and backbone.takes_crops
    assert backbone.model.second.bias.tolist() == [0.25] * 16
    assert backbone.pixel_std.flatten().tolist() == [63.75] * 3
    assert load(tmp_path).predict(random_pictures(1), explain=True)[0].heat_map.shape == (15, 15)

    del BACKBONES._classes["two_stages"]
    with pytest.raises(InputError, match=r"needs a plug-in; .* backbone 'two_stages'"):
        load(tmp_path)


@pytest.mark.parametrize("frozen_stages", [0, 2])
def test_a_feature_vector_is_taken_whole(tmp_path, synthetic_table, caplog, frozen_stages):
    own = FINETUNE | {"backbone": "flat", "frozen_stages": frozen_stages, "rounds": 1}
    run = InlineRun(tmp_path, synthetic_table, **own).train()
    assert run.folder.rounds()[-1].steps
    assert ("Nothing in the backbone is trained" in caplog.text) == bool(frozen_stages)
    backbone, batch = (
        Backbone(Architecture(backbone="flat", image_size=32, canonical_pose=False)),
        Batch.of(random_pictures(3)),
    )
    normal = (batch.pictures - backbone.pixel_mean) / backbone.pixel_std
    torch.testing.assert_close(backbone(batch).features, backbone.model(normal.contiguous()))


def test_the_manuals_head_learns_on_the_manuals_backbone(tmp_path, synthetic_table):
    page = (CHECKOUT / "docs" / "extending.md").read_text().partition("## A head or a loss")[2]
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(example, {"__name__": __name__})
    own = {"method": "perceptron", "units": 16, "backbone": "small_cnn", "channels": 12}
    run = InlineRun(tmp_path, synthetic_table, rounds=1, warm_start_steps=60, **own).train()
    assert run.folder.rounds()[-1].val.balanced_accuracy > 0.7


@pytest.mark.parametrize("frozen", [True, False])
def test_a_modules_batch_norm_over_vectors_learns_unless_it_is_frozen(frozen):
    @BACKBONES.register("normed")
    class Normed(Flat):
        def __init__(self, architecture):
            super().__init__(architecture)
            self.out = nn.Sequential(self.out, nn.BatchNorm1d(700))

    recipe = Recipe(backbone="normed", image_size=32, frozen_stages=0, freeze_batch_norm=frozen)
    recipe = recipe.changed(**FINETUNE)
    network = Network(Backbone(recipe), TREE)
    running = FlatWeights(network, recipe).running
    assert running.stop - running.start == (0 if frozen else 2 * 700)
    assert network.backbone.model.out[1].weight.requires_grad is not frozen


def test_weights_come_from_the_modules_own_file(tmp_path):
    architecture, file = Architecture(backbone="two_stages"), tmp_path / "own.pt"
    torch.save((state := TwoStages(architecture).state_dict()), file)
    torch.testing.assert_close(Backbone(architecture, str(file)).model.state_dict(), state)
    with pytest.raises(InputError, match=r"does not fit two_stages: size mismatch for first"):
        Backbone(architecture.changed(channels=9), str(file))


@pytest.mark.parametrize(
    ("name", "forward", "said"),
    [
        ("tokens", lambda self, x: x.flatten(2), r"returned \[\(1, 3, 25600\)\]"),
        ("named", lambda self, x: {"last": x}, r"returned \['dict'\]"),
        ("small", Flat.forward, "set another image_size"),
        ("resnet18", Flat.forward, "another name"),
    ],
)
def test_a_module_that_cannot_serve_says_why(name, forward, said):
    BACKBONES.register(name)(type("Odd", (Flat,), {"forward": forward}))
    with pytest.raises(InputError, match=said):
        Backbone(Architecture(backbone=name, image_size=160))


@pytest.mark.long
@pytest.mark.parametrize("name", ["two_stages", "flat"])
def test_a_module_is_exported(name):
    model, pictures = untrained(backbone=name), random_pictures(5)
    (labels,) = onnxruntime.InferenceSession(to_onnx(model)).run(["label"], {"pictures": pictures})
    assert labels.tolist() == model.network(Batch.of(pictures)).logits.argmax(1).tolist()
