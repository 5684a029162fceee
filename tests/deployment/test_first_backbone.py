"""Training alone starts from the weights that the federation started from, with no download."""

import pytest
import torch
from safetensors.torch import save_file

from hyperderm.calibration import Calibration
from hyperderm.network import Backbone, Network
from hyperderm.network.flat import Flat, FlatWeights, digest_of
from hyperderm.settings import Architecture, Machine, Recipe, load_settings
from hyperderm.taxonomy import Taxonomy
from hyperderm.wire.requests import Score, Survey
from hyperderm_client.deployment.archive import Archive
from hyperderm_client.deployment.site_file import SiteSettings
from hyperderm_client.loading import Loader

TREE, RUN = Taxonomy.from_paths("ab"), "0" * 16
# Each of timm's ways to give features: a wrapper, flattened layers, hooks, a class of its own.
FAMILIES = [
    *("test_vit", "test_convnext", "test_resnet", "test_efficientnet", "test_mambaout"),
    *("test_nfnet", "test_maxvit", "densenet121", "convit_tiny", "levit_128s"),
    "test_resnet+test_vit",
]


def assert_same(found, expected):
    torch.testing.assert_close(found.state_dict(), expected.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("name", "warm_start", "backbone_lr"),
    [*((name, True, 0) for name in FAMILIES), ("test_vit", False, 0), ("test_vit", False, 1e-4)],
)
def test_alone_yaml_loads_the_first_weights(tmp_path, name, warm_start, backbone_lr):
    recipe = Recipe(backbone=name, image_size=64, backbone_lr=backbone_lr, mixed_precision=False)
    first, archive = Backbone(recipe.only(Architecture)), Archive(tmp_path, SiteSettings(), None)
    fields = {"run": RUN, "recipe": recipe, "taxonomy": TREE, "sites": 3}

    def note(kind, fixed, arrays, **more):
        arrays |= (vectors := {name: each.read() for name, each in fixed.items()})
        request = kind(**fields, **more, fixed={k: digest_of(v) for k, v in vectors.items()})
        archive.note(request, arrays, Loader(tmp_path / "fixed", Machine(device="cpu")))

    note(Survey, {"backbone": Flat.of(first)} if warm_start else {}, {})
    fields |= {"class_counts": {"a": 1, "b": 1}, "calibration": Calibration(offsets=(0, 0))}
    flat = FlatWeights(Network(first, TREE), recipe)
    for number in (0, 1):
        note(Score, flat.fixed, {"weights": flat.read() + number}, round=number, split="val")

    alone = load_settings(archive.folder / "alone.yaml")
    assert_same(Backbone(alone.only(Architecture), alone.weights), first)


@pytest.mark.parametrize("name", ["test_vit", "test_convnext"])
def test_a_file_under_the_feature_extractors_key_names_loads(tmp_path, name):
    architecture, file = Architecture(backbone=name, image_size=64), tmp_path / "old.safetensors"
    first = Backbone(architecture)
    save_file({key: each.contiguous() for key, each in first.model.state_dict().items()}, file)
    assert_same(Backbone(architecture, str(file)), first)
