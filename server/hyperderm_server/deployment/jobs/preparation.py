"""What is settled before a run on real sites has a folder, so that a refusal leaves none."""

from hyperderm.progress import log
from hyperderm.settings.effects import idle_settings, warn_of_idle, without_idle
from hyperderm.settings.schema import DataSettings, PartitionSettings, Settings
from hyperderm.taxonomy import Taxonomy, dermoscopy, read_taxonomy
from hyperderm_server.aggregation.secure.exchange import check_secure_aggregation
from hyperderm_server.rounds.tensorboard import require_tensorboard
from hyperderm_server.stages.warm_start import check_starting_point


def for_real_sites(settings: Settings) -> Settings:
    """Masking is on unless turned off, and how data is read and split is each site's business."""
    fields = {*DataSettings.model_fields, *PartitionSettings.model_fields} - {"taxonomy"}
    defaults = Settings().model_dump(include=fields)
    if ignored := [key for key, value in defaults.items() if getattr(settings, key) != value]:
        log.warning("Ignoring %s: each site reads and splits its own data.", ", ".join(ignored))
    settings = settings.changed(**defaults, masking=settings.masking is not False)
    idle = {key: why for key, why in idle_settings(settings).items() if key not in fields}
    warn_of_idle(settings, [idle])
    return without_idle(settings, idle)


def check_job(settings: Settings, sites: int) -> Taxonomy:
    """Raise what would refuse the run, fetch its backbone, and return its tree."""
    check_secure_aggregation(settings, sites)
    taxonomy = read_taxonomy(settings.taxonomy) if settings.taxonomy else dermoscopy()
    require_tensorboard(settings)
    check_starting_point(settings)
    return taxonomy
