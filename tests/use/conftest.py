import csv

import pytest

from hyperderm_simulation.runs import start_run
from support import hyperderm, tiny


@pytest.fixture(scope="session")
def clinic_table(synthetic_table, tmp_path_factory):
    """The synthetic set with lesions of two images, a large validation split, and more columns."""
    with synthetic_table.open() as file:
        rows = sorted(csv.DictReader(file), key=lambda row: (row["site"], row["label"]))
    table = tmp_path_factory.mktemp("clinic") / "table.csv"
    with table.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["image", "label", "site", "lesion_id", "split", "Sex", "age"])
        for number, row in enumerate(rows):
            lesion, image = number * 2 // 3, synthetic_table.parent / row["image"]
            name = f"{row['site']}-{row['label']}-{lesion}"
            split = ("train", "val", "test")[lesion % 3]
            sex, age = ("female", "Male", "male ", "")[lesion % 4], 20 + lesion % 61
            writer.writerow([image, row["label"], row["site"], name, split, sex, age])
    return table


@pytest.fixture(scope="session")
def calibrated_run(clinic_table, tmp_path_factory):
    settings = tiny(data=clinic_table, rounds=0, processes=2)
    return start_run(settings, tmp_path_factory.mktemp("calibrated") / "run")


@pytest.fixture(scope="session")
def exported(calibrated_run, tmp_path_factory):
    out = tmp_path_factory.mktemp("exported") / "model.onnx"
    assert "Research use only" in hyperderm("export", calibrated_run.path, out).stderr
    return out
