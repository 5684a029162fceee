"""What was found in the data, as `hyperderm inspect` reports it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from hyperderm.data.dataset import Dataset
from hyperderm.data.details import Details
from hyperderm.data.sample import SPLITS, Sample

Counts = dict[str, int]


@dataclass(frozen=True)
class Inventory:
    """Plain values only: `dataclasses.asdict` gives the JSON."""

    images: int
    groups: int
    """Patients, lesions or pictures: the units that are split."""
    classes: Counts
    sites: Counts
    splits: Counts
    classes_by_site: dict[str, Counts]
    classes_by_split: dict[str, Counts]
    splits_by_site: dict[str, Counts]
    details: Counts
    """The images that have an age, a sex, a body site and a skin tone."""
    details_by_site: dict[str, Counts]
    unread_details: dict[str, Counts]
    """For each detail, the cells that count as missing because they cannot be read."""
    own_split: bool
    taxonomy: dict[str, list[str]]
    """The path of each class that has images."""
    duplicates: list[list[str]]
    look_alikes: list[list[str]]
    left_out: list[dict[str, str]]
    problems: list[str]
    """Why a run would not start."""

    @classmethod
    def of(cls, dataset: Dataset, partitioned: Sequence[Sample], problems: list[str]) -> Self:
        tree = dataset.taxonomy
        by_site, by_split = defaultdict(list), defaultdict(list)
        for sample in sorted(partitioned, key=lambda sample: sample.site):
            by_site[sample.site].append(sample)
            by_split[sample.split].append(sample)
        by_site.pop("", None)

        def classes_of(samples: Iterable[Sample]) -> Counts:
            counts = Counter(sample.label for sample in samples)
            return {name: counts[name] for name in tree.classes if name in counts}

        def splits_of(samples: Iterable[Sample]) -> Counts:
            counts = Counter(sample.split for sample in samples)
            return {split: counts[split] for split in SPLITS}

        def details_of(samples: Sequence[Sample]) -> Counts:
            return {
                name: sum(sample.details[n] is not None for sample in samples)
                for n, name in enumerate(Details._fields)
            }

        classes = classes_of(partitioned)
        return cls(
            images=len(partitioned),
            groups=len({sample.group for sample in partitioned}),
            classes=classes,
            sites={site: len(samples) for site, samples in by_site.items()},
            splits=splits_of(partitioned),
            classes_by_site={site: classes_of(samples) for site, samples in by_site.items()},
            classes_by_split={split: classes_of(by_split[split]) for split in SPLITS},
            splits_by_site={site: splits_of(samples) for site, samples in by_site.items()},
            details=details_of(partitioned),
            details_by_site={site: details_of(samples) for site, samples in by_site.items()},
            unread_details=dataset.unread_details,
            own_split=dataset.has_own_split,
            taxonomy={name: list(path) for path, name in tree.class_at.items() if name in classes},
            duplicates=[list(map(str, twins)) for twins in dataset.duplicates],
            look_alikes=[list(map(str, twins)) for twins in dataset.look_alikes],
            left_out=[{"path": str(path), "reason": reason} for path, reason in dataset.left_out],
            problems=problems,
        )
