from collections import Counter

import pytest

from data.builders import sample
from hyperderm.errors import InputError
from hyperderm.settings.schema import Settings
from hyperderm_simulation.partitions import assign_sites

SPLITS = ["train"] * 7 + ["val", "test", "test"]
SAMPLES = [
    sample(n, "abcd"[n // 2 % 4], group=n // 2 + 1, split=SPLITS[n // 8 % 10]) for n in range(2000)
]


def sizes(samples):
    return [count for _, count in sorted(Counter(s.site for s in samples).items())]


def commonest_class_share(samples):
    """Of each site's images, those of its commonest class, as a share of all."""
    counts = Counter((s.site, s.label) for s in samples)
    sites = {site for site, _ in counts}
    return sum(max(counts[site, label] for label in "abcd") for site in sites) / len(samples)


def test_named_sites_are_kept_unless_a_partition_is_chosen():
    named = [s._replace(site="clinic") for s in SAMPLES]
    assert assign_sites(named, Settings()) == named
    assert len(sizes(assign_sites(named, Settings(partition="equal")))) == 4
    with pytest.raises(InputError, match="needs a site column"):
        assign_sites(SAMPLES, Settings(partition="site"))


def test_equal_shares_in_every_split():
    partitioned = assign_sites(SAMPLES, Settings())
    assert sizes(s for s in partitioned if s.split == "train") == pytest.approx([350] * 4, abs=2)
    assert sizes(s for s in partitioned if s.split == "test") == pytest.approx([100] * 4, abs=2)
    assert commonest_class_share(partitioned) < 0.32


def test_size_skew_has_the_asked_ratio():
    largest, *_, smallest = sizes(assign_sites(SAMPLES, Settings(partition="size", size_ratio=8)))
    assert largest / smallest == pytest.approx(8, rel=0.05)


def test_a_smaller_alpha_skews_the_labels_more():
    def skew(alpha):
        settings = Settings(partition="dirichlet", dirichlet_alpha=alpha, clients=10)
        return commonest_class_share(assign_sites(SAMPLES, settings))

    assert skew(0.05) > 0.7 > 0.35 > skew(100)


@pytest.mark.parametrize("partition", ["equal", "dirichlet", "size"])
def test_a_hundred_sites_all_train_on_whole_groups_and_follow_the_split_seed(partition):
    settings = Settings(partition=partition, clients=100, dirichlet_alpha=0.01, size_ratio=1000)
    partitioned = assign_sites(SAMPLES, settings)
    assert [s._replace(site="") for s in partitioned] == SAMPLES
    assert len({s.site for s in partitioned if s.split == "train"}) == 100
    assert len({(s.group, s.site) for s in partitioned}) == 1000
    assert assign_sites(SAMPLES[::-1], settings.changed(seed=5)) == partitioned[::-1]
    assert assign_sites(SAMPLES, settings.changed(split_seed=1)) != partitioned


def test_more_sites_than_training_groups_is_an_error():
    with pytest.raises(InputError, match="clients=3 or fewer"):
        assign_sites([sample(n) for n in range(3)], Settings())
