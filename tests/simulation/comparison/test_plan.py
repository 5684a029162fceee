"""What a comparison would train, without training it."""

import subprocess
import sys
from collections import Counter

import pytest

from hyperderm.data import Frame, load_dataset
from hyperderm.errors import InputError
from hyperderm_simulation import compare
from hyperderm_simulation.comparison.arms import trials_of
from hyperderm_simulation.comparison.plan import make_plan, parse_vary
from support import TINY, tiny


@pytest.fixture(scope="module")
def trials(synthetic_table):
    samples = load_dataset(tiny(data=synthetic_table), Frame(32, 32)).samples

    def of(*varied, **settings):
        return trials_of(make_plan(tiny(**settings), map(parse_vary, varied)), samples)

    return of


def distinct_runs(trials):
    names = {(arm.kind, arm.run_name(0)) for trial in trials for arm in trial.arms}
    return Counter(kind for kind, _ in names)


@pytest.mark.parametrize(
    ("varied", "centralized", "federated", "alone"),
    [
        (["strategy=fedavg,fedprox,scaffold"], 1, 3, 4),
        (["partition=site,equal"], 1, 2, 8),
        (["curvature=0.1,1"], 2, 2, 8),
        (["method=linear,euclidean", "strategy=fedavg,fednova"], 2, 4, 8),
    ],
)
def test_nothing_is_trained_twice(trials, varied, centralized, federated, alone):
    expected = {"centralized": centralized, "federated": federated, "alone": alone}
    expected["fine_tuned"] = federated * 4
    assert distinct_runs(trials(*varied)) == expected


def test_another_partition_deals_again_on_the_same_split(trials):
    first, second = (trial.federated.samples for trial in trials("partition=site,dirichlet"))
    assert [(s.path, s.split) for s in first] == [(s.path, s.split) for s in second]
    assert {s.site for s in first}.isdisjoint(s.site for s in second)


def test_a_lone_site_learns_from_its_own_images_and_is_tested_on_all(trials):
    [trial] = trials()
    tested = [s for s in trial.federated.samples if s.split == "test"]
    for arm in trial.alone:
        assert {s.site for s in arm.samples if s.split != "test"} == {arm.site}
        assert [s for s in arm.samples if s.split == "test"] == tested


def test_baselines_make_as_many_passes_as_the_federation(trials):
    [trial] = trials(clients_per_round=1, local_epochs=2, images_per_class=1000)
    assert trial.federated.settings.local_epochs == 2
    assert {arm.settings.local_epochs for arm in (trial.centralized, *trial.alone)} == {0.5}
    shares = [arm.settings.images_per_class for arm in trial.alone]
    assert sum(shares) == pytest.approx(1000, abs=2)


def test_a_varied_path_is_not_named():
    plan = make_plan(tiny(), [parse_vary("weights=random,/clinic/secret.safetensors")])
    assert [each.name for each in plan.variants()] == ["weights=random", "weights=file 2"]


@pytest.mark.parametrize("option", ["method", "method=", "method=linear,,euclidean"])
def test_a_malformed_vary_shows_the_form(option):
    with pytest.raises(InputError, match="expected key=a,b,c"):
        parse_vary(option)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"vary": {"metod": ["linear"]}}, "did you mean 'method'"),
        ({"vary": {"curvature": [1, -1]}}, "curvature is '-1'"),
        ({"vary": {"curvature": [1, 1.0]}}, "each value once"),
        ({"vary": {"seed": [1, 2]}}, "--seeds"),
        ({"vary": {"split_seed": [1, 2]}}, "split"),
        ({"vary": {"backbone": ["test_resnet", "no_such_net"]}}, "no_such_net"),
        ({"vary": {"clients": [2, 3]}}, "partition the images alike"),
        ({"vary": {"clients": [2, 999]}, "partition": "equal"}, "999 sites"),
        ({"vary": {"lr": [0.1, 0.2]}, "split_shares": [8, 0, 2]}, "validation images"),
        ({"split_shares": [8, 2, 0]}, "test images"),
        ({"seeds": 0}, "1 or more"),
    ],
)
def test_bad_input_is_refused_before_any_work(synthetic_table, tmp_path, given, message):
    with pytest.raises(InputError, match=message):
        compare(synthetic_table, out=tmp_path / "out", **TINY | given)
    assert not (tmp_path / "out").exists()


def test_a_file_of_the_user_is_not_overwritten(synthetic_table, tmp_path):
    (tmp_path / "comparison.csv").write_text("mine")
    with pytest.raises(InputError, match="would be overwritten"):
        compare(synthetic_table, out=tmp_path, **TINY)


def test_the_package_imports_without_torch():
    cheap = "hyperderm_simulation.engines.local.forking"
    code = f"import sys, {cheap}; assert 'torch' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
