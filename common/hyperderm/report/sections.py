"""The sections that the reports of runs, sites and comparisons share."""

import json
from collections.abc import Mapping, Sequence

import numpy as np
import torch

from hyperderm.metrics.assessment import Evaluation
from hyperderm.network.geometry import Prototypes
from hyperderm.network.losses import distortion
from hyperderm.report.figures.curves import History, draw_curves, has_curves
from hyperderm.report.figures.disk import draw_disk, magnification
from hyperderm.report.figures.matrices import MOST_ROOMY_CLASSES, draw_confusion, draw_distances
from hyperderm.report.flattening import flatten
from hyperderm.report.page import Block, Facts, Picture, Section
from hyperderm.report.referral import rates_table
from hyperderm.report.sites import MOST_SITES_AS_COLUMNS
from hyperderm.report.tables import (
    class_table,
    gap_table,
    group_heading,
    score_table,
    worst_confusions,
)
from hyperderm.report.wording import method_in_words
from hyperderm.settings import Settings
from hyperderm.settings.loading import is_path
from hyperderm.settings.schema import Checked
from hyperderm.storage.model_file import TrainedModel
from hyperderm.taxonomy import Taxonomy


def classes(found: Evaluation, taxonomy: Taxonomy) -> Section:
    counts = np.array(found.confusion, dtype=np.int64)
    if not counts.any():
        return Section("Classes", [])
    caption = (
        "A row holds the test images of one class, and a square grows with its share of the row. "
        "A mistake's severity is how many levels up the tree of diagnoses it meets the truth."
    )
    drawing = draw_confusion(counts, taxonomy)
    blocks: list[Block] = [
        class_table(found, taxonomy),
        Picture("confusion", "What each class was taken for", drawing, caption),
    ]
    if len(counts) > MOST_ROOMY_CLASSES and counts.sum() > counts.trace():
        blocks.append(worst_confusions(found, taxonomy))
    return Section("Classes", blocks)


def subgroups(found: Evaluation) -> Section:
    groups = {
        group_heading(column, value): group
        for column, values in found.by.items()
        for value, group in values.items()
        if column != "site"  # those rates open the page
    }
    tables = [rates_table("By the patient's details", "Group", groups), gap_table(found)]
    blocks: list[Block] = [table for table in tables if table.rows]
    lacking = [name for name in ("sex", "age", "skin_tone") if name not in found.by]
    if blocks and lacking:
        names = " or ".join(lacking).replace("_", " ")
        blocks.append(f"The data does not tell the test images apart by {names}.")
    return Section("Subgroups", blocks)


def scores(found: Evaluation) -> Section:
    sites = found.by.get("site", {})
    shown = sites if len(sites) <= MOST_SITES_AS_COLUMNS else {}
    table = score_table([("All images", found), *shown.items()])
    return Section("All scores", list(table.in_parts()) if found.n else [])


def training(histories: Mapping[str, Sequence[History]], settings: Settings) -> Section:
    if not has_curves(histories):
        return Section("Training", [])
    first = "an untrained classifier"
    if settings.start_from:
        first = "the earlier model that the run started from"
    elif settings.warm_start:
        first = "a first classifier, fitted in one step to summed statistics of the images"
    story = (
        "A round is a short stretch of training; in a federation, the sites then average what "
        f"they learned. Round 0 comes before any training: it is {first}. {_choice(histories)}"
    )
    caption = (
        "Training figures are on the images as they were drawn and altered for training, with the "
        "method's whole loss; validation loss is cross-entropy alone. Compare their trends, not "
        "their heights."
    )
    title = "Training and validation, by round and by time"
    return Section("Training", [story, Picture("curves", title, draw_curves(histories), caption)])


def _choice(histories: Mapping[str, Sequence[History]]) -> str:
    runs = [history for seeds in histories.values() for history in seeds]
    rule = (
        "did best on the validation images by balanced accuracy. Where that differed too little "
        "to trust, the later round won; or the higher macro AUC, in a run that trains its "
        "backbone or stops early"
    )
    if len(runs) > 1:
        return f"Each run keeps the round, marked with a star, that {rule}."
    [(rounds, chosen)] = runs
    if not any(record.val.n for record in rounds):
        return f"The model is that of the last round, {chosen}, as no image validated it."
    return f"The model is that of round {chosen} of {rounds[-1].round}, which {rule}."


def prototypes(model: TrainedModel) -> Section:
    points, taxonomy = model.network.head.class_prototypes(), model.card.taxonomy
    if points is None or len(taxonomy.classes) < 2:
        return Section("Prototypes", [])
    learned = points.distances().detach().cpu().double().fill_diagonal_(0)
    error = distortion(learned, torch.tensor(taxonomy.distances()).double()).item()
    story = (
        "The model places each picture in a space that holds one point for each class, its "
        "prototype, and names the nearest. If related diagnoses lie close together, its mistakes "
        "tend to stay in the family."
    )
    caption = (
        f"The distortion is {error:.3f}: the mean relative gap between the two matrices, once the "
        "prototypes' is scaled to fit the tree's. At 0 they would follow the tree exactly."
    )
    drawing = draw_distances(learned.numpy(), taxonomy)
    matrices = Picture("distances", "Distances between classes", drawing, caption)
    return Section("Prototypes", [story, matrices, _disk(points, taxonomy)])


def provenance(
    settings: Checked, versions: Mapping[str, str], varied: Sequence[str] = ()
) -> Section:
    values = settings.model_dump(mode="json")
    told = {key: "(varied)" if key in varied else _told(key, v) for key, v in values.items()}
    methods = [values["method"]] * ("method" not in varied)
    return Section(
        "Settings",
        [
            *(f"The classifier, {name} below, is {method_in_words(name)}." for name in methods),
            Facts("Every setting, for repeating the run", told),
            Facts("Versions", dict(versions)),
        ],
    )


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
    caption += " Solid lines are the tree; a fork is not learned, but drawn amid its classes."
    if hyperbolic and (times := magnification(flat.points)) > 1:
        caption += f" The middle of the disk is enlarged {times} times; its rim is out of view."
    elif hyperbolic:
        caption += " The circle is the disk's rim, which is infinitely far from any point within."
    title = f"The prototypes and the tree in the {'Poincaré disk' if hyperbolic else 'plane'}"
    return Picture(
        "prototypes", title, draw_disk(flat.points, taxonomy, hyperbolic=hyperbolic), caption
    )
