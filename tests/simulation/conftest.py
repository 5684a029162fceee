import pytest

from support import hyperderm, tiny_options

# SCAFFOLD with kept optimizers, a draw of sites and a plateau: every kind of state there is.
STATEFUL = tiny_options(
    rounds=4,
    strategy="scaffold",
    keep_optimizer=True,
    clients_per_round=3,
    schedule="plateau",
    decay_rounds=1,
)


@pytest.fixture(scope="package")
def stateful(synthetic_table):
    return ["simulate", synthetic_table, *STATEFUL]


@pytest.fixture(scope="package")
def undisturbed(tmp_path_factory, stateful):
    """The folder of a run by the real command, and what that printed."""
    out = tmp_path_factory.mktemp("undisturbed") / "run"
    return out, hyperderm(*stateful, "--out", out)
