"""What a real site gives from run to run."""

from collections import defaultdict

from hypothesis import given, settings
from hypothesis import strategies as st

from data.builders import sample
from hyperderm_client.contributions import Contributions


def patients(numbers, label="nv"):
    return [sample(n, label) for n in numbers]


def numbers(contributions, wanted):
    return {int(each.digest) for each in contributions.give(wanted, 5)}


def test_additions_wait_until_they_are_five_patients_of_a_class():
    site, first = Contributions(), patients(range(20)) + patients(range(20, 24), "mel")
    assert numbers(site, first) == set(range(20))
    one_patient = [sample(n, group="frequent visitor") for n in range(30, 40)]
    assert numbers(site, first + one_patient + patients([40, 41, 42])) == set(range(20))
    assert numbers(site, first + patients([24], "mel")) == set(range(25))


def test_a_removal_takes_effect_at_once_and_takes_four_others_with_it():
    site = Contributions()
    site.give(patients(range(30)), 5)
    left = numbers(site, patients(range(1, 30)))
    assert len(left) == 25 and 0 not in left
    assert numbers(site, patients(range(1, 30))) == left
    assert numbers(site, patients(range(30))) == set(range(30))  # a file that was only mislaid


def test_five_removals_take_nobody_else_and_a_class_may_be_renamed():
    site = Contributions()
    site.give(patients(range(30)), 5)
    assert numbers(site, patients(range(5, 30), "nevus")) == set(range(5, 30))


def test_a_second_file_of_the_same_bytes_is_not_given():
    site, first = Contributions(), patients(range(9))
    site.give(first, 5)
    assert site.give([*first, first[0]._replace(lesion="again")], 5) == first


RUN = st.dictionaries(st.integers(0, 79), st.sampled_from(["nv", "mel", None]), max_size=40)


@settings(max_examples=200)
@given(st.lists(st.tuples(RUN, st.integers(0, 80)), max_size=6))
def test_no_mix_of_any_runs_sums_holds_fewer_than_five_patients(runs):
    """Images that were in the same sums cannot be told apart by adding and subtracting those."""
    site, sums_of = Contributions(), defaultdict(set)
    for run, (changes, count) in enumerate(runs):
        labels = dict.fromkeys(range(count), "nv") | changes
        wanted = [sample(n, label, group=f"p{n % 50}") for n, label in labels.items() if label]
        taken = site.give(wanted, 5)
        assert set(taken) <= set(wanted)
        for each in taken:
            sums_of[each.digest, each.group].add((run, each.label))
    alike = defaultdict(set)
    for (_, patient), sums in sums_of.items():
        alike[frozenset(sums)].add(patient)
    assert all(len(each) >= 5 for each in alike.values())
