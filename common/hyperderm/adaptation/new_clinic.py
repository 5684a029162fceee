"""`hyperderm adapt`: a model for any clinic that has labelled images, with its rates there."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from hyperderm.adaptation.fitting import adapt
from hyperderm.adaptation.own_model import own_model, write_own_model
from hyperderm.adaptation.site_images import SiteImages
from hyperderm.adaptation.thresholds import Targets
from hyperderm.calibration import Adviser
from hyperderm.calibration.notice import notice
from hyperderm.calibration.trust import measure_trust
from hyperderm.data import Frame, load_dataset
from hyperderm.data.splits.history import history_file_of, history_of
from hyperderm.errors import InputError
from hyperderm.metrics.assessment import Assessment, Evaluation
from hyperderm.metrics.evaluation import assess, tally_of
from hyperderm.metrics.paired import Judgement, judge
from hyperderm.metrics.scores import Numbers, score
from hyperderm.network.inference import Scorer, class_numbers
from hyperderm.progress import advance, log
from hyperderm.settings import Settings
from hyperderm.storage.model_file import ModelCard, TrainedModel, read_card, read_model
from hyperderm.system.compute import choose_device


@dataclass(frozen=True)
class Adapted:
    """Both models are scored on the same images, none of which the scored model was fitted on."""

    path: Path
    notice: str
    gain: Judgement
    """The own model's balanced accuracy against the given one's."""
    own: Assessment = field(repr=False)
    given: Assessment = field(repr=False)


def adapt_file(model: Path, settings: Settings, out: Path) -> Adapted:
    """Adapt a model file to `settings.data`. Test rows that the data marks are only scored."""
    _require_free(out, model)
    given, history = read_model(model), history_of([model])
    choose_device(settings)  # a wrong one is refused before any image is read
    card = given.card
    dataset = load_dataset(
        settings,
        Frame.of(card.architecture),
        taxonomy=card.taxonomy,
        cores=settings.cores,
        history=history,
        purpose="adapting",
    )
    samples, scorer = dataset.samples, Scorer.of(given, settings)
    if len(sites := Counter(sample.site for sample in samples)) > 1:
        log.warning("The data names %d sites, and this adapts to them as one clinic.", len(sites))
    targets, held_out = Targets.asked(card.calibration, settings), history.complete
    tested = [sample for sample in samples if sample.split == "test"]
    labels = class_numbers(tested, card.taxonomy)
    if dataset.has_own_split and any(sample.split != "test" for sample in samples):
        own, fitted_on, _, logits = own_model(card, scorer, samples, targets, held_out)
        found, is_right = assess(own.card, tested, logits, held_out), logits.argmax(1) == labels
    else:
        images, fitted_on = SiteImages.of(card, scorer, samples), samples
        own = adapt(card, images, targets)
        found, is_right = _cross_validate(card, own.card, images, targets, held_out)
        measured = own.card.model_copy(update={"trust": found.trust, "tested_on": "folds"})
        own = TrainedModel(measured, own.network)
    write_own_model(out, own, fitted_on, dataset.history)
    Adviser(own.card.calibration, card.taxonomy).warn_of_lacks()

    before, lesions = scorer.logits(tested), [sample.lesion for sample in tested]
    gain = judge(labels, lesions, is_right, before.argmax(1) == labels)
    return Adapted(out, notice(own.card), gain, found, assess(card, tested, before, held_out))


def _cross_validate(
    card: ModelCard, own: ModelCard, images: SiteImages, targets: Targets, held_out: bool
) -> tuple[Assessment, Numbers]:
    """The whole adaptation, thresholds and all, is repeated without each fold and scored on it.

    This also gives whether each test image was named rightly.
    """
    is_tested = np.array([sample.split == "test" for sample in images.samples], bool)
    tallies = [tally_of(own, [], np.empty((0, len(own.taxonomy.classes)), np.float32))]
    is_right, folds, measured = np.zeros(len(is_tested)), list(images.folds()), own.calibration
    for number, held in enumerate(folds):
        advance("Cross-validating", number, len(folds))
        if (scored := images.only(held & is_tested)).samples:
            without, network = adapt(card, images.only(~held), targets)
            logits = scored.logits_under(network)
            tallies.append(tally_of(without, scored.samples, logits))
            is_right[held & is_tested] = logits.argmax(axis=1) == scored.labels
            # A threshold that only all the images can support has no measured rate.
            lacking = [key for key in ("referral", "node") if not getattr(without.calibration, key)]
            measured = measured.changed(**dict.fromkeys(lacking))
    advance("Cross-validating", len(folds), len(folds))
    counts = {name: np.sum([each[name] for each in tallies], axis=0) for name in tallies[0]}
    trust = measure_trust(counts, Adviser(measured, own.taxonomy), held_out)
    return Evaluation.from_sums(score(counts, own.taxonomy), trust, []), is_right[is_tested]


def _require_free(out: Path, model: Path) -> None:
    """Only an earlier own model is replaced."""
    if out.is_dir():
        raise InputError(f"{out} is a folder; --out takes a file, as in clinic.safetensors")
    if not out.parent.is_dir():
        raise InputError(f"there is no folder {out.parent}; make it, or choose another --out")
    if out.resolve() == model.resolve():
        raise InputError(f"{out} is the model to adapt; choose another --out")
    taken = next((each for each in (out, history_file_of(out)) if each.exists()), None)
    if taken and not _is_own_model(out):
        raise InputError(f"{taken} would be overwritten; choose another --out")


def _is_own_model(path: Path) -> bool:
    try:
        return read_card(path).adaptation is not None
    except InputError:
        return False
