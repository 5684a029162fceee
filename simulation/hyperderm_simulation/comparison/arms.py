"""The runs of a comparison. Each is named by what it depends on, so none is trained twice."""

from collections import Counter
from collections.abc import Sequence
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
from hyperderm_simulation.comparison.folds import Fold, folds_of
from hyperderm_simulation.comparison.plan import Plan, Variant, differences

Kind = Literal["centralized", "federated", "own", "fine_tuned", "alone"]

_ONLY_FEDERATED = {
    *("strategy", "keep_optimizer"),
    *("clients_per_round", "quorum", "masking", "processes", "own_models"),
    "compress_updates",  # stored comparisons may have varied it
}


class Arm(NamedTuple):
    """One way to train, which is repeated for each seed."""

    kind: Kind
    site: str
    """Empty unless the site trains by itself."""
    settings: Settings
    fold: str
    samples: Sequence[Sample]
    fingerprint: str
    starts_from: "Arm | None" = None

    def run_name(self, seed: int) -> str:
        """The sites' own models are a part of the federated run."""
        return f"{'federated' if self.kind == 'own' else self.kind}-{self.fingerprint}-seed{seed}"


class Trial(NamedTuple):
    """The arms that are compared under one variant of the settings, in one fold."""

    variant: Variant
    federated: Arm
    centralized: Arm | None
    alone: list[Arm]
    fine_tuned: list[Arm]

    @property
    def arms(self) -> list[Arm]:
        return [*filter(None, [self.centralized]), self.federated, *self.alone, *self.fine_tuned]


def trials_of(plan: Plan, samples: Sequence[Sample]) -> list[Trial]:
    trials = []
    for variant in plan.variants():
        folds = folds_of(plan, variant.settings, samples)
        # Scores are pooled, so a site can train alone only if it can do so in every fold.
        able = set.intersection(*(set(_training_sizes(fold)) for fold in folds))
        trials += [_trial(plan, variant, fold, able if plan.alone else set()) for fold in folds]
    for first, second in combinations(trials, 2):
        if first.federated.fingerprint == second.federated.fingerprint:
            raise InputError(
                f"{first.variant.name} and {second.variant.name} partition the images alike; "
                "drop one, or --set a partition that they apply to"
            )
    return trials


def fingerprint(*parts: object) -> str:
    return sha256(ascii(parts).encode()).hexdigest()[:10]


def _training_sizes(fold: Fold) -> Counter[str]:
    return Counter(sample.site for sample in fold.samples if sample.split == "train")


def _trial(plan: Plan, variant: Variant, fold: Fold, lone_sites: set[str]) -> Trial:
    settings, sizes = variant.settings, _training_sizes(fold)
    plugin_values(settings)  # refuses a plug-in that is missing, as its keys name the runs
    check_secure_aggregation(settings, len(sizes))
    # Sites that sit out some rounds make fewer passes, and so must the baselines.
    taking_part = min(1, (settings.clients_per_round or len(sizes)) / len(sizes))
    baseline = settings.changed(local_epochs=settings.local_epochs * taking_part)
    federated = _arm(plan, "federated", "", settings, fold)
    alone = [_lone_arm(plan, site, baseline, fold, sizes) for site in sorted(lone_sites)]
    return Trial(
        variant,
        federated,
        _arm(plan, "centralized", "", baseline, fold) if plan.centralized else None,
        alone,
        [_fine_tuned_arm(each, federated) for each in alone if plan.fine_tuned],
    )


def _fine_tuned_arm(alone: Arm, federated: Arm) -> Arm:
    """The lone site's training once more, with the federated model to start from."""
    both = fingerprint(alone.fingerprint, federated.fingerprint)
    return alone._replace(kind="fine_tuned", fingerprint=both, starts_from=federated)


def _lone_arm(plan: Plan, site: str, settings: Settings, fold: Fold, sizes: Counter[str]) -> Arm:
    # An epoch of so many images a class is the federation's, of which a site draws its share.
    per_class = settings.images_per_class
    own_share = per_class and max(1, round(per_class * sizes[site] / sizes.total()))
    seen = [sample for sample in fold.samples if sample.site == site or sample.split == "test"]
    own_settings = settings.changed(images_per_class=own_share)
    return _arm(plan, "alone", site, own_settings, fold._replace(samples=seen))


def _arm(plan: Plan, kind: Kind, site: str, settings: Settings, fold: Fold) -> Arm:
    """The images stand for the partition's settings, as several of those can agree."""
    is_federated = kind == "federated"
    ignored = {"seed", *PartitionSettings.model_fields, *(() if is_federated else _ONLY_FEDERATED)}
    if not is_federated:
        ignored |= strategy_keys(settings)
    images = [(str(s.path), s.site if is_federated else "") for s in fold.samples]
    splits = [[sample.split for sample in fold.samples]] if fold.name else []
    # Only what departs from the plan, so that a release with a new setting renames no run.
    depends_on = sorted(differences(settings, plan.settings, ignored))
    return Arm(kind, site, settings, *fold, fingerprint(depends_on, images, *splits))
