"""All that is checked and fixed before a run on this machine starts."""

from collections.abc import Sequence
from typing import NamedTuple

from hyperderm import plugins
from hyperderm.data import Frame, Sample, load_dataset
from hyperderm.data.manifest import write_manifest
from hyperderm.errors import InputError
from hyperderm.progress import log
from hyperderm.run.folder import Engine, RunFolder
from hyperderm.settings import Settings
from hyperderm.system.compute import choose_device
from hyperderm.taxonomy import Taxonomy
from hyperderm_server.aggregation.secure.exchange import check_secure_aggregation
from hyperderm_server.rounds.tensorboard import require_tensorboard
from hyperderm_server.stages.warm_start import check_starting_point
from hyperderm_simulation.partitions import deal


class DealtData(NamedTuple):
    samples: Sequence[Sample]
    taxonomy: Taxonomy


def deal_data(settings: Settings) -> DealtData:
    dataset = load_dataset(settings, Frame.of(settings), cores=settings.cores)
    if len({sample.label for sample in dataset.samples if sample.split == "train"}) < 2:
        raise InputError("the training images are all of one class; a classifier needs two or more")
    return DealtData(deal(dataset.samples, settings), dataset.taxonomy)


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
    data: DealtData | None = None,
) -> None:
    """Make the run folder, once nothing that the user gave can be wrong any more."""
    check_settings(settings)
    if centralized:
        settings = settings.changed(
            strategy="fedavg", keep_optimizer=True, clients_per_round=None, masking=False
        )
    data = data or deal_data(settings)
    check_secure_aggregation(settings, len({sample.site for sample in data.samples}))
    with run.creating(settings, data.taxonomy, engine, centralized=centralized):
        write_manifest(run.manifest, data.samples)
    log.info("The run folder is %s.", run.path)
