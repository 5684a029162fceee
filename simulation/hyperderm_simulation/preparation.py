"""All that is checked and fixed before a run on this machine starts."""

from collections.abc import Sequence
from typing import NamedTuple

from hyperderm import plugins
from hyperderm.data import Dataset, Frame, Sample, load_dataset
from hyperderm.data.manifest import write_manifest
from hyperderm.data.splits.history import History, history_of
from hyperderm.errors import InputError
from hyperderm.progress import log
from hyperderm.run.folder import Engine, RunFolder
from hyperderm.settings import Settings
from hyperderm.settings.effects import idle_settings, warn_of_idle, without_idle
from hyperderm.storage.finding import find_model
from hyperderm.storage.model_file import read_card
from hyperderm.system.compute import choose_device
from hyperderm.taxonomy import Taxonomy
from hyperderm_server.aggregation.secure.exchange import check_secure_aggregation
from hyperderm_server.rounds.tensorboard import require_tensorboard
from hyperderm_server.stages.warm_start import check_starting_point
from hyperderm_simulation.partitions import assign_sites
from hyperderm_simulation.sites import CENTRAL_SITE


class PartitionedData(NamedTuple):
    samples: Sequence[Sample]
    taxonomy: Taxonomy
    history: History
    has_sites: bool = False
    """Whether the data named its own sites."""


def partition_data(settings: Settings, *, centralized: bool = False) -> PartitionedData:
    history = history_of([settings.start_from])
    dataset = load_dataset(settings, Frame.of(settings), cores=settings.cores, history=history)
    if len({sample.label for sample in dataset.samples if sample.split == "train"}) < 2:
        raise InputError("the training images are all of one class; a classifier needs two or more")
    if centralized and settings.partition == "auto":  # only sites that the data names are scored
        samples = [each._replace(site=each.site or CENTRAL_SITE) for each in dataset.samples]
    else:
        samples = assign_sites(dataset.samples, settings)
    has_sites = any(sample.site for sample in dataset.samples)
    return PartitionedData(samples, _tree(dataset, settings), dataset.history, has_sites)


def _tree(dataset: Dataset, settings: Settings) -> Taxonomy:
    """A tree that was made from the data's labels lacks the earlier model's other classes."""
    if not settings.start_from or settings.taxonomy:
        return dataset.taxonomy
    earlier = read_card(find_model(settings.start_from, own=False)).taxonomy
    return earlier if set(dataset.taxonomy.classes) < set(earlier.classes) else dataset.taxonomy


def check_settings(settings: Settings) -> None:
    """Refuse a device, package, backbone or earlier model that this machine lacks."""
    choose_device(settings)
    require_tensorboard(settings)
    plugins.pack(settings)
    check_starting_point(settings)


def prepare(
    run: RunFolder,
    settings: Settings,
    engine: Engine,
    *,
    centralized: bool = False,
    data: PartitionedData | None = None,
) -> None:
    """Make the run folder, once nothing that the user gave can be wrong any more."""
    check_settings(settings)
    is_whole_command, data = data is None, data or partition_data(settings, centralized=centralized)
    idle = idle_settings(settings, has_sites=data.has_sites, centralized=centralized)
    if is_whole_command:  # a comparison warns once for all of its runs
        warn_of_idle(settings, [idle])
    settings = without_idle(settings, idle)
    if centralized:
        settings = settings.changed(keep_optimizer=True)
    check_secure_aggregation(settings, len({sample.site for sample in data.samples}))
    with run.creating(
        settings,
        data.taxonomy,
        engine,
        centralized=centralized,
        knows_ancestors=data.history.complete,
    ):
        write_manifest(run.manifest, data.samples)
        data.history.write(run.path)
    log.info("The run folder is %s.", run.path)
