"""Models, checkpoints and every other stored file are read by this one code."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from pydantic import BaseModel
from safetensors.numpy import save

from hyperderm.errors import InputError
from hyperderm.storage.file_format import FileFormat


class Note(BaseModel):
    text: str


FORMAT = FileFormat("note", 1, Note)


class Trap:
    def __reduce__(self):
        return pytest.fail, ("loading ran code",)


def written(path, file_format=FORMAT):
    file_format.write(path, Note(text="kept"), {"numbers": np.arange(8, dtype=np.float32)})
    return path


@pytest.mark.parametrize(
    "spoil",
    [
        pytest.param(lambda content: b"", id="empty"),
        pytest.param(lambda content: content[:-1], id="cut off"),
        pytest.param(lambda content: content[:-1] + b"\xff", id="a changed number"),
        pytest.param(lambda content: content.replace(b"kept", b"kapt"), id="a changed description"),
        pytest.param(lambda content: save({"weight": np.zeros(2)}), id="another program's"),
        pytest.param(lambda content: pickle.dumps(Trap()), id="a pickle"),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, spoil):
    file = written(tmp_path / "file")
    assert FORMAT.read(file)[0].text == "kept"
    file.write_bytes(spoil(file.read_bytes()))
    with pytest.raises(InputError, match="is damaged, or is not a hyperderm note file"):
        FORMAT.read(file)


def test_a_newer_file_asks_for_an_upgrade(tmp_path):
    with pytest.raises(InputError, match=r"format version 2 .* up to 1; upgrade"):
        FORMAT.read(written(tmp_path / "file", replace(FORMAT, version=2)))


def test_a_file_of_another_kind_is_named(tmp_path):
    with pytest.raises(InputError, match="is a checkpoint file; a note file is needed"):
        FORMAT.read(written(tmp_path / "file", replace(FORMAT, name="checkpoint")))
