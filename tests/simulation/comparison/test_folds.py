"""Cross-validation by patient, and with each site left out."""

import csv
from collections import Counter

import pytest
from sklearn.metrics import balanced_accuracy_score

from data.builders import sample
from hyperderm.data.manifest import read_manifest
from hyperderm.data.splits.history import history_of
from hyperderm.errors import InputError
from hyperderm_simulation import compare
from hyperderm_simulation.comparison.folder import ComparisonFolder
from hyperderm_simulation.comparison.folds import folds_of
from hyperderm_simulation.comparison.plan import make_plan
from support import TINY, tiny

# Patients of two images. The first four were also seen at site z, and 20 have the rare class.
SAMPLES = [
    sample(
        n,
        "df" if n >= 460 else "nv",
        n // 2 + 1,
        "z" if n < 8 and n % 2 else "xyz"[n // 2 % 3],
        "test",
    )
    for n in range(500)
]
QUICK = TINY | {"rounds": 0, "warm_start_steps": 15, "cores": 1, "processes": 1}


def folds(samples=SAMPLES, **how):
    return folds_of(make_plan(tiny(), **how), tiny(), samples)


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("how", [{"folds": 5}, {"leave_site_out": True}])
def test_each_image_is_tested_once_and_never_beside_its_patient(how):
    tested = Counter(s.path for fold in folds(**how) for s in fold.samples if s.split == "test")
    assert tested == dict.fromkeys((s.path for s in SAMPLES), 1)
    for fold in folds(**how):
        placed = {(s.group, s.split) for s in fold.samples}
        assert len(placed) == len(dict(placed))
        assert {split for _, split in placed} == {"train", "val", "test"}


def test_folds_share_a_rare_class_evenly():
    for fold in folds(folds=5):
        assert sum(s.label == "df" and s.split == "test" for s in fold.samples) == 8


def test_a_site_that_is_left_out_is_all_the_test_and_no_more():
    for fold, site in zip(folds(leave_site_out=True), "xyz", strict=True):
        assert all((s.site == site) == (s.split == "test") for s in fold.samples)


def test_what_an_ancestor_trained_on_is_tested_in_no_fold():
    samples = [s._replace(split="train") if n < 100 else s for n, s in enumerate(SAMPLES)]
    assert {s.split for fold in folds(samples, folds=3) for s in fold.samples[:100]} == {"train"}
    with pytest.raises(InputError, match="not unseen"):
        folds(samples, leave_site_out=True)


@pytest.mark.parametrize(
    ("how", "said"),
    [
        ({"folds": 1}, "give 2 to 100"),
        ({"folds": 3, "leave_site_out": True}, "not both"),
        ({"folds": 6}, "only 5 patients"),
    ],
)
def test_folds_that_cannot_be_are_refused(how, said):
    with pytest.raises(InputError, match=said):
        folds(SAMPLES[:10], **how)


def test_scores_are_pooled_over_the_folds_and_given_within_each_site(synthetic_table, tmp_path):
    done = compare(synthetic_table, out=tmp_path, folds=2, centralized=False, alone=False, **QUICK)
    best, folder = done.findings.best, ComparisonFolder(tmp_path)
    runs = [folder.run(name) for name in best.arm("federated").runs]
    rows = [row for run in runs for row in read_csv(run.predictions)]
    assert len({row["image"] for row in rows}) == len(rows) == done.findings.test_images == 400
    assert "400 test images in 2 folds" in done.answer

    def balanced(rows):
        return balanced_accuracy_score(*([row[key] for row in rows] for key in ("truth", "label")))

    low, high = best.arm("federated").intervals["balanced_accuracy"]
    assert low < best.mean("federated") == pytest.approx(balanced(rows))
    assert best.mean("federated") <= high
    within = read_csv(folder.within_sites_csv)
    assert [each["site"] for each in within] == ["east", "north", "south", "west"]
    for each in within:
        own = [row for row in rows if row["site"] == each["site"]]
        assert float(each["balanced_accuracy"]) == pytest.approx(balanced(own))

    for run in runs:  # a later run that starts from a fold's model knows that fold's split
        remembered = history_of([run.path]).records
        assert all(remembered[s.digest].split == s.split for s in read_manifest(run.manifest))
    with pytest.raises(InputError, match="--folds 2"):
        compare(synthetic_table, out=tmp_path, folds=3, **QUICK)


def test_the_referral_rates_are_the_runs_own(synthetic_table, tmp_path):
    loose = QUICK | {"sensitivity": 0.6}
    done = compare(synthetic_table, out=tmp_path, leave_site_out=True, centralized=False, **loose)
    best, folder = done.findings.best, ComparisonFolder(tmp_path)
    assert "of unseen sites" in done.answer and not best.sites
    for name, site in zip(best.arm("federated").runs, best.within_sites, strict=True):
        own = folder.run(name).result().trust.referral
        assert site.urgent_lesions == own.urgent_lesions
        assert site.figures["sensitivity"].mean == pytest.approx(own.sensitivity)
        assert site.figures["specificity"].mean == pytest.approx(own.specificity)
