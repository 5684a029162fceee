"""Cross-validation: several splits of the same images, in which each is tested once.

Images come marked `test`, or `train` if a model that the runs start from was trained on them.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hyperderm.data.sample import Sample, by_group
from hyperderm.data.splits.lots import Entrant, draw_splits, lot_of
from hyperderm.errors import InputError
from hyperderm.settings import Settings
from hyperderm_simulation.comparison.plan import Plan
from hyperderm_simulation.partitions import assign_sites


class Fold(NamedTuple):
    name: str
    """Empty for the data's one split."""
    samples: list[Sample]


def folds_of(plan: Plan, settings: Settings, samples: Sequence[Sample]) -> list[Fold]:
    """Each with its images assigned to sites, which are the same in all folds."""
    if not plan.cross_validates:
        return [Fold("", assign_sites(samples, settings))]
    partitioned = assign_sites([sample._replace(split="train") for sample in samples], settings)
    samples = [s._replace(site=its.site) for s, its in zip(samples, partitioned, strict=True)]
    testable = [sample for sample in samples if sample.split == "test"]
    tests = _stratified(testable, plan.folds, settings) if plan.folds else _by_site(samples)
    return [Fold(name, _split(samples, tested, settings)) for name, tested in tests]


def _stratified(
    samples: Sequence[Sample], count: int, settings: Settings
) -> Iterator[tuple[str, set[Sample]]]:
    """Each group goes where its class, at its site, is rarest so far. Rare classes go first."""
    sizes, groups = Counter(sample.label for sample in samples), by_group(samples)
    if len(groups) < count:
        raise InputError(f"--folds {count}: only {len(groups)} patients or lesions can be tested")

    def rarest(group: list[Sample]) -> tuple[int, str, str]:
        return min((sizes[sample.label], sample.label, sample.site) for sample in group)

    def turn(group: list[Sample]) -> tuple[object, ...]:
        return *rarest(group), -len(group), lot_of(group[0].group, f"folds {settings.split_seed}")

    folds: list[set[Sample]] = [set() for _ in range(count)]
    held: Counter[tuple[object, ...]] = Counter()
    for group in sorted(groups.values(), key=turn):
        _, label, site = rarest(group)
        *_, n = min((held[n, label, site], held[n, label], len(folds[n]), n) for n in range(count))
        folds[n].update(group)
        held.update(key for s in group for key in ((n, s.label, s.site), (n, s.label)))
    return ((f"fold {n} of {count}", fold) for n, fold in enumerate(folds, start=1))


def _by_site(samples: Sequence[Sample]) -> Iterator[tuple[str, set[Sample]]]:
    sites = sorted({sample.site for sample in samples})
    if len(sites) < 2:
        raise InputError("--leave-site-out needs two sites or more, and the data has one")
    if any(sample.split == "train" for sample in samples):
        raise InputError(
            "--leave-site-out: the model in start_from was trained on some of these images, "
            "so their sites are not unseen; start from another, or use --folds"
        )
    return ((f"without {site}", {s for s in samples if s.site == site}) for site in sites)


def _split(samples: Sequence[Sample], tested: set[Sample], settings: Settings) -> list[Sample]:
    """The rest is for training and validation, less other sites' images of a tested patient."""
    tested_groups = {sample.group for sample in tested}
    free = by_group([s for s in samples if s.split == "test" and s.group not in tested_groups])
    train, val, _ = settings.split_shares
    drawn = draw_splits(
        [Entrant(*each) for each in free.items()],
        [sample for sample in samples if sample.split == "train"],
        {"train": train, "val": val},
        settings.split_seed,
    )
    splits = dict(zip(free, drawn, strict=True))
    return [
        sample._replace(split=splits.get(sample.group, sample.split))
        for sample in samples
        if sample in tested or sample.group not in tested_groups
    ]
