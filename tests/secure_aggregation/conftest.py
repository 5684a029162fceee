import pytest

from secure_aggregation.rig import Toys


@pytest.fixture
def toys(tmp_path):
    return Toys(tmp_path)
