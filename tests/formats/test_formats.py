"""Each archive is a tiny run as one format version stored it. Add archives; never change one."""

import tarfile
from pathlib import Path

import numpy as np
import pytest

import hyperderm
from hyperderm.settings import load_settings
from hyperderm_client.memory import SiteMemory
from hyperderm_server.checkpoint import Checkpoint
from hyperderm_server.run_folder import RunFolder


@pytest.fixture(scope="module", params=["version-1"])
def stored(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    with tarfile.open(Path(__file__).with_name(f"{request.param}.tar.xz")) as archive:
        for member in archive:
            (folder / member.name).write_bytes(archive.extractfile(member).read())
    return RunFolder.open(folder)


def test_a_stored_model_gives_the_answer_that_it_gave(stored):
    picture = (np.arange(32 * 32 * 3) % 251).astype(np.uint8).reshape(32, 32, 3)
    [answer] = hyperderm.load(stored.model, device="cpu").predict(picture)
    assert answer.differential == ("vasc", "akiec", "df")
    assert answer.probabilities["vasc"] == pytest.approx(0.4604, abs=1e-3)
    assert answer.p_malignant == pytest.approx(0.5319, abs=1e-3)


def test_a_stored_checkpoint_and_site_state_open(stored):
    checkpoint = Checkpoint.read(stored.checkpoint)
    assert (checkpoint.standing.next_round, checkpoint.standing.class_counts["nv"]) == (2, 84)
    assert checkpoint.memory["velocity"].any()
    assert SiteMemory(stored.path, 1).recall()["optimizer.0.step"] >= 1


def test_a_stored_runs_settings_and_records_open(stored):
    assert stored.job.settings == load_settings(stored.config)
    assert (stored.job.settings.strategy, stored.job.settings.dimension) == ("fedavgm", 4)
    assert [record.round for record in stored.rounds()] == [0, 1]
    assert stored.result().test.accuracy == 0.8875
