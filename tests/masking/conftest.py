import pytest

from masking.rig import Toys


@pytest.fixture
def toys(tmp_path):
    return Toys(tmp_path)
