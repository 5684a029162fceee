import pytest
import timm

from hyperderm.settings import load_settings
from hyperderm_simulation.preparation import partition_data
from inline import InlineRun

NO_SHORTCUTS = {
    "warm_start": False,
    "frozen_stages": 0,
    "freeze_batch_norm": False,
    "adjust_logits": False,
    "resample_power": 0,
    "local_epochs": 1,
    "plain_training": True,
    "directions": 0,
    "canonical_pose": False,
    "site_blind": False,
    "keep_optimizer": False,
}
STATED = {
    "yu2022": {
        "image_size": (320, 320),
        "backbone_lr": 1e-5,
        "lr": 3e-4,
        "batch_size": 100,
        "dropout": 0,
    },
    "hu2024": {"image_size": (75, 100), "hidden_units": 512, "batch_size": 32, "clients": 4},
}


@pytest.mark.parametrize("preset", STATED)
def test_a_preset_has_its_papers_values_and_none_of_our_shortcuts(preset):
    expected = STATED[preset] | NO_SHORTCUTS
    assert load_settings(preset).model_dump(include=set(expected)) == expected


@pytest.mark.parametrize("preset", ["fast", "accurate", "finetune"])
def test_our_presets_name_backbones_that_have_published_weights(preset):
    settings = load_settings(preset)
    assert set(settings.backbone.split("+")) <= set(timm.list_pretrained())
    assert bool(settings.backbone_lr) == (preset == "finetune")


def one_round(folder, settings, centralized, every):
    partitioned = partition_data(settings)
    changes = settings.changed(rounds=1).model_dump()
    table, few = changes.pop("data"), partitioned._replace(samples=partitioned.samples[::every])
    run = InlineRun(folder, table, centralized=centralized, data=few, **changes).train()
    return run, run.folder.rounds()[1]


@pytest.mark.parametrize("centralized", [False, True])
@pytest.mark.parametrize("preset", STATED)
def test_a_preset_trains_every_layer_and_its_batch_norms(
    tmp_path, synthetic_table, preset, centralized
):
    small = ["backbone=test_resnet", "weights=random", "image_size=48x64", "batch_size=8"]
    small += ["images_per_class=20"] if preset == "hu2024" else []
    settings = load_settings(preset, small, data=synthetic_table)
    run, record = one_round(tmp_path, settings, centralized, every=2)

    assert (run.weights != run.start).mean() > 0.7
    assert len(record.sites) == (1 if centralized else 4)
    assert len(run.traffic("train")[0][3].arrays["statistics"]) > 1000  # running means, variances
    assert not run.traffic("survey")[0][2] and not run.traffic("scatter")


@pytest.mark.long
@pytest.mark.parametrize("preset", STATED)
def test_a_preset_trains_its_own_pretrained_network_on_real_images(tmp_path, real_data, preset):
    fewer = ["images_per_class=8"] if preset == "hu2024" else []
    settings = load_settings(preset, fewer, data=real_data / "isic9")
    _, record = one_round(tmp_path, settings, centralized=False, every=30)
    assert 0 < record.train.loss < 20
    assert record.saturated == 0
