import json
import subprocess
import sys
from collections import defaultdict
from typing import Literal, get_args, get_origin

import pytest

from hyperderm.errors import InputError
from hyperderm.plugins import HEADS, STRATEGIES, declared_by
from hyperderm.settings import Recipe, Settings, load_settings
from hyperderm.settings.loading import to_yaml
from hyperderm.settings.plugin_keys import keys_used_by
from support import CHECKOUT, hyperderm


def test_flags_win_over_set_which_wins_over_the_file(tmp_path):
    (file := tmp_path / "mine.yaml").write_text("lr: 1e-3\nseed: 1\nrounds: 1\nbatch_size: 5\n")
    settings = load_settings(file, ["seed=2", "rounds=2"], rounds=3, seed=None)
    assert (settings.lr, settings.batch_size, settings.seed, settings.rounds) == (0.001, 5, 2, 3)


def test_a_file_as_people_save_it(tmp_path):
    text = "\ufeffLR : 1E-4\r\nBatch-Size: '8'\r\nexclude_labels: [no, 007]\r\nwarm start: No\r\n"
    (file := tmp_path / "mine.yaml").write_text(text + "strategy: FedProx\r\n")
    assert load_settings(file) == Settings(
        lr=1e-4, batch_size=8, exclude_labels=["no", "007"], warm_start=False, strategy="fedprox"
    )


def test_paths_in_a_file_are_relative_to_it(tmp_path):
    (file := tmp_path / "mine.yaml").write_text("data: images\nweights: start.safetensors\n")
    settings = load_settings(file)
    assert settings.data == tmp_path / "images"
    assert settings.weights == str(tmp_path / "start.safetensors")


@pytest.mark.parametrize("key", ["data", "taxonomy", "weights"])
def test_a_linked_file_keeps_its_name_and_folder(tmp_path, key):
    """DVC, git-annex and the Hugging Face cache all keep files as links to nameless blobs."""
    (blob := tmp_path / "3fa9").touch()
    (link := tmp_path / "named.suffix").symlink_to(blob)
    assert str(getattr(load_settings(None, [f"{key}={link}"]), key)) == str(link)


@pytest.mark.parametrize(
    ("override", "value"),
    [
        ("image_size=75x100", (75, 100)),
        ("image_size=96", (96, 96)),
        ("rename_labels={mole: nv}", {"mole": "nv"}),
        ("exclude_labels=unknown", ["unknown"]),
        ("exclude_labels=[a, b]", ["a", "b"]),
        ("split_shares=8:1:1", (8, 1, 1)),
        ("clients_per_round=null", None),
    ],
)
def test_values_on_the_command_line(override, value):
    assert getattr(load_settings(None, [override]), override.split("=")[0]) == value


def test_one_entry_of_a_mapping_can_be_set():
    settings = load_settings(None, ["columns.label=Dx", "columns.image=File Name"])
    assert settings.columns == {"label": "Dx", "image": "File Name"}


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("curvatur=1", "did you mean 'curvature'"),
        ("gpu=1", r"unknown setting 'gpu'\.$"),
        ("lr=fast", "lr is 'fast'.*valid number"),
        ("lr=nan", "finite"),
        ("rounds=-1", "greater than or equal to 0"),
        ("strategy=fedsgd", "no strategy named 'fedsgd'"),
        ("lr", "expected key=value"),
    ],
)
def test_a_bad_setting_gets_its_cause(override, message):
    with pytest.raises(InputError, match=message):
        load_settings(None, [override])


def test_the_command_refuses_in_one_line_before_any_work(tmp_path):
    refusal = hyperderm("simulate", "--set", "round=3", status=2, cwd=tmp_path)
    assert refusal.stderr == "Error: unknown setting 'round'; did you mean 'rounds'?\n"
    assert not list(tmp_path.iterdir())


def test_help_and_settings_need_no_heavy_import():
    code = "import sys, hyperderm_cli.main, hyperderm.settings; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "flwr", "numpy", "matplotlib"} & set(loaded)


@pytest.mark.parametrize("preset", [None, "accurate", "yu2022", "hu2024"])
def test_saved_settings_load_the_same(tmp_path, preset):
    settings = load_settings(preset, ["rename_labels={'null': 'no', Né: '1e3'}"], data=tmp_path)
    (tmp_path / "config.yaml").write_text(to_yaml(settings))
    assert load_settings(tmp_path / "config.yaml") == settings


@pytest.mark.parametrize("backbone", ["hf-hub:timm/resnet18", "local-dir:x", "../resnet18"])
def test_a_recipe_cannot_name_a_download_or_a_path(backbone):
    with pytest.raises(ValueError, match="backbone"):
        Recipe(backbone=backbone)


def manual_row(key, group, *more):
    default = json.dumps(group().model_dump(mode="json").get(key)).strip('"')
    field = group.model_fields[key]
    meaning = " ".join(field.description.split())
    if get_origin(field.annotation) is Literal:
        meaning += " One of " + ", ".join(f"`{each}`" for each in get_args(field.annotation)) + "."
    for registry in (STRATEGIES, HEADS):
        if key == registry.setting:
            names = ", ".join(f"`{name}`" for name in sorted(registry.names()))
            meaning += f" One of {names}, or a [plug-in](extending.md)."
    return "| " + " | ".join([f"`{key}`", f"`{default}`", *more, meaning]) + " |"


def manual_rows():
    yield from (manual_row(key, Settings) for key in Settings.model_fields)
    for registry in (STRATEGIES, HEADS):
        users = defaultdict(list)
        for name in sorted(registry.names()):
            for key in keys_used_by(registry[name]):
                users[key].append(name)
        for key, names in sorted(users.items()):
            listed = ", ".join(f"`{name}`" for name in names)
            yield manual_row(key, declared_by(registry[names[0]]), listed)


def test_the_manual_gives_every_setting_as_the_code_does():
    manual = (CHECKOUT / "docs" / "settings.md").read_text().splitlines()
    assert {row for row in manual if row.startswith("| `")} == set(manual_rows())


def test_a_slip_is_refused_without_pytorch_and_no_plugins_key_is_taken_for_one():
    script = """
import sys
from hyperderm.errors import InputError
from hyperderm.plugins import REGISTRIES, declared_by
from hyperderm.settings import load_settings
try:
    load_settings(None, ["rouds=1"])
except InputError as error:
    print(error, "torch" in sys.modules)
for registry in REGISTRIES:
    for name in registry.names():
        load_settings(None, [f"{key}=null" for key in declared_by(registry[name]).model_fields])
"""
    said = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert said == "unknown setting 'rouds'; did you mean 'rounds'? False\n"
