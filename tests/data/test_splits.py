from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from data.builders import sample
from hyperderm.data.leaks import join_groups
from hyperderm.data.splits import fill_splits

SHARES = (7, 1, 2)
quick = settings(derandomize=True, deadline=None, max_examples=80, database=None)
ROWS = st.lists(
    st.tuples(st.sampled_from("abcd"), st.integers(1, 40), st.sampled_from("xyz")), max_size=80
)


@quick
@given(ROWS, st.integers(0, 9), st.randoms(use_true_random=False))
def test_any_split_keeps_groups_whole_trains_every_class_and_ignores_order(rows, seed, random):
    samples = [sample(n, *row) for n, row in enumerate(rows)]
    split = fill_splits(samples, SHARES, seed)
    assert [s._replace(split="train") for s in split] == samples
    assert len({(s.group, s.split) for s in split}) == len({s.group for s in samples})
    training = [s for s in split if s.split == "train"]
    assert {s.label for s in training} == {s.label for s in samples}
    assert {s.site for s in training} == {s.site for s in samples}
    random.shuffle(samples)
    assert set(fill_splits(samples, SHARES, seed)) == set(split)


@quick
@given(st.dictionaries(st.tuples(*map(st.sampled_from, ["abc", "xyz"])), st.integers(1, 60)))
def test_every_class_at_every_site_gets_its_share_to_within_two_images(sizes):
    strata = Counter(sizes).elements()
    samples = [sample(n, label, site=site) for n, (label, site) in enumerate(strata)]
    counts = Counter((s.label, s.site, s.split) for s in fill_splits(samples, SHARES, 0))
    for stratum, size in sizes.items():
        for split, share in [("train", 0.7), ("val", 0.1), ("test", 0.2)]:
            assert abs(counts[*stratum, split] - share * size) <= 2


@quick
@given(st.lists(st.sets(st.integers(0, 30), max_size=3), max_size=25))
def test_groups_are_exactly_the_connected_images(ties):
    groups = join_groups(ties, [f"{n:02}" for n in range(len(ties))])
    for image in range(len(ties)):
        reached = {image}
        for _ in ties:
            held = set().union(*(ties[n] for n in reached))
            reached |= {n for n, own in enumerate(ties) if own & held}
        assert {n for n, group in enumerate(groups) if group == groups[image]} == reached


def test_lesions_with_many_images_reach_the_test_split_as_often_as_others():
    samples = [sample(n, group=n // 4 + 1 if n < 2000 else None) for n in range(4000)]
    tested = [s for s in fill_splits(samples, SHARES, 0) if s.split == "test"]
    assert len(tested) == pytest.approx(800, abs=4)
    assert sum(not s.group.startswith("own") for s in tested) == pytest.approx(400, rel=0.2)


@pytest.mark.parametrize("seed", range(10))
def test_a_huge_group_goes_to_training(seed):
    samples = [sample(n, group="huge" if n < 60 else None) for n in range(100)]
    assert {s.split for s in fill_splits(samples, SHARES, seed) if s.group == "huge"} == {"train"}


def test_only_the_missing_split_is_carved_from_training():
    samples = [sample(n, split="train" if n < 80 else "test") for n in range(85)]
    split = fill_splits(samples, SHARES, 0)
    assert Counter(s.split for s in split) == {"train": 70, "val": 10, "test": 5}
    assert split[80:] == samples[80:]
    assert fill_splits(split, SHARES, 1) == split


def test_a_share_of_zero_gets_nothing():
    split = fill_splits([sample(n) for n in range(50)], (4, 1, 0), 0)
    assert Counter(s.split for s in split) == {"train": 40, "val": 10}
