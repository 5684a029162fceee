"""One tiny comparison of two sites with awkward names, one of which never sees a melanoma."""

import csv
import json
import re
import shutil
from statistics import fmean, stdev

import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score
from typer.testing import CliRunner

from hyperderm.data.manifest import read_manifest
from hyperderm.data.synthetic import write_synthetic
from hyperderm.errors import InputError
from hyperderm.metrics.bootstrap import weight_blocks
from hyperderm.run.own_models import read_own_models
from hyperderm_cli.main import app
from hyperderm_server.coordinator import Coordinator
from hyperderm_simulation import compare
from hyperderm_simulation.comparison.folder import ComparisonFolder
from report.looking import check_page
from support import CHECKOUT, TINY, tiny_options

RICH, POOR = "=1+1 <b>&$_%", "[poor]"
QUICK = {"rounds": 1, "warm_start_steps": 15, "cores": 1, "processes": 1, "keep_optimizer": False}
QUICK["own_models"] = True


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    path = write_synthetic(tmp_path_factory.mktemp("secret-folder"), 200, side=32)
    rows = read_csv(path)
    for number, row in enumerate(rows):
        row["site"] = POOR if number % 3 == 0 and row["label"] != "mel" else RICH
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return path


@pytest.fixture(scope="module")
def done(table, tmp_path_factory):
    return compare(table, out=tmp_path_factory.mktemp("comparison"), **TINY | QUICK)


@pytest.fixture
def copy(done, tmp_path):
    return ComparisonFolder(shutil.copytree(done.path, tmp_path / "copy"))


def run_of(done, kind, site=""):
    [arm] = [arm for arm in done.findings.best.arms if (arm.arm, arm.site) == (kind, site)]
    return arm, ComparisonFolder(done.path).run(arm.runs[0])


def balanced(rows, weights=None):
    truth, said = ([row[column] for row in rows] for column in ("truth", "label"))
    return balanced_accuracy_score(truth, said, sample_weight=weights)


def model_times(folder):
    return {path: path.stat().st_mtime_ns for path in folder.path.glob("runs/*/model.safetensors")}


def invoke(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_all_arms_share_the_split_and_the_baseline_keeps_its_optimizer(done):
    split = {sample.path: sample.split for sample in read_manifest(done.path / "images.csv")}
    for kind, site in [("centralized", ""), ("federated", ""), ("alone", POOR)]:
        _, run = run_of(done, kind, site)
        assert all(split[each.path] == each.split for each in read_manifest(run.manifest))
        assert run.job.settings.keep_optimizer == (kind != "federated")


def test_the_scores_and_costs_are_the_runs_own(done):
    arm, run = run_of(done, "federated")
    means, (first, second) = {k: each.mean for k, each in arm.figures.items()}, run.rounds()
    for key, value in run.result().test.model_dump(exclude={"n", "loss", "recall"}).items():
        assert means[key] == pytest.approx(value, abs=1e-4), key
    assert means["steps"] == second.steps > 0
    assert means["seconds"] == run.result().seconds
    assert means["seconds_per_step"] == pytest.approx(second.train_seconds / second.steps, 0.01)
    assert means["bytes_sent"] == 2 * (first.bytes_up_per_site + second.bytes_up_per_site)
    assert done.findings.best.mean("centralized", "bytes_sent") == 0


@pytest.mark.filterwarnings("ignore:y_pred contains classes")
def test_a_class_that_a_lone_site_lacks_counts_as_wrong(done):
    arm, run = run_of(done, "alone", POOR)
    rows = read_csv(run.predictions)
    assert len(rows) == done.findings.test_images > run.result().test.n
    assert arm.figures["balanced_accuracy"].mean == pytest.approx(balanced(rows))
    assert arm.figures["balanced_accuracy"].mean <= 6 / 7
    assert "never trained on" in run.report.read_text()

    own = [row for row in rows if row["site"] == POOR]
    federated = read_csv(run_of(done, "federated")[1].predictions)
    [site] = [site for site in done.findings.best.sites if site.site == POOR]
    assert (site.images, site.alone) == (len(own), pytest.approx(balanced(own)))
    assert site.federated == pytest.approx(balanced([r for r in federated if r["site"] == POOR]))


def test_the_difference_is_paired_over_lesions(done, copy):
    """With the lone site's answers in place of the centralized run's, the two surely differ."""
    central, lone = (run_of(done, *arm)[1] for arm in [("centralized",), ("alone", POOR)])
    shutil.copy(lone.predictions, copy.run(central.path.name).predictions)
    invoke("report", copy.path)
    [found] = json.loads(copy.json.read_text())["variants"]

    first = {r["image"]: r for r in read_csv(run_of(done, "federated")[1].predictions)}
    rows = read_csv(lone.predictions)
    gains = [(first[r["image"]]["label"] == r["truth"]) - (r["label"] == r["truth"]) for r in rows]
    [draws] = weight_blocks([r["lesion_id"] for r in rows])
    drawn = [np.average(gains, weights=weights) for weights in draws]
    gap = found["federated_minus_centralized"]["accuracy"]
    assert gap["value"] == pytest.approx(fmean(gains))
    assert gap["value"] > 0
    assert gap["interval"] == pytest.approx(np.quantile(drawn, (0.025, 0.975)))


def test_names_stay_text_in_every_table_and_no_path_is_told(done):
    rows = read_csv(done.csv)
    arms = ["centralized", "federated", *["alone"] * 2, *["fine_tuned"] * 2, "own", "alone_mean"]
    assert [row["arm"] for row in rows] == [*arms, "federated_minus_centralized"]
    assert float(rows[1]["macro_auc"]) == done.findings.best.mean("federated", "macro_auc")
    assert float(rows[-1]["accuracy_low"]) <= float(rows[-1]["accuracy_high"])
    assert rows[2]["site"] == read_csv(done.path / "comparison-sites.csv")[0]["site"] == f"'{RICH}"
    latex = (done.path / "comparison.tex").read_text()
    assert r"=1+1 \textless{}b\textgreater{}\&\$\_\% alone" in latex
    assert "\n{[}poor] alone" in latex
    page = done.report.read_text()
    assert "&lt;b&gt;&amp;$_% alone" in page
    assert page.index(done.answer) < page.index("<table") < page.index("<svg")
    for text in (page, latex, done.csv.read_text(), (done.path / "comparison.json").read_text()):
        assert not re.search("<b>.*</|secret-folder|synthetic_0|lesion_0", text.replace(RICH, ""))
    assert {"curves", "confusion"} <= {path.stem for path in (done.path / "figures").iterdir()}


@pytest.mark.filterwarnings("ignore:y_pred contains classes")
def test_own_models_stand_beside_fine_tuning_from_the_federated_model(done):
    federated, tuned = run_of(done, "federated")[1], run_of(done, "fine_tuned", POOR)[1]
    assert tuned.job.settings.start_from == federated.path
    assert tuned.result().test.n == done.findings.test_images  # it has kept the melanomas
    [site] = [each for each in done.findings.best.own_models if each.site == POOR]
    rows = [row for row in read_csv(tuned.predictions) if row["site"] == POOR]
    assert site.fine_tuned.second == pytest.approx(balanced(rows))
    own = read_own_models(federated)[POOR].test
    assert site.alone.first == pytest.approx(own.balanced_accuracy)
    table = read_csv(ComparisonFolder(done.path).own_models_csv)
    assert [row["against"] for row in table] == ["alone", "fine_tuned", "federated"] * 2


def test_the_page_gives_a_site_one_score_alone_and_that_on_its_own_images(done):
    page = done.report.read_text()
    scores, _, costs = page.partition("<h3>Cost</h3>")
    joining = scores.partition("Did joining beat")[2]
    for site in done.findings.best.sites:
        assert f"{site.alone:.3f}" in joining
    assert f"{POOR} alone" in costs
    assert not re.search(r"] alone|site alone", scores)


def test_the_page_reads_at_every_width_and_in_print(done, chromium, tmp_path):
    check_page(chromium, done.report, tmp_path)


def test_the_command_keeps_finished_runs_and_prints_the_table(table, copy):
    before = model_times(copy)
    printed = invoke("compare", table, "--out", copy.path, *tiny_options(**QUICK)).stdout
    assert model_times(copy) == before
    for words in ("Centralized", "Federated minus centralized", f"{POOR} alone", "Steps"):
        assert words in printed


def test_a_seed_is_added_later_and_an_interruption_loses_nothing(table, copy, monkeypatch):
    def interrupt(coordinator):
        raise KeyboardInterrupt

    before = model_times(copy)
    with monkeypatch.context() as patch:
        patch.setattr(Coordinator, "finish", interrupt)
        with pytest.raises(KeyboardInterrupt):
            compare(table, out=copy.path, seeds=2, centralized=False, alone=False, **TINY | QUICK)
    [stopped] = copy.path.glob("runs/*/checkpoint.safetensors")
    trained = (stopped.parent / "rounds.jsonl").read_text()
    with pytest.raises(InputError, match="hyperderm resume"):
        invoke("report", copy.path)

    invoke("resume", copy.path)
    assert (stopped.parent / "rounds.jsonl").read_text() == trained
    assert before.items() < model_times(copy).items()
    row, own = read_csv(copy.csv)
    assert (row["arm"], own["arm"], own["seeds"]) == ("federated", "own", "2")
    by_seed = [copy.run(p.name).result().test.hd3 for p in copy.path.glob("runs/federated-*")]
    assert float(row["hd@3"]) == pytest.approx(fmean(by_seed))
    assert float(row["hd@3_sd"]) == pytest.approx(stdev(by_seed))


def test_other_settings_other_data_and_a_second_writer_are_refused(table, copy):
    def again(**changes):
        compare(table, out=copy.path, **TINY | QUICK | changes)

    with pytest.raises(InputError, match=r"other settings \(rounds=1\)"):
        again(rounds=2)
    with pytest.raises(InputError, match="no --vary"):
        again(vary={"lr": [0.1, 0.2]})
    with copy.locked(), pytest.raises(InputError, match="another command"):
        again()
    original = table.read_text()
    table.write_text(original.replace(",nv,", ",bkl,", 1))
    try:
        with pytest.raises(InputError, match="have changed"):
            again()
    finally:
        table.write_text(original)


def test_variants_are_ranked_on_validation(table, tmp_path):
    vary = {"warm_start": [False, True], "image_size": [32, 48]}
    settings = TINY | QUICK | {"rounds": 0, "centralized": False, "alone": False}
    found = compare(table, out=tmp_path, vary=vary, **settings)
    variants = found.findings.variants
    on_validation = [each.mean("federated", "val_balanced_accuracy") for each in variants]
    assert on_validation == sorted(on_validation, reverse=True)
    assert len(variants) == 4
    assert found.answer.startswith("Of 4 variants, warm_start=true, image_size=")
    assert on_validation[1] > on_validation[2]


def test_the_python_example_of_the_docs_runs(table, copy, tmp_path, monkeypatch):
    [example] = re.findall("```python\n(.*?)```", (CHECKOUT / "docs/compare.md").read_text(), re.S)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").symlink_to(table.parent)
    (tmp_path / "runs").mkdir()
    copy.path.rename(tmp_path / "runs/cost")
    shutil.copy(tmp_path / "runs/cost/config.yaml", "settings.yaml")
    exec(example, names := {})
    assert names["run"].scores == run_of(names["comparison"], "federated")[1].result().test
    assert names["central"].scores == run_of(names["comparison"], "centralized")[1].result().test
    assert names["run"].model.is_file()
