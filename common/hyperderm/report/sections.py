"""The sections that the reports of runs, sites and comparisons share."""

import json
from collections.abc import Mapping, Sequence

import numpy as np
import torch

from hyperderm.metrics.scores import Scores
from hyperderm.network.geometry import Prototypes
from hyperderm.network.losses import distortion
from hyperderm.report.figures.curves import History, draw_curves, has_curves
from hyperderm.report.figures.disk import draw_disk, magnification
from hyperderm.report.figures.matrices import (
    MOST_CLASSES_WITH_COUNTS,
    draw_confusion,
    draw_distances,
)
from hyperderm.report.flattening import flatten
from hyperderm.report.page import Block, Facts, Picture, Section
from hyperderm.report.tables import recall_table, worst_confusions
from hyperderm.run.records import Holding
from hyperderm.settings.loading import is_path
from hyperderm.settings.schema import Checked
from hyperderm.storage.model_file import TrainedModel
from hyperderm.taxonomy import Taxonomy


def learning(histories: Mapping[str, Sequence[History]]) -> Section:
    if not has_curves(histories):
        return Section("Learning", [])
    caption = (
        "Round 0 is the model before any round of training. Training figures are on the images as "
        "they were resampled and augmented, with the method's whole loss; validation loss is plain "
        "cross-entropy. Compare their trends, not their heights."
    )
    title = "Training and validation, by round and by wall time"
    return Section("Learning", [Picture("curves", title, draw_curves(histories), caption)])


def mistakes(
    confusion: Sequence[Sequence[int]],
    taxonomy: Taxonomy,
    sites: Mapping[str, Scores],
    holdings: Mapping[str, Holding],
) -> Section:
    counts = np.array(confusion, dtype=np.int64)
    if not counts.any():
        return Section("Mistakes", [])
    caption = (
        "Test images, with the classes in tree order. A square's colour gives the mistake's "
        "severity, and it grows with its share of the row."
    )
    svg = draw_confusion(counts, taxonomy)
    blocks: list[Block] = [Picture("confusion", "Confusion matrix", svg, caption)]
    if len(counts) > MOST_CLASSES_WITH_COUNTS and counts.sum() > counts.trace():
        blocks.append(worst_confusions(counts, taxonomy))
    return Section("Mistakes", [*blocks, recall_table(counts, taxonomy, sites, holdings)])


def prototypes(model: TrainedModel) -> Section:
    points, taxonomy = model.network.head.class_prototypes(), model.card.taxonomy
    if points is None or len(taxonomy.classes) < 2:
        return Section("Prototypes", [])
    learned = points.distances().detach().cpu().double().fill_diagonal_(0)
    error = distortion(learned, torch.tensor(taxonomy.distances()).double()).item()
    caption = (
        f"The distortion is {error:.3f}: the mean relative gap between the two matrices, once the "
        "prototypes' is scaled to fit the tree's. At 0 they would follow the tree exactly."
    )
    svg = draw_distances(learned.numpy(), taxonomy)
    matrices = Picture("distances", "Distances between classes", svg, caption)
    return Section("Prototypes", [matrices, _disk(points, taxonomy)])


def provenance(
    settings: Checked, versions: Mapping[str, str], varied: Sequence[str] = ()
) -> Section:
    values = settings.model_dump(mode="json")
    told = {key: "(varied)" if key in varied else _told(key, v) for key, v in values.items()}
    return Section("Settings", [Facts("Every setting", told), Facts("Versions", dict(versions))])


def _told(key: str, value: object) -> str:
    """A path can name a patient or a clinic's disks, so the report only says that one was given."""
    if is_path(key, value):
        return "(a path)"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _disk(points: Prototypes, taxonomy: Taxonomy) -> Picture:
    flat, hyperbolic = flatten(points), bool(points.curvature)
    dimension = points.tangents.shape[1]
    caption = "The prototypes are drawn where they are, as they have two dimensions."
    if dimension > 2:
        caption = (
            f"A sketch: the prototypes have {dimension} dimensions, and were placed in two by "
            f"{'hyperbolic ' * hyperbolic}multidimensional scaling. That changed the distances "
            f"between them by {flat.error:.0%} on average, and the centre means nothing. "
            "The matrix above has the true distances."
        )
    caption += (
        " Solid lines are the tree; an inner node is not learned, but drawn amid its children."
    )
    if hyperbolic and (times := magnification(flat.points)) > 1:
        caption += f" The middle of the disk is enlarged {times} times; its rim is out of view."
    title = f"The prototypes and the tree in the {'Poincaré disk' if hyperbolic else 'plane'}"
    return Picture(
        "prototypes", title, draw_disk(flat.points, taxonomy, hyperbolic=hyperbolic), caption
    )
