"""The runs of a comparison. Each is named by what it depends on, so none is trained twice."""

from collections import Counter
from collections.abc import Iterator, Sequence
from hashlib import sha256
from itertools import combinations
from typing import Literal, NamedTuple

from hyperderm.data import Sample
from hyperderm.errors import InputError
from hyperderm.plugins import plugin_values
from hyperderm.settings import Settings
from hyperderm.settings.plugin_keys import strategy_keys
from hyperderm.settings.schema import PartitionSettings
from hyperderm_server.aggregation.secure.exchange import check_secure_aggregation
from hyperderm_simulation.comparison.plan import Plan, Variant, differences
from hyperderm_simulation.partitions import deal

Kind = Literal["centralized", "federated", "alone"]

_ONLY_FEDERATED = {
    *("strategy", "keep_optimizer"),
    *("clients_per_round", "quorum", "masking", "processes"),
    "compress_updates",  # stored comparisons may have varied it
}


class Arm(NamedTuple):
    """One way to train, which is repeated for each seed."""

    kind: Kind
    site: str
    """Empty unless the site trains alone."""
    settings: Settings
    samples: Sequence[Sample]
    fingerprint: str

    def run_name(self, seed: int) -> str:
        return f"{self.kind}-{self.fingerprint}-seed{seed}"


class Trial(NamedTuple):
    """The arms that are compared under one variant of the settings."""

    variant: Variant
    federated: Arm
    centralized: Arm | None
    alone: list[Arm]

    @property
    def arms(self) -> list[Arm]:
        return [*filter(None, [self.centralized]), self.federated, *self.alone]


def trials_of(plan: Plan, samples: Sequence[Sample]) -> list[Trial]:
    trials = [_trial(plan, variant, deal(samples, variant.settings)) for variant in plan.variants()]
    for first, second in combinations(trials, 2):
        if first.federated.fingerprint == second.federated.fingerprint:
            raise InputError(
                f"{first.variant.name} and {second.variant.name} deal the images alike; "
                "drop one, or --set a partition that they apply to"
            )
    return trials


def fingerprint(*parts: object) -> str:
    return sha256(ascii(parts).encode()).hexdigest()[:10]


def _trial(plan: Plan, variant: Variant, samples: list[Sample]) -> Trial:
    settings = variant.settings
    plugin_values(settings)  # refuses a plug-in that is missing, as its keys name the runs
    sizes = Counter(sample.site for sample in samples if sample.split == "train")
    check_secure_aggregation(settings, len({sample.site for sample in samples}))
    # Sites that sit out some rounds make fewer passes, and so must the baselines.
    taking_part = min(1, (settings.clients_per_round or len(sizes)) / len(sizes))
    baseline = settings.changed(local_epochs=settings.local_epochs * taking_part)
    return Trial(
        variant,
        _arm(plan, "federated", "", settings, samples),
        _arm(plan, "centralized", "", baseline, samples) if plan.centralized else None,
        list(_lone_sites(plan, baseline, samples, sizes)) if plan.alone else [],
    )


def _lone_sites(
    plan: Plan, settings: Settings, samples: list[Sample], sizes: Counter[str]
) -> Iterator[Arm]:
    for site in sorted(sizes):
        # An epoch of so many images a class is the federation's, of which a site draws its share.
        per_class = settings.images_per_class
        own_share = per_class and max(1, round(per_class * sizes[site] / sizes.total()))
        seen = [sample for sample in samples if sample.site == site or sample.split == "test"]
        yield _arm(plan, "alone", site, settings.changed(images_per_class=own_share), seen)


def _arm(plan: Plan, kind: Kind, site: str, settings: Settings, samples: list[Sample]) -> Arm:
    """The images stand for the partition's settings, as several of those can deal alike."""
    is_federated = kind == "federated"
    ignored = {"seed", *PartitionSettings.model_fields, *(() if is_federated else _ONLY_FEDERATED)}
    if not is_federated:
        ignored |= strategy_keys(settings)
    images = [(str(s.path), s.site if is_federated else "") for s in samples]
    # Only what departs from the plan, so that a release with a new setting renames no run.
    depends_on = sorted(differences(settings, plan.settings, ignored))
    return Arm(kind, site, settings, samples, fingerprint(depends_on, images))
