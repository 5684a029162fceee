"""From a survey of the sites to the model of round 0."""

from collections.abc import Mapping
from statistics import fmean

import numpy as np
import torch
from numpy.typing import NDArray

from hyperderm.errors import InputError
from hyperderm.network import Backbone, Network
from hyperderm.network.backbone.models import Weights
from hyperderm.network.backbone.published import published_weights
from hyperderm.network.details import bin_count
from hyperderm.network.flat import Flat, FlatWeights
from hyperderm.network.network import trainable
from hyperderm.plugins import LOSS_ONLY, declared_by
from hyperderm.progress import log
from hyperderm.run.folder import RunFolder
from hyperderm.settings import Architecture, Settings
from hyperderm.storage.model_file import TrainedModel, read_model
from hyperderm.taxonomy import Taxonomy
from hyperderm.training.seeds import derive_seed
from hyperderm.wire.requests import Scatter, Survey, upper_triangle
from hyperderm_server.aggregation.exchange import Broadcast
from hyperderm_server.federation import Federation
from hyperderm_server.head_fitting.discriminant import Gaussians
from hyperderm_server.head_fitting.fitting import fit_head
from hyperderm_server.rounds.checkpoint import Checkpoint, RunState, write_fixed

WIDEST_WARM_START = 8192  # the scatter grows with the square
_FAINTEST = 1e-4  # a smaller spread is lost in the rounding of the summed squares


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


def first_checkpoint(federation: Federation, run: RunFolder) -> Checkpoint:
    """This also writes the run's fixed weights."""
    settings = federation.settings
    published = str(run.published_weights) if settings.starts_from_published else None
    backbone, earlier = _starting_point(settings, published)
    request = Survey(**federation.request_fields())
    if settings.warm_start:
        federation.exchange.fixed.replace({"backbone": Flat.of(backbone).read()})
    width = backbone.width if settings.warm_start else 0
    schema = request.answer_schema(width, bin_count(settings.details))
    aggregate = federation.exchange.sum(
        Broadcast("the survey", request, {}, federation.sites(), schema)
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
    if earlier and (inherited := _with_earlier_classes(class_counts, earlier, federation)):
        class_counts = inherited
    for name, _, test in counts:
        if test and name not in class_counts:
            log.warning("%s has no training image: its %d test images go unscored.", name, test)

    taxonomy = federation.taxonomy.keep(class_counts)
    torch.manual_seed(derive_seed(settings.seed, "head"))
    network = Network(backbone, taxonomy)
    flat = FlatWeights(network, settings)
    if settings.backbone_lr and not trainable(backbone.parameters()):
        log.warning(
            "Nothing in the backbone is trained: frozen_stages is %d, of its %d. Set it lower.",
            settings.frozen_stages,
            len(backbone.stage_widths),
        )
    if not _inherit_head(network, earlier, taxonomy):
        if network.projection and not settings.warm_start:
            raise InputError(
                "start_from: that model's head cannot be kept, and a new one needs "
                "--set warm_start=true or --set directions=0"
            )
        _shape_by_tree(network, taxonomy, settings)
        # One class leaves nothing to fit, and a lone site's one image has no spread to scale by.
        if settings.warm_start and len(class_counts) > 1:
            _standardize(network, sums)
            surveyed = sorted(aggregate.contributors)
            fit_head(
                network, _gaussians(federation, surveyed, class_counts, sums, network), settings
            )
    _weigh_details(network, sums["detail_counts"][[name in class_counts for name, _, _ in counts]])
    write_fixed(run.fixed_weights, flat.still.read())
    run_state = RunState(
        class_counts=class_counts,
        surveyed=sorted(aggregate.contributors),
        survey_bytes=round(
            fmean(federation.exchange.link.bytes_up[s] for s in aggregate.contributors)
        ),
        sizes={site: said.size for site, said in sorted(aggregate.contributors.items())},
    )
    return Checkpoint(run_state, flat.read(), flat.read(), {})


def _weigh_details(network: Network, counts: NDArray[np.float64]) -> None:
    if not network.evidence:
        return
    for name in network.evidence.fit(counts):
        log.warning(
            "No training image has the detail %s, so it will have no effect. If the tables "
            "call it otherwise, name the column with columns.%s.",
            name,
            name,
        )


def _standardize(network: Network, sums: Mapping[str, NDArray[np.float64]]) -> None:
    images = sums["train_counts"].sum()
    mean = sums["class_sums"].sum(axis=0) / images
    spread = np.sqrt((sums["squares"] / images - mean**2).clip(min=0))
    network.feature_mean.copy_(torch.from_numpy(mean))
    # The floor keeps a feature that is dead now from being blown up when it wakes.
    network.feature_scale.copy_(torch.from_numpy(spread + 0.01 * spread.mean() + _FAINTEST))


def _gaussians(
    federation: Federation,
    surveyed: list[str],
    class_counts: Mapping[str, int],
    sums: Mapping[str, NDArray[np.float64]],
    network: Network,
) -> Gaussians:
    """Of the standardized features. The scatter of any of the sites serves for all."""
    present, width = sums["train_counts"] > 0, len(network.feature_mean)
    counts = sums["train_counts"][present]
    means = sums["class_sums"][present] / counts[:, None]
    request = Scatter(**federation.model_fields(class_counts, 0))
    arrays = {"class_means": means, "scale": network.feature_scale.double().numpy()}
    aggregate = federation.exchange.sum(
        Broadcast("the warm start", request, arrays, surveyed, request.answer_schema(width))
    )
    images = max(1, sum(said.size for said in aggregate.contributors.values()))
    covariance, upper = np.empty((width, width), np.float32), upper_triangle(width)
    covariance[upper] = covariance.T[upper] = request.scale.decode(
        aggregate.vectors["scatter"], images
    )
    standard = network.standardize(torch.from_numpy(means))
    return Gaussians(torch.from_numpy(counts), standard, torch.from_numpy(covariance).double())


def _with_earlier_classes(
    class_counts: Mapping[str, int], earlier: TrainedModel, federation: Federation
) -> dict[str, int] | None:
    """The earlier classifier's classes, if it can be kept and the data only lacks some of them."""
    taxonomy, whole = earlier.card.taxonomy, federation.taxonomy
    fits = class_counts.keys() < set(taxonomy.classes) <= set(whole.classes)
    if not fits or whole.keep(taxonomy.classes) != taxonomy:
        return None
    if _differences(earlier, federation.settings.only(Architecture)):
        return None
    lacking = ", ".join(name for name in taxonomy.classes if name not in class_counts)
    log.info("No image here is of %s. The model keeps what it knew of them.", lacking)
    return {name: class_counts.get(name, 0) for name in taxonomy.classes}


def _inherit_head(network: Network, earlier: TrainedModel | None, taxonomy: Taxonomy) -> bool:
    if earlier is None:
        return False
    card, differing = earlier.card, _differences(earlier, network.backbone.architecture)
    if card.taxonomy != taxonomy:
        differing.append("classes")
    if differing:
        log.info(
            "The earlier model differs in %s: only its backbone is kept.", ", ".join(differing)
        )
        return False
    earlier.network.evidence = network.evidence  # which the survey fills anew
    earlier.network.correction = None  # one site's, and not for the others
    network.load_state_dict(earlier.network.state_dict())
    return True


def _differences(earlier: TrainedModel, now: Architecture) -> list[str]:
    """The settings for which the earlier head does not serve."""
    was = earlier.card.architecture.only(Architecture)
    # A head serves with either fit, if a little less well, and never sees the details.
    was = was.changed(image_fit=now.image_fit, details=now.details)
    differing = [key for key, value in was if getattr(now, key, None) != value]
    own = declared_by(type(earlier.network.head)).model_fields
    return [key for key in differing if key not in own or LOSS_ONLY not in own[key].metadata]


def _shape_by_tree(network: Network, taxonomy: Taxonomy, settings: Settings) -> None:
    """What is learned from the tree is part of the weights, and reaches the sites with them."""
    if taxonomy.is_flat:
        log.info("The tree of these classes is flat, so the hierarchy is off.")
    with torch.no_grad():
        network.head.initialize(settings.seed)
