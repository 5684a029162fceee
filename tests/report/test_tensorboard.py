import sys

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from hyperderm.errors import InputError
from hyperderm_server.rounds.tensorboard import curve_writer
from hyperderm_simulation import train
from report.fabricated import fabricate, tree_of
from support import TINY


def curve(folder, name):
    return {e.step: e.value for e in EventAccumulator(str(folder)).Reload().Scalars(name)}


def test_a_run_writes_its_curves(synthetic_table, tmp_path):
    settings = TINY | {"rounds": 1, "warm_start": False, "cores": 1}
    run = train(synthetic_table, out=tmp_path, tensorboard=True, **settings)
    losses = {record.round: record.val.loss for record in run.rounds}
    assert curve(tmp_path / "tensorboard", "val/loss") == pytest.approx(losses)
    assert list(curve(tmp_path / "tensorboard", "train/accuracy")) == [1]


def test_a_resumed_run_has_each_round_once(tmp_path):
    run = fabricate(tmp_path, tree_of(3), ["a"], tensorboard=True)
    for _ in range(2):
        with curve_writer(run):
            pass
    events = EventAccumulator(str(run.tensorboard)).Reload().Scalars("val/loss")
    assert [event.step for event in events] == [0, 1, 2]


def test_a_missing_package_is_refused_before_the_data_is_read(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboard", None)
    with pytest.raises(InputError, match=r"pip install '\.\[tensorboard\]'"):
        train(tmp_path / "no-such-data", out=tmp_path / "run", tensorboard=True, **TINY)
    assert not (tmp_path / "run").exists()
