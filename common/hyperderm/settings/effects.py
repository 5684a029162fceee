"""Settings that cannot take effect, given the others. A user who asked for one is told."""

from collections.abc import Iterator, Sequence

from hyperderm.plugins import chosen
from hyperderm.progress import log
from hyperderm.settings.plugin_keys import keys_used_by, owners
from hyperderm.settings.schema import Architecture, Settings


def idle_settings(
    settings: Settings, *, has_sites: bool = False, centralized: bool = False
) -> dict[str, str]:
    """Each key that has no effect on a run, with the end of a sentence that says why."""
    keeps_sites = settings.partition == "site" or (settings.partition == "auto" and has_sites)
    decays = settings.schedule in ("step", "plateau")
    rules = [
        (["clients"], not keeps_sites, "as the data names its own sites; add partition=equal"),
        (["dirichlet_alpha"], settings.partition == "dirichlet", "without partition=dirichlet"),
        (["size_ratio"], settings.partition == "size", "without partition=size"),
        (["most_features"], "block" in settings.features, "unless the features are the blocks'"),
        (["directions"], settings.warm_start or bool(settings.start_from), "with warm_start=false"),
        (["dropout"], not settings.directions, "without directions=0"),
        (["momentum"], settings.optimizer == "sgd", "without optimizer=sgd"),
        (["resample_power"], not settings.images_per_class, "with images_per_class"),
        (
            ["frozen_stages", "augmentation", "freeze_batch_norm"],
            settings.backbone_lr > 0,
            "with backbone_lr=0; --config finetune trains the backbone",
        ),
        (["local_steps"], not settings.backbone_lr, "with a backbone_lr above 0"),
        (
            ["batch_size"],
            bool(settings.backbone_lr) or not settings.local_steps,
            "with a frozen backbone, unless local_steps=null",
        ),
        (["decay_factor", "decay_rounds"], decays, "without schedule=step or schedule=plateau"),
        (["warm_start_steps"], settings.warm_start, "with warm_start=false"),
        (["weights"], not settings.start_from, "with start_from"),
        (["strategy", "clients_per_round", "masking"], not centralized, "in a centralized run"),
    ]
    idle = {key: why for keys, takes_effect, why in rules if not takes_effect for key in keys}
    return idle | dict(_idle_plugin_settings(settings, centralized))


def warn_of_idle(given: Settings, idle_by_run: Sequence[dict[str, str]]) -> None:
    """Of what the user asked for and no run can use."""
    for key, why in idle_by_run[0].items():
        if key in given.model_fields_set and all(key in idle for idle in idle_by_run):
            log.warning("The setting %s has no effect %s.", key, why)


def without_idle(settings: Settings, idle: dict[str, str]) -> Settings:
    """So that a run's `config.yaml` holds what took effect, and gives no warning when reused.

    The architecture stays, as `start_from` compares it with an earlier model's.
    """
    keys = (idle.keys() & Settings.model_fields.keys()) - Architecture.model_fields.keys()
    unset = dict.fromkeys(idle.keys() & (settings.model_extra or {}).keys())
    return settings.changed(**unset, **{key: Settings.model_fields[key].default for key in keys})


def _idle_plugin_settings(settings: Settings, centralized: bool) -> Iterator[tuple[str, str]]:
    run = settings.changed(strategy="fedavg") if centralized else settings
    used = {key for registry, name in chosen(run) for key in keys_used_by(registry[name])}
    for key in sorted((settings.model_extra or {}).keys() - used):
        users = [(r, name) for r, name, _ in owners(key, settings) if key in keys_used_by(r[name])]
        if not users:  # a stored comparison's record of a setting that is gone
            continue
        choice, names = users[0][0].setting, ", ".join(sorted({name for _, name in users}))
        if centralized and choice == "strategy":
            yield key, "in a centralized run"
        else:
            yield key, f"with {choice}={getattr(run, choice)}; it belongs to {names}"
