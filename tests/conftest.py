import os
from pathlib import Path

import pytest
from hypothesis import settings

from hyperderm.offline import stay_offline

stay_offline()
os.environ.setdefault("OMP_NUM_THREADS", "1")  # tests run side by side, on tiny tensors
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HYPERDERM_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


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
