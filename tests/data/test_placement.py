"""Which split an image is in, and that it stays there."""

from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from data.builders import sample
from hyperderm.data.splits.groups import Groups
from hyperderm.data.splits.history import History, Record
from hyperderm.data.splits.ids import Identity
from hyperderm.data.splits.placement import TIES_TWO_SPLITS, TRAINED_BEFORE, Placement

quick = settings(max_examples=150)
PATIENTS = st.none() | st.integers(0, 12)
IMAGES = st.dictionaries(
    st.integers(0, 50), st.tuples(st.sampled_from("abcd"), st.sampled_from("xyz"), PATIENTS)
)
TWINS = st.lists(st.tuples(*[st.integers(0, 50).map(str)] * 2), max_size=15)


def place(images, twins=(), history=None, shares=(7, 1, 2), seed=0, splits=None):
    """`images` gives each number a label, a site and a patient; `splits` is the data's own."""
    samples = {
        n: sample(n, label, site=site, split=(splits or {}).get(n, "train"))
        for n, (label, site, _) in images.items()
    }
    identities = {
        n: Identity() if patient is None else Identity(f"id{patient}", str(patient), is_long=True)
        for n, (_, _, patient) in images.items()
    }
    placement = Placement(samples, identities, twins, history or History())
    placement.for_training(shares, seed)
    return placement


def plain(numbers, patient=lambda n: None):
    return {n: ("nv", "", patient(n)) for n in numbers}


def splits_of(placement):
    return {n: each.split for n, each in placement.samples.items()}


@quick
@given(IMAGES, TWINS, st.integers(0, 9))
def test_a_first_run_keeps_all_together_trains_every_class_and_ignores_order(images, twins, seed):
    placement = place(images, twins, seed=seed)
    splits = splits_of(placement)
    assert splits.keys() == images.keys()
    by_patient = {(images[n][2], split) for n, split in splits.items() if images[n][2] is not None}
    assert len(by_patient) == len(dict(by_patient))
    for first, second in ((int(a), int(b)) for a, b in twins):
        assert first not in splits or splits.get(second, splits[first]) == splits[first]
    for field in (0, 1):
        trained = {images[n][field] for n in images if splits[n] == "train"}
        assert trained == {image[field] for image in images.values()}
    backwards = place(dict(reversed(images.items())), twins[::-1], seed=seed)
    assert backwards.samples == placement.samples


@quick
@given(IMAGES, TWINS, st.lists(st.tuples(st.sets(st.integers(0, 50)), st.integers(0, 3))))
def test_no_image_ever_moves_and_none_is_tested_beside_a_trained_twin(images, twins, runs):
    history, first_split = History(), {}
    for absent, seed in runs[:5]:
        present = {n: image for n, image in images.items() if n not in absent}
        placement = place(present, twins, history, seed=seed)
        assert placement.left_out.keys().isdisjoint(first_split)
        for n, split in splits_of(placement).items():
            assert first_split.setdefault(n, split) == split
        history = placement.history()
    ties = [(a, b) for a, b in twins if {int(a), int(b)} <= first_split.keys()]
    ties += [(str(n), f"id{images[n][2]}") for n in first_split if images[n][2] is not None]
    groups = Groups(ties)
    by_group = {(groups.of(str(n)), split) for n, split in first_split.items()}
    assert len(by_group) == len(dict(by_group))


@pytest.mark.parametrize("patient", [lambda n: None, lambda n: n % 150])
def test_even_with_no_history_more_images_move_none(patient):
    before, after = (splits_of(place(plain(range(count), patient))) for count in (300, 320))
    assert before.items() <= after.items()


def test_the_shares_hold_and_lesions_with_many_images_are_tested_as_often_as_others():
    splits = splits_of(place(plain(range(8000), lambda n: n // 4 if n < 4000 else None)))
    shares = {split: count / 8000 for split, count in Counter(splits.values()).items()}
    assert shares == pytest.approx({"train": 0.7, "val": 0.1, "test": 0.2}, abs=0.02)
    assert sum(splits[n] == "test" for n in range(4000)) == pytest.approx(800, rel=0.15)


def test_a_new_image_that_would_tie_two_splits_is_left_out():
    history = History({"1": Record("train", "id1"), "2": Record("test", "id2")})
    images = plain([1, 2, 3, 4, 5], {1: 1, 2: 2, 3: 1, 4: 2, 5: None}.get)
    placement = place(images, [("3", "2"), ("5", "2")], history)
    assert splits_of(placement) == {1: "train", 2: "test", 4: "test", 5: "test"}
    assert placement.left_out == {3: TIES_TWO_SPLITS}


def test_old_images_that_turn_out_to_share_a_patient_with_training_leave_the_test():
    history = History({"1": Record("train"), "2": Record("test")})
    assert place(plain([1, 2], lambda n: 7), history=history).left_out == {2: TRAINED_BEFORE}


def test_the_datas_own_split_cannot_test_what_was_trained_on_but_may_train_what_was_tested():
    history = History({"1": Record("train"), "2": Record("test"), "9": Record("train", "id9")})
    images = plain([1, 2, 3, 4, 5], {3: 9}.get)
    own = {1: "test", 3: "val", 4: "test", 5: "val"}
    placement = place(images, history=history, splits=own)
    assert splits_of(placement) == {2: "train", 4: "test", 5: "val"}
    assert placement.left_out == {1: TRAINED_BEFORE, 3: TRAINED_BEFORE}
    assert placement.history().records["2"].split == "train"


def test_patients_who_were_numbered_anew_are_not_taken_for_the_old_ones():
    first = place(plain(range(60), lambda n: n // 2))
    renumbered = plain(range(90), lambda n: 44 - n // 2 if n < 60 else n % 15)
    second = place(renumbered, history=first.history())
    assert not second.left_out
    assert splits_of(first).items() <= splits_of(second).items()


@quick
@given(st.lists(st.sets(st.sampled_from("abcdefghijklmnop"), min_size=1, max_size=3), max_size=12))
def test_groups_are_exactly_what_is_connected(ties):
    groups = Groups(ties)
    for names in ties:
        reached = set(names)
        for _ in ties:
            reached = reached.union(*(other for other in ties if other & reached))
        assert {groups.of(name) for name in names} == {min(reached)}


@pytest.mark.parametrize("seed", range(10))
def test_a_huge_group_goes_to_training(seed):
    splits = splits_of(place(plain(range(100), lambda n: 1 if n < 60 else None), seed=seed))
    assert {splits[n] for n in range(60)} == {"train"}


def test_only_the_missing_split_is_carved_from_training():
    splits = splits_of(place(plain(range(805)), splits=dict.fromkeys(range(800, 805), "test")))
    assert {n for n in splits if splits[n] == "test"} == set(range(800, 805))
    assert Counter(splits.values())["val"] == pytest.approx(100, abs=20)


def test_a_share_of_zero_gets_nothing():
    assert set(splits_of(place(plain(range(200)), shares=(4, 0, 1))).values()) == {"train", "test"}


def test_a_history_is_stored_whole_and_privately(tmp_path):
    history = History({"a": Record("val", "id1"), "b": Record("train")}, complete=False)
    history.write(tmp_path)
    assert History.read(tmp_path) == history
    assert [Path(file).stat().st_mode & 0o777 for file in tmp_path.iterdir()] == [0o600]
