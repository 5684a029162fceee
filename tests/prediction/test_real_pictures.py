import csv

import numpy as np
import pytest

import hyperderm
from hyperderm.settings import Settings
from hyperderm_simulation.runs import start_run
from prediction.strangers import strangers


@pytest.mark.long
def test_a_pretrained_model_knows_dermoscopy_from_other_pictures(real_data, tmp_path):
    folder = real_data / "benchmark"
    with (folder / "labels.csv").open() as file:
        rows = [(folder / r["image"], r["label"], r["split"]) for r in csv.DictReader(file)]
    table = tmp_path / "table.csv"
    with table.open("w", newline="") as file:
        csv.writer(file).writerows([("image", "label", "split"), *rows[::10]])
    run = start_run(Settings(data=table, rounds=0, processes=1), tmp_path / "run")
    model = hyperderm.load(run.path)
    assert all(each.unfamiliar for each in model.predict(strangers().values()))
    assert np.mean([each.unfamiliar for each in model.predict(real_data / "isic-archive")]) < 0.05
