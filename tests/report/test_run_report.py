import re
import shutil
import time
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from hyperderm.data import Sample
from hyperderm.data.manifest import read_manifest
from hyperderm.metrics.evaluation import evaluate
from hyperderm.metrics.scores import Scores
from hyperderm.network.geometry import ball_distances
from hyperderm.report import write_report, write_site_report
from hyperderm.report.flattening import flatten
from hyperderm.run.folder import RunFolder
from hyperderm.taxonomy import Taxonomy
from hyperderm_cli.main import app
from report.fabricated import fabricate, tree_of, untrained_model
from support import tiny


def page_of(run):
    write_report(run)
    return run.report.read_text()


def pictures(page):
    return set(re.findall('<figure id="(.*?)"', page))


def test_a_run_leaves_its_report_with_the_answer_first(finished_run):
    page, result = finished_run.report.read_text(), finished_run.result()
    answer = f"balanced accuracy of {result.test.balanced_accuracy:.3f}"
    assert page.index(answer) < page.index("<table") < page.index("<svg")
    assert {
        "curves",
        "confusion",
        "reliability",
        "referral",
        "distances",
        "prototypes",
    } == pictures(page)
    assert {path.stem for path in finished_run.figures.glob("*.svg")} == pictures(page)
    for words in ("research use only", "sensitivity", "Classes by site", "distortion is", "timm"):
        assert words in page
    assert "have 64 dimensions, and were placed in two" in page


def test_its_counts_are_the_true_ones(finished_run):
    result, samples = finished_run.result(), read_manifest(finished_run.manifest)
    confusion = np.array(result.confusion)
    assert confusion.trace() / confusion.sum() == pytest.approx(result.test.accuracy)
    tested = sum((s.site, s.split, s.label) == ("north", "test", "nv") for s in samples)
    right = round(result.sites["north"].recall["nv"] * tested)
    assert result.holdings["north"].test["nv"] == tested
    row = re.search('"row">nv</th>(.*?)</tr>', finished_run.report.read_text())[1]
    pooled, _, north, *_ = re.findall("<td.*?</td>", row)
    assert f"{confusion[0, 0]}/{confusion[0].sum()}<" in pooled
    assert f"{right}/{tested}<" in north


def test_it_holds_no_image_file_name_or_path(finished_run, synthetic_table):
    page = finished_run.report.read_text()
    assert not re.search("<img|<image|data:|synthetic_0|lesion_0|labels.csv", page)
    assert synthetic_table.parent.name not in page
    assert str(finished_run.path) not in page


def test_the_command_writes_the_same_report_again(finished_run, tmp_path):
    copy = RunFolder(shutil.copytree(finished_run.path, tmp_path / "copy"))
    for private in (copy.report, copy.manifest, copy.predictions):
        private.unlink()
    CliRunner().invoke(app, ["report", str(copy.path)], catch_exceptions=False)
    assert copy.report.read_text() == finished_run.report.read_text()


@pytest.mark.filterwarnings("error::UserWarning")
def test_names_stay_text_in_the_page_and_its_figures(tmp_path):
    names = ["<script>alert(1)</script>", r"$\nonsense{$", "黒色腫", "a&b"]
    tree = Taxonomy.from_paths(zip(["_hidden", "_hidden", "<i>", "<i>"], names, strict=True))
    run = fabricate(tmp_path, tree, ['"><img src=x>', "{{ 7 * 7 }}"])
    page = page_of(run)
    assert not re.search("<script|<img|<i>", page)
    assert "{{ 7 * 7 }}" in page
    drawn = set(ElementTree.parse(run.figures / "prototypes.svg").getroot().itertext())
    assert {*names, "_hidden", "<i>"} <= drawn


def test_a_real_federation_shows_nothing_by_class_and_site(tmp_path):
    run = fabricate(tmp_path, tree_of(7), ["a", "b"], method="linear")
    in_the_clear = {"a": Scores(accuracy=0.125, balanced_accuracy=0.25), "b": Scores()}
    run.write_result(run.result().model_copy(update={"holdings": {}, "sites": in_the_clear}))
    page = page_of(run)
    assert pictures(page) == {"curves", "confusion"}
    assert not re.search("Classes by site|Recall by class and site", page)
    assert "0.125" in page


@pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")
@pytest.mark.parametrize(
    ("classes", "given", "expected"),
    [
        (3, {"images": 0, "rounds": 0}, {"distances", "prototypes"}),
        (1, {"rounds": 0}, {"curves", "confusion"}),
        (2, {"images": 0, "method": "euclidean"}, {"curves", "distances", "prototypes"}),
        (3, {"images": 0, "rounds": 0, "curvature": 1e-4}, {"distances", "prototypes"}),
    ],
)
def test_what_is_undefined_is_left_out(tmp_path, classes, given, expected):
    page = page_of(fabricate(tmp_path, tree_of(classes), ["a"], **given))
    assert pictures(page) == expected
    assert not re.search(r"\b(None|nan)\b", page)


def test_114_classes_and_50_sites_are_quick(tmp_path):
    run = fabricate(tmp_path, tree_of(114), [f"clinic {n}" for n in range(50)], images=2000)
    started = time.process_time()
    page = page_of(run)
    assert time.process_time() - started < 10
    assert "The costliest confusions" in page
    assert len(page) < 8e6


@pytest.mark.parametrize("curvature", [0.3, 1])
def test_prototypes_that_lie_in_a_plane_keep_their_distances_in_the_disk(curvature):
    head = untrained_model(tree_of(7), tiny(curvature=curvature)).network.head
    assert flatten(head.class_prototypes()).error > 0.1
    plane = torch.linalg.qr(torch.randn(64, 2))[0].T
    head.prototypes.data = (0.4 * torch.randn(7, 2) + 0.3) @ plane
    flat = flatten(head.class_prototypes())
    drawn = ball_distances(*[torch.tensor(flat.points)] * 2, 1) / curvature**0.5
    true = head.class_prototypes().distances().detach().fill_diagonal_(0)
    assert drawn.numpy() == pytest.approx(true.numpy(), abs=0.01)
    assert flat.error < 0.01


@pytest.mark.parametrize("images", [0, 40])
def test_a_site_gets_a_report_on_its_own_images(tmp_path, images):
    tree = Taxonomy.from_paths([("benign", "nv"), ("malignant", "mel")])
    model, truths = untrained_model(tree, tiny(method="linear")), ["nv", "mel"] * (images // 2)
    samples = [Sample(tmp_path, name, f"{n}", "", "", "test", "") for n, name in enumerate(truths)]
    logits = np.tile(np.float32([1, 0]), (images, 1))
    answers = [(truth, "nv") for truth in truths]
    write_site_report(tmp_path, model, evaluate(model, samples, logits), answers)
    page = (tmp_path / "report.html").read_text()
    assert pictures(page) == ({"confusion", "reliability", "referral"} if images else set())
    assert ("<small>0/20</small>" if images else "no image to be tested on") in page
