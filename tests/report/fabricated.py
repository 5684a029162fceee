"""Finished run folders with any tree and sites, made from random numbers and not by training."""

from collections import Counter

import numpy as np
import torch

from hyperderm.calibration import Calibration
from hyperderm.metrics.scores import score, tally
from hyperderm.network import Backbone, Network
from hyperderm.run.folder import RunFolder
from hyperderm.run.records import Holding, Result, RoundRecord, TrainingScores, package_versions
from hyperderm.settings import Architecture
from hyperderm.storage.model_file import ModelCard, TrainedModel, write_model
from hyperderm.taxonomy import Taxonomy
from support import tiny


def tree_of(classes):
    return Taxonomy.from_paths(
        (f"branch {n * 3 // classes}", f"family {n * 9 // classes}", f"a long diagnosis, kind {n}")
        for n in range(classes)
    )


def untrained_model(taxonomy, settings):
    torch.manual_seed(0)
    architecture, classes = settings.only(Architecture), len(taxonomy.classes)
    card = ModelCard(
        architecture=architecture,
        taxonomy=taxonomy,
        class_counts=(10,) * classes,
        calibration=Calibration(offsets=(0,) * classes),
    )
    return TrainedModel(card, Network(Backbone(architecture), taxonomy))


def fabricate(path, taxonomy, sites, images=200, model=None, **changes):
    """`images` is the size of the validation split and of the test split."""
    run, settings, random = RunFolder(path), tiny(**changes), np.random.default_rng(0)
    with run.creating(settings, taxonomy, "local"):
        model = model or untrained_model(taxonomy, settings)
        write_model(run.model, model)
    labels = random.integers(len(taxonomy.classes), size=images)
    site_of = random.choice(sites, size=images)
    logits = random.normal(size=(images, len(taxonomy.classes))) - taxonomy.distances()[labels]

    def counts(rows):
        chances = model.card.calibration.probabilities(logits[rows])
        return tally(labels[rows], logits[rows], chances, taxonomy)

    def holding(site):
        tested = Counter(taxonomy.classes[label] for label in labels[site_of == site])
        return Holding(train={name: 3 * n for name, n in tested.items()}, val=tested, test=tested)

    pooled = counts(slice(None))
    for number in range(settings.rounds + 1):
        run.append_round(_round(number, sites, score(pooled, taxonomy)))
    result = Result(
        best_round=settings.rounds,
        seconds=60,
        test=score(pooled, taxonomy),
        sites={site: score(counts(site_of == site), taxonomy) for site in sites},
        left_out={},
        confusion=pooled["confusion"].tolist(),
        holdings={site: holding(site) for site in sites},
        versions=package_versions(),
    )
    run.write_result(result)
    return run


def _round(number, sites, scores):
    return RoundRecord(
        round=number,
        unix_time=number,
        seconds=10 * number + 5,
        sites=sites,
        bytes_up_per_site=1000,
        steps=10 * bool(number),
        train_seconds=8,
        saturated=0,
        lr_factor=1,
        train=TrainingScores(loss=1 / number, accuracy=0.5) if number else TrainingScores(),
        val=scores,
        val_sites={},
        left_out={},
    )
