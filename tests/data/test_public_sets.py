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
        assert counts[label, "val"] == pytest.approx(0.1 * size, abs=5)
        assert counts[label, "test"] == pytest.approx(0.2 * size, abs=5)

    benchmark = load(real_data / "ham10000-benchmark.csv")
    assert Counter(s.split for s in benchmark.samples) == {"train": 6953, "val": 1094, "test": 1968}

    truth = real_data / "tables/ISIC_2019_Training_GroundTruth.csv"
    isic = load(truth, images=real_data / "ham10000", max_left_out=0.61)
    assert (len(isic.samples), len(isic.left_out)) == (10_015, 25_331 - 10_015)
    assert len({s.label for s in isic.samples}) == 8
    assert len({s.lesion for s in isic.samples}) == 7470
    assert set(isic.column("sex")) == {"male", "female", ""}


def test_isic9_loses_its_conflicts_and_keeps_its_class_of_two(real_data):
    dataset = load(real_data / "isic9")
    assert len(dataset.left_out) == 2 * 155
    assert len({s.label for s in dataset.samples}) == 9
    assert {s.split for s in dataset.samples} == {"train", "val", "test"}
    assert sum(s.label == "sk" for s in dataset.samples) == 2
    assert len({(s.digest, s.split) for s in dataset.samples}) == 2200 - 155
    with pytest.raises(InputError, match="310 of 2,359"):
        load(real_data / "isic9", max_left_out=0.1)


def test_an_archive_export_fits_its_own_tree_the_whole_one_and_a_models(real_data):
    def counts(**options):
        return Counter(s.label for s in load(real_data / "isic-archive", **options).samples)

    expected = {"Nevus": 196, "Melanoma Invasive": 26, "Melanoma in situ": 18}
    assert counts() == counts(taxonomy=real_data / "taxonomies/isic-diagnoses.txt") == expected
    assert counts(tree=dermoscopy(), scoring=True) == {"nv": 196, "mel": 44}
