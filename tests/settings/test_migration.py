"""Settings files that name what has been folded away. tests/formats has the stored runs."""

import pytest

from hyperderm.errors import InputError
from hyperderm.settings import Settings, load_settings

USUAL = "freeze_depthwise: true\nwarm_up_steps: 8\ntrain_crop: 0.8\ncompress_updates: true\n"
PLAIN = "freeze_depthwise: false\nwarm_up_steps: 0\ntrain_crop: 1.0\ncompress_updates: true\n"


@pytest.mark.parametrize(
    ("text", "is_plain", "ignored"),
    [
        (USUAL, False, []),
        (PLAIN, True, []),
        ("Freeze Depthwise: No\nwarm_up_steps: 8\n", True, ["warm_up_steps=8"]),
        ("train_crop: 1\ncompress_updates: no\n", False, ["compress_updates=no", "train_crop=1"]),
    ],
)
def test_a_file_loads_and_is_told_of_what_is_lost(tmp_path, caplog, text, is_plain, ignored):
    (file := tmp_path / "alone.yaml").write_text(text)
    assert load_settings(file) == Settings(plain_training=is_plain)
    assert [each.split("ignoring ")[1].split(":")[0] for each in caplog.messages] == ignored


def test_a_stored_run_keeps_its_frozen_layers():
    stored = Settings.model_validate({"freeze_depthwise": False, "warm_up_steps": 0})
    assert (stored.plain_training, stored.freeze_depthwise) == (True, False)


def test_the_command_line_is_told_the_successor():
    with pytest.raises(InputError, match=r"train_crop is now part.*set plain_training=true"):
        load_settings(None, ["train_crop=1"])
    with pytest.raises(InputError, match=r"refit is gone.*leave it out$"):
        load_settings(None, ["refit=false"])
