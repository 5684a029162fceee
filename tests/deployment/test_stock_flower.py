"""`flwr run` on a real `flower-superlink` and three real `flower-supernode`s."""

import pytest

from deployment.harness import PLANTED, assert_same_as_simulation, json_lines, write_site_tables
from deployment.stock import StockFlower
from hyperderm.run.folder import RunFolder
from support import TINY

SITES = ["a", "b", "c"]


@pytest.mark.long
def test_flwr_run_is_a_real_federation(tmp_path):
    data, out = tmp_path / "data", tmp_path / "run"
    write_site_tables(data, SITES)
    overrides = " ".join(f"{key}={value}" for key, value in (TINY | {"rounds": 1}).items())
    with StockFlower(tmp_path) as flower:
        flower.start_superlink(hidden=data)
        for name in SITES:
            flower.start_supernode(name, f'name="{name}" data="{data / name}.csv" cores=1')
        said = flower.run(f'out="{out}" set="{overrides}"')

    run = RunFolder(out)
    assert run.is_finished(), said
    assert run.job.settings.masking is True
    assert [record.sites for record in run.rounds()] == [SITES] * 2
    assert_same_as_simulation(run, data / "all.csv", tmp_path / "simulated")
    assert PLANTED not in said + flower.output("superlink")
    assert not run.manifest.exists()
    for name in SITES:
        state = tmp_path / name / "state" / "hyperderm" / name
        answers = [entry for entry in json_lines(state / "audit.jsonl") if "kind" in entry]
        assert {entry["masking"] for entry in answers} == {"mask"}
        assert (state / "runs" / run.job.name / "model.safetensors").exists()
