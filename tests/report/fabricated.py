"""Finished run folders with any tree and sites, made from random numbers and not by training."""

from collections import Counter
from pathlib import Path

import numpy as np
import torch

from hyperderm.calibration import Calibration
from hyperderm.data import Sample
from hyperderm.data.details import Details
from hyperderm.metrics.evaluation import evaluate
from hyperderm.metrics.scores import Scores
from hyperderm.network import Backbone, Network
from hyperderm.run.folder import RunFolder
from hyperderm.run.records import Holding, Result, RoundRecord, TrainingScores, package_versions
from hyperderm.settings import Architecture
from hyperderm.storage.model_file import ModelCard, TrainedModel, write_model
from hyperderm.taxonomy import Taxonomy
from prediction.models import threshold
from support import tiny

LONG_NAME = "pigmented spindle cell lesion of uncertain potential, with regression"


def tree_of(classes):
    tops = ("benign", "indeterminate", "malignant")
    return Taxonomy.from_paths(
        (tops[n * 3 // classes], f"family {n * 9 // classes}", f"{LONG_NAME}, kind {n}")
        for n in range(classes)
    )


def sample(label, lesion, site="", **details):
    return Sample(Path(), label, str(lesion), "", site, "test", "", Details(**details))


def random_answers(taxonomy, sites, images):
    """Samples with every detail, and logits that follow the tree."""
    random = np.random.default_rng(0)
    labels = random.integers(len(taxonomy.classes), size=images)
    samples = [
        sample(
            taxonomy.classes[label],
            n,
            sites[n % len(sites)],
            age=n % 90,
            sex=("female", "male", None)[n % 3],
            skin_tone=("I", "II", "II", "V-VI", "II")[n % 5],
        )
        for n, label in enumerate(labels)
    ]
    noise = random.normal(size=(images, len(taxonomy.classes)))
    return samples, np.float32(noise - taxonomy.distances()[labels])


def untrained_model(taxonomy, settings):
    torch.manual_seed(0)
    architecture, classes = settings.only(Architecture), len(taxonomy.classes)
    card = ModelCard(
        architecture=architecture,
        taxonomy=taxonomy,
        class_counts=(10,) * classes,
        calibration=Calibration(
            offsets=(0,) * classes, referral=threshold(0.3), node=threshold(0.5)
        ),
    )
    return TrainedModel(card, Network(Backbone(architecture), taxonomy))


def fabricate(path, taxonomy, sites, images=200, answers=None, **changes):
    """`answers` are the test samples and their logits; they stand in for validation too."""
    run, settings = RunFolder(path), tiny(**changes)
    samples, logits = answers or random_answers(taxonomy, sites, images)
    model = untrained_model(taxonomy, settings)
    found = evaluate(model.card, samples, logits)
    with run.creating(settings, taxonomy, "local"):
        write_model(run.model, model._replace(card=model.card.changed(trust=found.trust)))

    def scores(of):
        return Scores(**{key: getattr(of, key) for key in Scores.model_fields})

    def holding(site):
        tested = Counter(each.label for each in samples if each.site == site)
        return Holding(train={name: 3 * n for name, n in tested.items()}, val=tested, test=tested)

    for number in range(settings.rounds + 1):
        run.append_round(_round(number, sites, scores(found)))
    result = Result(
        best_round=settings.rounds * 3 // 4,
        seconds=60,
        test=scores(found),
        sites={site: scores(found.by.get("site", {}).get(site, found)) for site in sites},
        left_out={},
        trust=found.trust,
        confusion=found.confusion,
        holdings={site: holding(site) for site in sites},
        versions=package_versions(),
    )
    run.write_result(result)
    run.write_evaluation(found)
    return run


def as_a_real_server_has_it(run):
    """With sums alone, and two scores of each site."""
    result = run.result()
    said = {
        site: Scores(accuracy=each.accuracy, balanced_accuracy=each.balanced_accuracy)
        for site, each in result.sites.items()
    }
    run.write_result(result.model_copy(update={"holdings": {}, "sites": said}))
    run.evaluation_file.unlink()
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
