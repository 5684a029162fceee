"""A setting that cannot take effect says so, once, to the user who asked for it."""

import pytest

from hyperderm.run.folder import RunFolder
from hyperderm.settings import load_settings
from hyperderm.settings.effects import idle_settings, warn_of_idle
from hyperderm_simulation.preparation import prepare
from support import TINY


def warnings_of(caplog, settings, *variants):
    caplog.clear()
    warn_of_idle(settings, [idle_settings(settings.changed(**each)) for each in variants or [{}]])
    return caplog.messages


@pytest.mark.parametrize(
    ("setting", "idle_with", "at_work_with", "reason"),
    [
        ("proximal_mu=0.01", "", "strategy=fedprox", "with strategy=fedavg; it belongs to fedprox"),
        ("server_lr=2", "strategy=fednova", "strategy=fedadam", "belongs to fedadam, fedavgm"),
        ("curvature=1", "method=linear", "", "with method=linear"),
        ("curvature=1", "method=euclidean", "method=hyperbolic_flat", "with method=euclidean"),
        ("distortion_weight=2", "method=hyperbolic_flat", "method=euclidean", "hyperbolic_flat"),
        ("soft_label_beta=2", "", "method=soft_labels", "it belongs to soft_labels"),
        ("momentum=0.9", "", "optimizer=sgd", "without optimizer=sgd"),
        ("decay_rounds=2", "", "schedule=plateau", "without schedule=step"),
        ("dirichlet_alpha=1", "", "partition=dirichlet", "without partition=dirichlet"),
        ("frozen_stages=1", "", "backbone_lr=1e-4", "with backbone_lr=0"),
        ("batch_size=8", "", "local_steps=null", "with a frozen backbone"),
        ("local_steps=4", "backbone_lr=1e-4", "", "with a backbone_lr above 0"),
        ("dropout=0.3", "", "directions=0", "without directions=0"),
    ],
)
def test_the_warning_names_the_reason(caplog, setting, idle_with, at_work_with, reason):
    [warning] = warnings_of(caplog, load_settings(None, [setting, *idle_with.split()]))
    assert warning.startswith(f"The setting {setting.split('=')[0]} has no effect")
    assert reason in warning
    assert not warnings_of(caplog, load_settings(None, [setting, *at_work_with.split()]))


def test_a_comparison_warns_only_if_no_variant_can_use_it(caplog):
    settings = load_settings(proximal_mu=1)
    assert not warnings_of(caplog, settings, {"strategy": "fedavg"}, {"strategy": "fedprox"})
    assert warnings_of(caplog, settings, {"strategy": "fedavg"}, {"strategy": "fednova"})
    assert warnings_of(caplog, load_settings().asked_for({"momentum"}), {"momentum": 0.5})


@pytest.mark.parametrize("preset", ["fast", "accurate", "finetune", "yu2022", "hu2024"])
def test_a_preset_is_not_the_users_mistake(caplog, preset):
    assert not warnings_of(caplog, load_settings(preset, method="soft_labels"))


@pytest.mark.parametrize("centralized", [False, True])
def test_a_runs_config_is_quiet_until_it_is_edited(caplog, tmp_path, synthetic_table, centralized):
    def warned(name, settings):
        caplog.clear()
        prepare(RunFolder(tmp_path / name), settings, "local", centralized=centralized)
        return {each.split()[2] for each in caplog.messages if "has no effect" in each}

    idle = {"method": "linear", "curvature": 1, "momentum": 0.5, "clients": 9}
    settings = load_settings(data=synthetic_table, strategy="fedprox", **idle, **TINY)
    expected = {"curvature", "momentum", "clients"} | ({"strategy"} if centralized else set())
    assert warned("first", settings) == expected
    config = tmp_path / "first" / "config.yaml"
    assert not warned("again", load_settings(config))
    assert not warned("changed", load_settings(config, strategy=None, optimizer="sgd"))
    config.write_text(config.read_text().replace("momentum: 0.0", "momentum: 0.9"))
    assert warned("edited", load_settings(config)) == {"momentum"}
