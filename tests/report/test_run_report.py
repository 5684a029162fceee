import html
import re
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from hyperderm.data.manifest import read_manifest
from hyperderm.metrics.evaluation import evaluate
from hyperderm.network.geometry import ball_distances
from hyperderm.report import write_report, write_site_report
from hyperderm.report.flattening import flatten
from hyperderm.report.misses import Misses
from hyperderm.run.folder import RunFolder
from hyperderm.taxonomy import Taxonomy
from hyperderm_cli.main import app
from prediction.models import TREE, untrained
from report.fabricated import as_a_real_server_has_it, fabricate, sample, tree_of, untrained_model
from support import tiny


def page_of(run):
    write_report(run)
    return run.report.read_text()


def pictures(page):
    return set(re.findall('<figure id="(.*?)"', page))


def text_of(page):
    words = re.sub("<(svg|style).*?</\\1>|<[^>]*>", " ", page, flags=re.S)
    return html.unescape(" ".join(words.split()))


def two_clinics():
    """The screening clinic refers 4 of its 10 melanomas, and the hospital all 20."""
    sure, unsure = np.eye(5) * 9, [2, -9, 1.5, -9, -9]  # unsure: named a nevus, but referred
    cases = [
        *[("screening", "mel", sure[2])] * 4,
        *[("screening", "mel", sure[0])] * 5,
        *[("screening", "mel", sure[1])] * 1,
        *[("screening", "nv", sure[0])] * 30,
        *[("hospital", "mel", sure[2])] * 11,
        *[("hospital", "mel", unsure)] * 9,
        *[("hospital", "nv", unsure)] * 15,
        *[("hospital", "nv", sure[0])] * 10,
    ]
    samples = [sample(label, n, site) for n, (site, label, _) in enumerate(cases)]
    return samples, np.float32([logits for *_, logits in cases])


@pytest.fixture(scope="module")
def clinics(tmp_path_factory):
    path = tmp_path_factory.mktemp("clinics")
    run = fabricate(path, TREE, ["hospital", "screening"], answers=two_clinics(), rounds=40)
    write_report(run)
    return run


def test_it_leads_with_each_sites_rates_and_names_the_one_that_misses(clinics):
    opening = text_of(clinics.report.read_text()).partition("All sites together")[0]
    assert "referred between 40% and 100% of the malignant lesions" in opening
    assert "referred 40% of 10 malignant lesions (95% interval 12 to 74%) at screening" in opening
    assert "spared 40% of 25 other lesions (95% interval 21 to 61%) at hospital" in opening
    assert "hospital 45 test images 100% 20 of 20 83 to 100% 40% 10 of 25 21 to 61%" in opening
    assert "80%" not in opening


def test_it_says_which_melanomas_were_missed_and_why_recall_is_lower(clinics):
    text = text_of(clinics.report.read_text())
    assert "Melanoma: 6 of 30 lesions (20%) went unreferred" in text
    assert "took them for nevus (5), benign keratosis (1)" in text
    assert "Melanoma 20% 6 of 30 8 to 39% nevus (5), benign keratosis (1) screening (6)" in text
    assert "80% of the lesions were referred, and 50% of the images were named correctly" in text
    assert not re.search(r"\b(mel|nv|bkl|akiec|[Nn]ode)\b", text)


def test_a_release_that_kept_no_lesions_by_class_gets_shares_and_no_made_up_count(tmp_path):
    samples, logits = two_clinics()
    twice = samples * 2, np.concatenate([logits] * 2)
    run = fabricate(tmp_path, TREE, ["hospital", "screening"], answers=twice, method="linear")
    stored = run.result().model_dump_json(exclude={"trust": {"classes"}})
    run.result_file.write_text(stored)
    run.evaluation_file.unlink()
    text = text_of(page_of(run))
    assert "Melanoma: 20% of the lesions went unreferred" in text
    assert "30 of 60" in text and "12 of 60" not in text
    assert "hyperderm evaluate RUN" in text


def test_with_no_referral_flag_the_misnamed_melanomas_are_still_counted():
    card = untrained(fitted=False).card
    misses = Misses(card, [evaluate(card, *two_clinics())] * 2)
    assert misses.headline() == ["Melanoma: 30 of 60 images got another name."]
    [table] = misses.section().blocks
    assert table.rows[0].cells[1].text == "nevus (28), benign keratosis (2)"


def test_training_counts_and_the_chosen_round_are_told_as_such(clinics):
    page = clinics.report.read_text()
    assert "Site Training Validation Test hospital 135 45 45" in text_of(page)
    assert "round 30 of 40, which did best on the validation images" in page
    assert "Round 0 comes before" in page
    assert ">round 30, chosen<" in (clinics.figures / "curves.svg").read_text()


def test_a_real_server_gives_intervals_from_sums_and_nothing_by_class_and_site(clinics, tmp_path):
    run = as_a_real_server_has_it(RunFolder(shutil.copytree(clinics.path, tmp_path / "copy")))
    text = text_of(page_of(run))
    assert "referred 80% of 30 malignant lesions (95% interval 61 to 92%)" in text
    assert re.search(r"balanced accuracy of 0.750 \(95% interval 0.6\d+ to 0.8\d+\)", text)
    assert "Melanoma: 6 of 30 lesions" in text
    assert "a site's own can be far from them" in text and "screening 0.700 0.850" in text
    assert not re.search("Recall by class and site|Images by their use|took them for", text)


def test_a_run_leaves_its_report_with_the_answer_first(finished_run):
    page, result = finished_run.report.read_text(), finished_run.result()
    assert page.index("At each site") < page.index("<table") < page.index("<svg")
    assert f"balanced accuracy of {result.test.balanced_accuracy:.3f} (95% interval" in page
    assert {
        "curves",
        "confusion",
        "reliability",
        "referral",
        "distances",
        "prototypes",
    } == pictures(page)
    assert {path.stem for path in finished_run.figures.glob("*.svg")} == pictures(page)
    for words in ("research use only", "sensitivity", "Scores by class", "distortion is", "timm"):
        assert words in page
    assert "have 64 dimensions, and were placed in two" in page


def test_its_counts_are_the_true_ones(finished_run):
    result, samples = finished_run.result(), read_manifest(finished_run.manifest)
    confusion = np.array(result.confusion)
    assert confusion.trace() / confusion.sum() == pytest.approx(result.test.accuracy)
    tested = sum((s.site, s.split, s.label) == ("north", "test", "nv") for s in samples)
    right = round(result.sites["north"].recall["nv"] * tested)
    assert result.holdings["north"].test["nv"] == tested
    by_site = finished_run.report.read_text().partition("Recall by class and site")[2]
    _, north, *_ = re.findall("<td.*?</td>", re.search('"row">Nevus</th>(.*?)</tr>', by_site)[1])
    assert f"{right} of {tested}<" in north
    found = finished_run.evaluation()
    assert found.confusion == result.confusion
    assert found.by["site"]["north"].recall == result.sites["north"].recall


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
    drawn = "".join(ElementTree.parse(run.figures / "prototypes.svg").getroot().itertext())
    assert all(name in drawn for name in (*names, "hidden", "<i>"))


@pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")
@pytest.mark.parametrize(
    ("classes", "given", "expected"),
    [
        (3, {"images": 0, "rounds": 0}, {"distances", "prototypes"}),
        (1, {"rounds": 0}, {"curves", "confusion", "reliability"}),
        (2, {"images": 0, "method": "euclidean"}, {"curves", "distances", "prototypes"}),
        (3, {"images": 0, "rounds": 0, "curvature": 1e-4}, {"distances", "prototypes"}),
    ],
)
def test_what_is_undefined_is_left_out(tmp_path, classes, given, expected):
    page = page_of(fabricate(tmp_path, tree_of(classes), ["a"], **given))
    assert pictures(page) == expected
    assert not re.search(r"\b(None|nan)\b", page)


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
    model = untrained_model(tree, tiny(method="linear"))
    samples = [
        sample(("nv", "mel")[n % 2], n, sex=("female", "male")[n < 16]) for n in range(images)
    ]
    found = evaluate(model.card, samples, np.tile(np.float32([1, 0]), (images, 1)))
    write_site_report(tmp_path, model, found, unscored=0)
    page = (tmp_path / "report.html").read_text()
    assert pictures(page) == ({"confusion", "reliability", "referral"} if images else set())
    said = (
        ["referred 0% of 20 malignant", "Sex: male minus female"] if images else ["no image to be"]
    )
    assert all(words in text_of(page) for words in said)
    assert RunFolder(tmp_path).evaluation() == found
