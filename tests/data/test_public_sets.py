from collections import Counter

import pytest

from data.builders import load
from hyperderm.errors import InputError
from hyperderm.taxonomy import dermoscopy


def test_ham10000_and_the_tables_that_share_its_images(real_data):
    samples = load(real_data / "ham10000").samples
    assert len(samples) == 10_015
    assert len({(s.lesion, s.split) for s in samples}) == 7470
    assert len({s.site for s in samples}) == 4
    counts = Counter((s.label, s.split) for s in samples)
    for label, size in Counter(s.label for s in samples).items():
        by_chance = 2 * size**0.5  # about four standard deviations, as whole lesions are drawn
        assert counts[label, "val"] == pytest.approx(0.1 * size, abs=by_chance)
        assert counts[label, "test"] == pytest.approx(0.2 * size, abs=by_chance)

    benchmark = load(real_data / "ham10000-benchmark.csv")
    assert sum(s.split == "test" for s in benchmark.samples) == 1968
    assert len(benchmark.samples) + len(benchmark.left_out) == 10_015
    assert 5 <= len(benchmark.left_out) < 100  # twins with two lesion ids, across the split
    assert all("to mend a leak" in item.reason for item in benchmark.left_out)

    truth = real_data / "tables/ISIC_2019_Training_GroundTruth.csv"
    isic = load(truth, images=real_data / "ham10000", max_left_out=0.61)
    assert (len(isic.samples), len(isic.left_out)) == (10_015, 25_331 - 10_015)
    assert len({s.label for s in isic.samples}) == 8
    assert len({s.lesion for s in isic.samples}) == 7470
    assert set(isic.column("sex")) == {"male", "female", ""}


def test_isic9_loses_its_conflicts_and_keeps_its_class_of_two(real_data):
    dataset = load(real_data / "isic9")
    conflicts = [item for item in dataset.left_out if "is labelled" in item.reason]
    assert len(conflicts) == 2 * 155 + 1  # one of them has a third file
    assert all("to mend a leak" in item.reason for item in {*dataset.left_out} - {*conflicts})
    assert len({s.label for s in dataset.samples}) == 9
    assert {s.split for s in dataset.samples} == {"train", "val", "test"}
    assert sum(s.label == "sk" for s in dataset.samples) == 2
    assert len({(s.digest, s.split) for s in dataset.samples}) == len(
        {s.digest for s in dataset.samples}
    )
    with pytest.raises(InputError, match="311 of 2,3"):
        load(real_data / "isic9", max_left_out=0.1)


def test_an_archive_export_fits_its_own_tree_the_whole_one_and_a_models(real_data):
    def counts(**options):
        return Counter(s.label for s in load(real_data / "isic-archive", **options).samples)

    expected = {"Nevus": 196, "Melanoma Invasive": 26, "Melanoma in situ": 18}
    assert counts() == counts(taxonomy=real_data / "taxonomies/isic-diagnoses.txt") == expected
    assert counts(tree=dermoscopy(), scoring=True) == {"nv": 196, "mel": 44}
