"""A strategy of the user's own, and the example of one."""

import json
import os
import re
import runpy
import shutil
import subprocess
import sys

import numpy as np
import pytest
import yaml

from deployment.harness import Federation, wait_for
from hyperderm.errors import InputError, RunError
from hyperderm.plugins import STRATEGIES
from hyperderm.run.folder import RunFolder
from hyperderm.strategies import ServerState, Strategy
from hyperderm.wire.faults import Fault
from hyperderm.wire.packet import Packet, bundle, from_content, to_content
from hyperderm.wire.requests import Train
from hyperderm_server.deployment.jobs.submission import submit_run
from hyperderm_simulation import simulate
from hyperderm_simulation.preparation import prepare
from inline import InlineGrid, InlineRun
from processes import loopback_only, running
from support import CHECKOUT, TINY, hyperderm, tiny, tiny_options

EXAMPLES = CHECKOUT / "examples"
QUICK = {"rounds": 1, "warm_start": False}


@pytest.fixture
def median():
    runpy.run_path(str(EXAMPLES / "median.py"))


def test_the_example_takes_the_median_and_so_outvotes_a_wild_site(
    median, tmp_path, synthetic_table
):
    def east_goes_wild(site, request, answer):
        if (site, request["kind"]) != ("east", "train"):
            return answer
        return Packet(answer.header, answer.arrays | {"delta": 100 * answer.arrays["delta"]})

    changes = QUICK | {"strategy": "median", "median_step": 2, "tamper": east_goes_wild}
    run, deltas = InlineRun(tmp_path, synthetic_table, **changes).train(), {}
    for site, request, _, answer in run.traffic("train"):
        request = Train(**request)
        images = request.answer_schema(slice(0, 0), slice(0, 0)).unpack(answer.arrays)["images"]
        deltas[site] = request.decode_uploads(answer.arrays, images)["delta"]
    moved = (run.weights - run.start)[: len(deltas["east"])]
    np.testing.assert_allclose(moved, 2 * np.median(list(deltas.values()), axis=0), atol=1e-6)
    assert 0 < np.abs(moved).max() < np.abs(deltas["east"]).max() / 10


def test_secure_aggregation_refuses_it_before_there_is_a_folder(median, tmp_path, synthetic_table):
    with pytest.raises(InputError, match="median needs each site's own update"):
        simulate(synthetic_table, out=tmp_path / "run", strategy="median", masking=True, **TINY)
    assert not list(tmp_path.iterdir())


class Counting(Strategy):
    """Has an upload, a broadcast and a site's state of its own."""

    broadcasts, site_keeps = ("total",), ("rounds",)

    def upload(self, local, delta):
        local.kept["rounds"] += 1
        return {"tally": local.kept["rounds"] + local.received["total"]}

    def upload_bounds(self, lr, steps):
        return {"tally": 10}

    def server_step(self, state, updates):
        assert not updates.by_site
        return ServerState(state.parameters, {"total": updates.mean["tally"]})


def test_a_strategy_on_sums_works_under_secure_aggregation(tmp_path, synthetic_table):
    STRATEGIES.register("counting")(Counting)
    changes = {"strategy": "counting", "masking": True, "rounds": 3, "warm_start": False}
    run = InlineRun(tmp_path, synthetic_table, **changes).train()
    np.testing.assert_allclose(run.checkpoint.kept["total"], 1 + 2 + 3, atol=0.01)


def test_a_bad_step_never_reaches_the_checkpoint(tmp_path, synthetic_table):
    @STRATEGIES.register("bad")
    class Bad(Strategy):
        def server_step(self, state, updates):
            return ServerState(state.parameters * np.nan, {})

    run = InlineRun(tmp_path, synthetic_table, strategy="bad", **QUICK)
    with pytest.raises(RunError, match=r"the strategy bad must return \d+ finite parameters"):
        run.train()
    assert run.distance_moved == 0


@pytest.mark.long
def test_the_command_says_how_to_go_on_with_a_scripts_strategy(median, tmp_path, synthetic_table):
    prepare(RunFolder(tmp_path), tiny(data=synthetic_table, strategy="median"), "local")
    said = hyperderm("resume", tmp_path, status=2).stderr
    assert "'median'" in said and "hyperderm_simulation.resume(path)" in said


def test_the_log_says_when_an_upload_is_clipped(tmp_path, synthetic_table, caplog):
    @STRATEGIES.register("signs")
    class Signs(Strategy):
        def upload(self, local, delta):
            return {"delta": np.sign(delta)}

    clipped = InlineRun(tmp_path, synthetic_table, strategy="signs", **QUICK).train()
    assert f"{clipped.folder.rounds()[1].saturated} uploaded numbers were clipped" in caplog.text


@pytest.mark.parametrize("there", [{"strategy": "elsewhere"}, {"added_later": 1}])
def test_a_site_runs_only_what_it_has(tmp_path, synthetic_table, monkeypatch, there):
    run, answer = InlineRun(tmp_path, synthetic_table, **QUICK), InlineGrid._answer

    def from_another_install(grid, message):
        header, arrays = from_content(message.content)
        if header["site"] == "east":
            header["request"]["recipe"] |= there
            message.content = to_content(header, bundle(arrays))
        return answer(grid, message)

    monkeypatch.setattr(InlineGrid, "_answer", from_another_install)
    assert run.train().folder.rounds()[1].left_out == {"east": Fault.NO_PLUGIN.explanation}


def test_the_manuals_example_clips_each_sites_delta(tmp_path, synthetic_table):
    [code, *_] = re.findall(
        r"```python\n(.*?)```", (CHECKOUT / "docs/extending.md").read_text(), re.S
    )
    exec(code.split("comparison =")[0], {"__name__": "notebook"})
    run = InlineRun(tmp_path, synthetic_table, strategy="clipped", clip_norm=1e-3, **QUICK).train()
    assert 2e-4 < run.distance_moved < 1.1e-3


def outside(folder, *command, **options):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_class_that_cannot_be_imported_reaches_the_site_processes(tmp_path, synthetic_table):
    @STRATEGIES.register("still")
    class Still(Strategy):
        def upload(self, local, delta):
            return {"delta": 0 * delta}

    run = simulate(synthetic_table, out=tmp_path, strategy="still", processes=1, **TINY | QUICK)
    assert run.rounds[1].steps > 0 and run.rounds[1].val == run.rounds[0].val


@pytest.mark.long
def test_the_example_runs_as_a_script_outside_the_checkout(tmp_path, synthetic_table):
    shutil.copy(EXAMPLES / "median.py", tmp_path)
    (tmp_path / "tiny.yaml").write_text(yaml.safe_dump(TINY | {"rounds": 1, "processes": 1}))
    said = outside(tmp_path, sys.executable, "median.py", synthetic_table, "tiny.yaml")
    run = RunFolder.open(tmp_path / "runs" / "simulate-1")
    assert float(said.split()[2].rstrip(";")) > 0.7
    assert (run.job.settings.strategy, run.job.settings.median_step) == ("median", 1.5)
    assert len(run.rounds()[1].sites) == 4


NOTEBOOK = """
import hyperderm_simulation
from hyperderm.plugins import STRATEGIES, PluginSettings
from hyperderm.strategies import Strategy

@STRATEGIES.register("shrunk")
class Shrunk(Strategy):
    class Settings(PluginSettings):
        shrink: float = 1

    def upload(self, local, delta):
        return {"delta": self.Settings.of(self.recipe).shrink * delta}

    def server_step(self, state, updates):
        if interruptions:
            raise interruptions.pop()
        return super().server_step(state, updates)

interruptions = []
vary = {"shrink": [0, 1]}
hyperderm_simulation.compare(out="varied", vary=vary, alone=False, **settings)
interruptions = [KeyboardInterrupt]
try:
    hyperderm_simulation.simulate(out="stopped", **settings)
except KeyboardInterrupt:
    hyperderm_simulation.resume("stopped")
"""


@pytest.mark.long
def test_code_with_no_file_can_compare_and_resume(tmp_path, synthetic_table):
    settings = TINY | QUICK | {"data": str(synthetic_table), "strategy": "shrunk", "processes": 1}
    outside(tmp_path, sys.executable, "-", input=f"settings = {settings}{NOTEBOOK}")
    runs = [RunFolder(path) for path in sorted((tmp_path / "varied" / "runs").iterdir())]
    assert [run.job.centralized for run in runs] == [True, False, False]
    losses = {run.job.settings.shrink: [r.val.loss for r in run.rounds()] for run in runs[1:]}
    assert losses[0][0] == losses[0][1] == losses[1][0] != losses[1][1]
    assert [each.val.loss for each in RunFolder(tmp_path / "stopped").rounds()] == losses[1]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """An environment in which pip has installed a copy of the examples."""
    folder = tmp_path_factory.mktemp("installed")
    source, packages = shutil.copytree(EXAMPLES, folder / "source"), folder / "packages"
    outside(folder, sys.executable, "-m", "pip", "install", "--target", packages, source)
    paths = filter(None, [str(packages), os.environ.get("PYTHONPATH")])
    return {"PYTHONPATH": os.pathsep.join(paths)}


@pytest.mark.long
def test_the_installed_examples_run_on_ray(installed, tmp_path, synthetic_table, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", installed["PYTHONPATH"])
    chosen = tiny_options(strategy="median", method="focal", median_step=2, **QUICK)
    arguments = ("simulate", synthetic_table, *chosen, "--engine", "ray", "--out", tmp_path)
    with running(*arguments, before=loopback_only()) as ray:
        said = ray.communicate()[1]
    assert ray.returncode == 0, said
    assert len(RunFolder(tmp_path).rounds()[1].sites) == 4
    assert json.loads((tmp_path / "result.json").read_text())["left_out"] == {}


@pytest.mark.long
def test_real_sites_run_the_installed_example(median, installed, tmp_path, monkeypatch):
    with Federation(tmp_path, ["a", "b", "lacking"]) as federation:
        federation.start_site("lacking", "--set", "allow_unmasked=true")
        monkeypatch.setenv("PYTHONPATH", installed["PYTHONPATH"])
        federation.start_server()
        for name in "ab":
            federation.start_site(name, "--set", "allow_unmasked=true")
        settings, out = tiny(strategy="median", **QUICK), tmp_path / "run"
        wait_for(lambda: len(federation.control.online()) == 3)
        with pytest.raises(InputError, match="needs each site's own update"):
            submit_run(federation.control, settings, out, 60)
        assert not out.exists()
        run = submit_run(federation.control, settings.changed(masking=False), out, 60)
    assert run.rounds()[1].sites == ["a", "b"]
    assert run.result().left_out == {"lacking": Fault.NO_PLUGIN.explanation}
    assert "no strategy named 'median'" in federation.output("lacking")
