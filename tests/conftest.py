import csv
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

from hyperderm.system.offline import stay_offline

stay_offline()
os.environ.setdefault("OMP_NUM_THREADS", "1")  # tests run side by side, on tiny tensors
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HYPERDERM_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def bfloat16_cpu(monkeypatch):
    """A CPU without the instructions computes in bfloat16 too, only more slowly."""
    import torch

    capabilities = {**torch.cpu.get_capabilities(), "avx512_bf16": True}
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)


@pytest.fixture(scope="session")
def real_data():
    """The folder of real images and tables, which is not part of the project."""
    if not (folder := os.environ.get("HYPERDERM_TEST_DATA")):
        pytest.skip("set HYPERDERM_TEST_DATA to the folder of real data")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def synthetic_table(tmp_path_factory):
    from hyperderm.data.synthetic import write_synthetic

    return write_synthetic(tmp_path_factory.mktemp("synthetic"))


@pytest.fixture(scope="session")
def finished_run(tmp_path_factory, synthetic_table):
    """One tiny federated run for all tests that only read it."""
    from hyperderm_simulation.runs import start_run
    from support import tiny

    return start_run(tiny(data=synthetic_table), tmp_path_factory.mktemp("finished") / "run")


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
    from hyperderm_simulation.runs import start_run
    from support import tiny

    settings = tiny(data=clinic_table, rounds=0, processes=2, own_models=True)
    return start_run(settings, tmp_path_factory.mktemp("calibrated") / "run")


@pytest.fixture(scope="module")
def chromium():
    """Not for the whole session, as Playwright's event loop would be in other tests' way."""
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    no_calls_home = [
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-quic",
    ]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=no_calls_home)
