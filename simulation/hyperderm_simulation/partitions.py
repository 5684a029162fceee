"""Partitioning data among simulated sites. A patient or a lesion stays at one site."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from hyperderm.data.sample import Sample, by_group
from hyperderm.data.sources.columns import naming_option
from hyperderm.data.splits.lots import lot_of
from hyperderm.errors import InputError
from hyperderm.settings.schema import Settings

Group = list[Sample]


def assign_sites(samples: Sequence[Sample], settings: Settings) -> list[Sample]:
    """The samples in the same order, each with its site."""
    has_sites = any(sample.site for sample in samples)
    if settings.partition == "site" and not has_sites:
        raise InputError(
            f"partition=site needs a site column; name it with {naming_option('site')}, "
            "or use partition=equal."
        )
    if has_sites and settings.partition in ("auto", "site"):
        return list(samples)
    groups = _shuffled_groups(samples, settings.split_seed)
    holdings = _share_out(groups, settings)
    _give_each_a_training_group(holdings)
    digits = len(str(settings.clients))
    site_of = {
        group[0].group: f"site-{number:0{digits}}"
        for number, held in enumerate(holdings, start=1)
        for group in held
    }
    return [sample._replace(site=site_of[sample.group]) for sample in samples]


def _shuffled_groups(samples: Sequence[Sample], seed: int) -> list[Group]:
    groups = by_group(samples)
    return [groups[name] for name in sorted(groups, key=lambda n: lot_of(n, f"partition {seed}"))]


def _share_out(groups: list[Group], settings: Settings) -> list[list[Group]]:
    """Share out each split by the same shares, so that a site is tested on what it trains on."""
    by_label = settings.partition == "dirichlet"
    piles: dict[tuple[str, str], list[Group]] = defaultdict(list)
    for group in groups:
        labels = Counter(sorted(sample.label for sample in group))
        piles[labels.most_common(1)[0][0] if by_label else "", group[0].split].append(group)
    rng = np.random.default_rng(settings.split_seed)
    shares = {label: _shares(settings, rng) for label in sorted({label for label, _ in piles})}
    holdings: list[list[Group]] = [[] for _ in range(settings.clients)]
    for (label, _), pile in piles.items():
        sizes = np.array([len(group) for group in pile])
        middles = (sizes.cumsum() - sizes / 2) / sizes.sum()
        for group, site in zip(pile, shares[label].cumsum().searchsorted(middles), strict=True):
            holdings[site].append(group)
    return holdings


def _shares(settings: Settings, rng: np.random.Generator) -> NDArray[np.float64]:
    if settings.partition == "dirichlet":
        return rng.dirichlet(np.full(settings.clients, settings.dirichlet_alpha))
    ratio = settings.size_ratio if settings.partition == "size" else 1
    sizes: NDArray[np.float64] = np.geomspace(1, 1 / ratio, settings.clients)
    return sizes / float(sizes.sum())


def _give_each_a_training_group(holdings: list[list[Group]]) -> None:
    """A site that the skew left with nothing to train on takes a group from the richest."""
    training = [[group for group in held if group[0].split == "train"] for held in holdings]
    if (available := sum(map(len, training))) < len(holdings):
        raise InputError(
            f"{len(holdings)} sites cannot share {available} training patients or lesions; "
            f"use --set clients={max(1, available)} or fewer."
        )
    for site, own in enumerate(training):
        if not own:
            richest = max(range(len(training)), key=lambda other: len(training[other]))
            own.append(training[richest].pop())
            holdings[richest].remove(own[0])
            holdings[site].append(own[0])
