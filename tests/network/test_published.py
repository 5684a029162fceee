"""A backbone from the hub or from a folder."""

import json
import os
import shutil

import pytest
import timm
import torch
from timm.models._hub import save_for_hf

import hyperderm
from hyperderm.errors import InputError
from hyperderm.network import Backbone
from hyperderm.network.backbone.published import published_weights
from hyperderm.run.folder import RunFolder
from hyperderm.settings import Architecture, Recipe, load_settings
from hyperderm.storage.model_file import read_model
from hyperderm_server.stages.warm_start import check_starting_point
from hyperderm_simulation.preparation import prepare
from hyperderm_simulation.runs import resume_run
from prediction.models import random_pictures
from support import tiny

NORMALIZATION = {"mean": (0.7, 0.5, 0.6), "std": (0.1, 0.2, 0.3)}


def publish(folder, name="test_resnet", **arguments):
    """As timm saves a fine-tuned classifier."""
    model = timm.create_model(name, pretrained_cfg_overlay=NORMALIZATION, **arguments)
    for parameter in model.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    save_for_hf(model, folder, model_args=arguments, safe_serialization=True)
    return model.eval()


def opened(backbone, **changes):
    settings = load_settings(backbone=backbone, canonical_pose=False, **changes).settled()
    return Backbone(settings.only(Architecture), published_weights(settings.backbone))


def assert_computes_like(backbone, model):
    pictures, config = torch.rand(2, 3, 64, 64), model.pretrained_cfg
    mean, std = (torch.tensor(config[key]).view(3, 1, 1) for key in ("mean", "std"))
    *_, expected = model.forward_intermediates((pictures - mean) / std, intermediates_only=True)
    found = backbone.maps(255 * pictures).stages[-1]
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("test_resnet", {"num_classes": 7, "act_layer": "gelu"}),
        ("test_vit", {"num_classes": 0, "depth": 4, "num_heads": 4, "img_size": 64}),
        # Fine-tuned from a model that has no classifier of its own.
        (
            "vit_small_patch14_dinov2",
            {"num_classes": 7, "depth": 3, "patch_size": 16, "img_size": 64},
        ),
        ("test_convnext", {"depths": [1, 1, 2, 1]}),
    ],
)
def test_a_folder_brings_its_weights_arguments_and_normalization(tmp_path, name, arguments):
    model = publish(tmp_path, name, **arguments)
    assert_computes_like(opened(tmp_path, image_size=64), model)


@pytest.mark.long
@pytest.mark.skipif(bool(os.environ.get("HF_HUB_OFFLINE")), reason="needs the hub")
def test_a_hub_name_gives_the_model_that_timm_would():
    name = "hf-hub:timm/resnet18.a1_in1k"
    backbone = opened(name)
    assert backbone.architecture.backbone == "resnet18"
    assert_computes_like(backbone, timm.create_model(name, pretrained=True).eval())


@pytest.mark.long
def test_once_a_run_has_its_folder_nothing_needs_or_names_the_source(tmp_path, synthetic_table):
    source = tmp_path / "secret-clinic"
    model, run = publish(source, act_layer="gelu"), RunFolder(tmp_path / "run")
    settings = tiny(data=synthetic_table, backbone=str(source), weights="pretrained", rounds=1)
    prepare(run, settings.changed(canonical_pose=False, processes=1), "local")
    shutil.rmtree(source)
    resume_run(run)

    assert_computes_like(read_model(run.model).network.backbone, model)
    assert hyperderm.load(run.path).predict(random_pictures(1))[0].label
    request = run.job.settings.only(Recipe).model_dump_json().encode()
    for sent in (request, run.model.read_bytes(), run.report.read_bytes()):
        assert b"secret-clinic" not in sent
    assert load_settings(run.config).backbone == str(source)
    assert not run.published_weights.exists()


@pytest.mark.parametrize("typed", ["./mine", "mine/", "local-dir:mine"])
def test_a_folder_is_relative_to_the_file_that_names_it(tmp_path, typed):
    (tmp_path / "settings.yaml").write_text(f"backbone: {typed}")
    assert load_settings(tmp_path / "settings.yaml").backbone == str(tmp_path / "mine")


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"architecture": None}, "timm lacks"),
        ({"model_args": {"checkpoint_path": "weights"}}, "'checkpoint_path' must describe"),
        ({"model_args": {"act_layer": "os.system"}}, "'act_layer' must describe"),
        ({"model_args": {"no_such_argument": 1}}, "no_such_argument"),
        ({"model_args": {"layers": [2, 2, 2, 2]}}, "lacks some of this model's layers"),
        ({"pretrained_cfg": {"mean": [0.5], "std": [0.5]}}, "mean in"),
    ],
)
def test_a_config_that_is_wrong_is_refused(tmp_path, change, said):
    publish(tmp_path)
    config = tmp_path / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | change))
    with pytest.raises(InputError, match=said):
        check_starting_point(load_settings(backbone=tmp_path))


def test_a_folder_that_holds_no_timm_model_says_what_it_lacks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    publish(folder := tmp_path / "mine")
    with pytest.raises(InputError, match=r"write the folder as \./mine"):
        check_starting_point(load_settings(backbone="mine"))
    settings = load_settings(backbone="./mine")
    for spoil, said in [
        ((folder / "model.safetensors").unlink, "holds no model.safetensors"),
        (lambda: (folder / "config.json").write_text('{"model_type": "vit"}'), "not timm's"),
        ((folder / "config.json").unlink, "Config file not found"),
    ]:
        spoil()
        with pytest.raises(InputError, match=said):
            check_starting_point(settings)


@pytest.mark.parametrize(
    "arguments", [{"pretrained": True}, {"a": {"pretrained_cfg": {}}}, {"a": ["/data/x"]}]
)
def test_a_request_or_a_model_file_cannot_name_a_download_or_a_path(arguments):
    config = {"architecture": "test_resnet", **NORMALIZATION}
    assert Recipe(backbone_config=config | {"model_args": {"a": ["x"]}})
    with pytest.raises(ValueError, match="plain words"):
        Recipe(backbone_config=config | {"model_args": arguments})


def test_another_backbone_never_takes_over_an_earlier_runs_config(tmp_path):
    publish(tmp_path / "first"), publish(tmp_path / "second", "test_vit")
    first = load_settings(backbone=tmp_path / "first").settled()
    second = first.changed(backbone=str(tmp_path / "second")).settled()
    assert second.only(Recipe).backbone == "test_vit"
    with pytest.raises(ValueError, match="another backbone"):
        first.changed(backbone="resnet18")
