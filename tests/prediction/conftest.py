import pytest

from support import hyperderm


@pytest.fixture(scope="session")
def exported(calibrated_run, tmp_path_factory):
    out = tmp_path_factory.mktemp("exported") / "model.onnx"
    assert "Research use only" in hyperderm("export", calibrated_run.path, out).stderr
    return out
