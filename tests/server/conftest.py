from itertools import count

import pytest

from inline import InlineRun


@pytest.fixture(scope="module")
def begin(tmp_path_factory, synthetic_table):
    """Start a tiny run in this process."""
    folder, numbers = tmp_path_factory.mktemp("inline"), count()
    return lambda **changes: InlineRun(folder / str(next(numbers)), synthetic_table, **changes)
