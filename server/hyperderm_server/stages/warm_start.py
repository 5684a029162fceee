"""From a survey of the sites to the model of round 0."""

from pathlib import Path
from statistics import fmean

import torch

from hyperderm.errors import InputError
from hyperderm.network import Backbone, Network
from hyperderm.network.backbone.models import Weights
from hyperderm.network.backbone.published import published_weights
from hyperderm.network.flat import FlatWeights
from hyperderm.network.network import trainable
from hyperderm.plugins import LOSS_ONLY, declared_by
from hyperderm.progress import log
from hyperderm.settings import Architecture, Settings
from hyperderm.storage.model_file import TrainedModel, read_model
from hyperderm.taxonomy import Taxonomy
from hyperderm.training.seeds import derive_seed
from hyperderm.wire.requests import Survey
from hyperderm_server.aggregation.exchange import Broadcast
from hyperderm_server.federation import Federation
from hyperderm_server.head_fitting.discriminant import Gaussians
from hyperderm_server.head_fitting.fitting import fit_head
from hyperderm_server.rounds.checkpoint import Checkpoint, RunState

WIDEST_WARM_START = 8192  # the second moment grows with the square


def check_starting_point(settings: Settings) -> None:
    """Call this before making a run folder, so that a bad name or file costs nothing."""
    settings = settings.settled()
    is_published = settings.starts_from_published
    _starting_point(settings, published_weights(settings.backbone) if is_published else None)


def _starting_point(
    settings: Settings, published: Weights | None
) -> tuple[Backbone, TrainedModel | None]:
    """The backbone to start from, and the earlier model that it came from, if any."""
    torch.manual_seed(derive_seed(settings.seed, "backbone"))
    earlier = read_model(settings.start_from) if settings.start_from else None
    weights = settings.weights if published is None else published
    backbone = Backbone(settings.only(Architecture), "random" if earlier else weights)
    if earlier:
        try:
            backbone.load_state_dict(earlier.network.backbone.state_dict())
        except RuntimeError as error:
            was = earlier.card.architecture
            raise InputError(
                f"start_from: that model's backbone is {was.backbone} at {was.image_size} pixels; "
                "set the same backbone and image_size"
            ) from error
    if settings.warm_start and backbone.width > WIDEST_WARM_START:
        raise InputError(
            f"a warm start takes up to {WIDEST_WARM_START} features and this backbone gives "
            f"{backbone.width}; use --set features=last or --set warm_start=false"
        )
    return backbone, earlier


def first_checkpoint(federation: Federation, kept_weights: Path) -> Checkpoint:
    """`kept_weights` is the run's copy of a published backbone's."""
    settings = federation.settings
    published = str(kept_weights) if settings.starts_from_published else None
    backbone, earlier = _starting_point(settings, published)
    request = Survey(**federation.request_fields())
    arrays = {"weights": FlatWeights(backbone).read()} if settings.warm_start else {}
    schema = request.answer_schema(backbone.width if settings.warm_start else 0)
    aggregate = federation.exchange.sum(
        Broadcast("the survey", request, arrays, federation.sites(), schema)
    )
    sums = aggregate.statistics()
    counts = list(
        zip(federation.taxonomy.classes, sums["train_counts"], sums["test_counts"], strict=True)
    )
    class_counts = {name: int(train) for name, train, _ in counts if train}
    if not class_counts:
        raise InputError(
            "no site gives a training image; check the split column. A real site gives a class "
            "only once it has five patients of it"
        )
    for name, train, test in counts:
        if test and not train:
            log.warning("%s has no training image: its %d test images go unscored.", name, test)

    taxonomy = federation.taxonomy.keep(class_counts)
    torch.manual_seed(derive_seed(settings.seed, "head"))
    network = Network(backbone, taxonomy)
    flat = FlatWeights.for_training(network, settings)
    if settings.backbone_lr and not trainable(backbone.parameters()):
        log.warning(
            "Nothing in the backbone is trained: frozen_stages is %d, of its %d. Set it lower.",
            settings.frozen_stages,
            len(backbone.stage_widths),
        )
    if not _inherit_head(network, earlier, taxonomy):
        _shape_by_tree(network, taxonomy, settings)
        # One class leaves nothing to fit, and a lone site's one image has no spread to scale by.
        if settings.warm_start and len(class_counts) > 1:
            fit_head(network, Gaussians.from_sums(sums), settings)
    run_state = RunState(
        class_counts=class_counts,
        surveyed=sorted(aggregate.contributors),
        survey_bytes=round(
            fmean(federation.exchange.link.bytes_up[s] for s in aggregate.contributors)
        ),
        sizes={site: said.size for site, said in sorted(aggregate.contributors.items())},
    )
    return Checkpoint(run_state, flat.read(), flat.read(), {})


def _inherit_head(network: Network, earlier: TrainedModel | None, taxonomy: Taxonomy) -> bool:
    if earlier is None:
        return False
    card = earlier.card
    was, now = card.architecture.only(Architecture), network.backbone.architecture
    was = was.changed(image_fit=now.image_fit)  # a head serves with either, if a little less well
    differing = [key for key, value in was if getattr(now, key, None) != value]
    own = declared_by(type(network.head)).model_fields
    differing = [key for key in differing if key not in own or LOSS_ONLY not in own[key].metadata]
    if card.taxonomy != taxonomy:
        differing.append("classes")
    if differing:
        log.info(
            "The earlier model differs in %s: only its backbone is kept.", ", ".join(differing)
        )
        return False
    network.load_state_dict(earlier.network.state_dict())
    return True


def _shape_by_tree(network: Network, taxonomy: Taxonomy, settings: Settings) -> None:
    """What is learned from the tree is part of the weights, and reaches the sites with them."""
    if taxonomy.is_flat:
        log.info("The tree of these classes is flat, so the hierarchy is off.")
    with torch.no_grad():
        network.head.initialize(settings.seed)
